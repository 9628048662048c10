/* Memory allocation kinds: lists of the form kind[:restrictor]..., separated by commas. */
#pragma once

#include "object/info.h"

#define MEMORY_KINDS_KEY "mpi_memory_alloc_kinds"
#define MEMORY_KINDS_ASSERT_KEY "mpi_assert_memory_alloc_kinds"

/* The kinds that always work, then each supported entry of `requested` (which may be NULL) as it was spelt.
 * The caller frees the list. */
char *memory_kinds_granted(const char *requested);

/* Replaces *asserted with a copy of the assertion in `info`, if there is one and all of it is supported. With
 * *is_host_only, the driver is not asked about buffers. */
void memory_kinds_take_assertion(char **asserted, _Atomic bool *is_host_only, struct info *info);

/* Puts both keys, for a get_info call. `asserted` may be NULL. */
void memory_kinds_report(struct info *info, const char *granted, const char *asserted);
