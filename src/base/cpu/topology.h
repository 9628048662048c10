/* The machine's packages, caches and cores. All but the NUMA query come from hwloc, which is loaded on first
 * use (that takes milliseconds) and need not be installed. Types have hwloc's names, in any letter case. */
#pragma once

#include "base/basics.h"

#include <sched.h>

/* "Machine", "Package", "Die", "NUMANode", "L3Cache", "L2Cache", "L1Cache", "Core", "PU", and then NULL. */
extern const char *const topology_types[];

/* The NUMA node that has every CPU that this process may run on, or -1. Reads sysfs, and uses hwloc only
 * under HWLOC_SYNTHETIC or HWLOC_XMLFILE. */
int topology_numa_node(void);

bool topology_is_available(void);

/* Counts only objects with CPUs. Gives 0 without hwloc, and for a type that is unknown or absent here. */
int topology_count(const char *type);

void topology_cpus(const char *type, int index, cpu_set_t *cpus);

/* The index of the object of that type that has every CPU that this process may run on, or -1. */
int topology_enclosing(const char *type);

/* Reads a list such as "0-3,8", and moves the cursor past it. `separator` is the comma there. */
bool topology_scan_cpus(const char **cursor, char separator, cpu_set_t *cpus);

static inline bool topology_cpus_within(const cpu_set_t *part, const cpu_set_t *whole) {
    cpu_set_t common;
    CPU_AND(&common, part, whole);
    return CPU_EQUAL(&common, part);
}
