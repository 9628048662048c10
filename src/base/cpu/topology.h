/* The machine's packages, NUMA nodes, caches and cores, or those of TERN_PRETEND_TOPOLOGY.
 *
 * What every job needs comes from a few files in /sys. Queries by type come from hwloc, which takes
 * milliseconds to load, and need not be installed. A machine that is only described, by that setting,
 * HWLOC_SYNTHETIC or HWLOC_XMLFILE, comes from hwloc alone. */
#pragma once

#include "base/cpu/mask.h"

/* Under TERN_PRETEND_TOPOLOGY, puts this process on that core, going round. Until then it has all. */
void topology_pretend_core(int index);

/* The CPUs that the calling thread may run on. */
void topology_own_cpus(struct cpu_mask *cpus);

enum topology_level { TOPOLOGY_PACKAGE, TOPOLOGY_NUMA_NODE, TOPOLOGY_L3, TOPOLOGY_CORE };

/* Finds the object of that level that has the CPU. Returns a number that no other of the level has, or -1. */
int topology_find(enum topology_level level, int cpu, struct cpu_mask *cpus);

/* The numbers of the objects that have all of topology_own_cpus, or -1. Each call reads files. */
struct cpu_place {
    int package, numa_node, l3;
};

struct cpu_place topology_own_place(void);
int topology_numa_node(void); /* that member alone */

/* Asks that the pages of shared memory be made on that NUMA node, whoever touches them first. It does nothing
 * for -1, or under a memory policy of the user's. */
void topology_prefer_numa_node(int node, void *memory, int64_t bytes);

/* The most cache that one CPU can count on, in bytes: its share of any one level. 0 if that is unknown. */
int64_t topology_cache_share(void);

/* Queries by type. Types have hwloc's names, in any letter case. */

/* "Machine", "Package", "Die", "NUMANode", "L3Cache", "L2Cache", "L1Cache", "Core", "PU", and then NULL. */
extern const char *const topology_types[];

bool topology_is_available(void);

/* Counts only objects with CPUs. Gives 0 without hwloc, and for a type that is unknown or absent here. */
int topology_count(const char *type);

void topology_cpus(const char *type, int index, struct cpu_mask *cpus);

/* The index of the object of that type that has all of topology_own_cpus, or -1. */
int topology_enclosing(const char *type);
