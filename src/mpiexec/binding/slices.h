/* The default binding: equal slices of the CPUs, along the tree of packages, NUMA nodes, L3 caches and cores.
 */
#pragma once

#include "base/cpu/mask.h"

struct cpu_order {
    int count, core_count;
    int *cpus;        /* in the tree's order */
    int *core_starts; /* where each core begins among them, and then `count` */
};

void slices_order(const struct cpu_mask *allowed, struct cpu_order *order);
void slices_free(struct cpu_order *order);

/* One of `count` slices, which must not be more than the CPUs. They are whole cores if there are enough. */
void slices_take(const struct cpu_order *order, int index, int count, struct cpu_mask *cpus);
