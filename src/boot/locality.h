/* Where a process is, in terms that the processes of other jobs can compare with their own. */
#pragma once

#include "base/basics.h"

/* Equal for processes that run on one kernel and in one network namespace. */
uint64_t locality_machine(void);

/* The shared-memory domain: equal for processes that can share memory, whatever their jobs. The nodes of one
 * job all differ. */
uint64_t locality_domain(void);

/* Whether this process is known to be in another network namespace than its launcher's agent on this host. */
bool locality_is_apart_from_launcher(void);

/* By name alone, since nothing may wait for a name server. "a" and "a.example.org" are taken for the same. */
bool locality_is_named(const char *name, const char *own_name);
