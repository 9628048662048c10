#include "mpiexec/binding/slices.h"

#include "base/cpu/topology.h"
#include "base/memory.h"

#include <stdlib.h>

/* A level that is unknown does not divide the CPUs, but for cores: each CPU is then one. */
static void add_in_order(struct cpu_order *order, struct cpu_mask rest, enum topology_level level) {
    if (cpu_mask_count(&rest) <= 2) /* their order is plain, so no files need be read for it */
        level = TOPOLOGY_CORE;
    for (int first; (first = cpu_mask_next(&rest, -1)) >= 0;) {
        struct cpu_mask object;
        if (cpu_mask_count(&rest) == 1 || topology_find(level, first, &object) < 0)
            object = level == TOPOLOGY_CORE ? (struct cpu_mask){0} : rest;
        cpu_mask_add(&object, first);
        cpu_mask_and(&object, &rest);
        cpu_mask_remove(&rest, &object);
        if (level < TOPOLOGY_CORE) {
            add_in_order(order, object, level + 1);
            continue;
        }
        each_cpu (cpu, &object)
            order->cpus[order->count++] = cpu;
        order->core_starts[++order->core_count] = order->count;
    }
}

void slices_order(const struct cpu_mask *allowed, struct cpu_order *order) {
    size_t count = (size_t)cpu_mask_count(allowed);
    *order = (struct cpu_order){.cpus = memory_zeroed(count, sizeof(int)),
                                .core_starts = memory_zeroed(count + 1, sizeof(int))};
    add_in_order(order, *allowed, TOPOLOGY_PACKAGE);
}

void slices_free(struct cpu_order *order) {
    free(order->cpus);
    free(order->core_starts);
}

/* What is left over lies between the slices, so that they spread over all caches and memory. */
void slices_take(const struct cpu_order *order, int index, int count, struct cpu_mask *cpus) {
    bool by_cores = count <= order->core_count;
    int units = by_cores ? order->core_count : order->count;
    int first = index * units / count, end = first + units / count;
    *cpus = (struct cpu_mask){0};
    for (int i = by_cores ? order->core_starts[first] : first; i < (by_cores ? order->core_starts[end] : end);
         i++)
        cpu_mask_add(cpus, order->cpus[i]);
}
