#include "base/cpu/topology.h"

#include "base/memory.h"
#include "base/text.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

const char *const topology_types[] = {"Machine", "Package", "Die",  "NUMANode", "L3Cache",
                                      "L2Cache", "L1Cache", "Core", "PU",       NULL};

/* Where hwloc 2's object keeps its CPU set; the soname fixes the layout. */
struct hardware_object {
    char before_cpus[184];
    const void *cpus;
};

static struct {
    void *topology; /* NULL without hwloc */
    int (*parse_type)(const char *name, int *type, void *attributes, size_t attribute_bytes);
    int (*depth_of_type)(void *topology, int type);
    unsigned (*count_at_depth)(void *topology, int depth);
    const struct hardware_object *(*object_at_depth)(void *topology, int depth, unsigned index);
    int (*next_bit)(const void *bitmap, int previous);
} hwloc;

static void load_hwloc(void) {
    void *library = dlopen("libhwloc.so.15", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return;
    int (*create)(void **) = dlsym(library, "hwloc_topology_init");
    int (*discover)(void *) = dlsym(library, "hwloc_topology_load");
    hwloc.parse_type = dlsym(library, "hwloc_type_sscanf");
    hwloc.depth_of_type = dlsym(library, "hwloc_get_type_depth");
    hwloc.count_at_depth = dlsym(library, "hwloc_get_nbobjs_by_depth");
    hwloc.object_at_depth = dlsym(library, "hwloc_get_obj_by_depth");
    hwloc.next_bit = dlsym(library, "hwloc_bitmap_next");
    void *topology;
    if (create(&topology) == 0 && discover(topology) == 0)
        hwloc.topology = topology;
}

bool topology_is_available(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_hwloc);
    return hwloc.topology != NULL;
}

/* Returns the CPU set of the next object that has CPUs, or NULL. Memory-only NUMA nodes may have none. */
static const void *next_object(const char *name, unsigned *position) {
    int type;
    if (!topology_is_available() || hwloc.parse_type(name, &type, NULL, 0) != 0)
        return NULL;
    int depth = hwloc.depth_of_type(hwloc.topology, type);
    while (*position < hwloc.count_at_depth(hwloc.topology, depth)) {
        const void *bitmap = hwloc.object_at_depth(hwloc.topology, depth, (*position)++)->cpus;
        if (bitmap && hwloc.next_bit(bitmap, -1) >= 0)
            return bitmap;
    }
    return NULL;
}

static void convert_bitmap(const void *bitmap, cpu_set_t *cpus) {
    CPU_ZERO(cpus);
    for (int cpu = -1; bitmap && (cpu = hwloc.next_bit(bitmap, cpu)) >= 0 && cpu < CPU_SETSIZE;)
        CPU_SET((size_t)cpu, cpus);
}

int topology_count(const char *type) {
    int count = 0;
    for (unsigned position = 0; next_object(type, &position);)
        count++;
    return count;
}

void topology_cpus(const char *type, int index, cpu_set_t *cpus) {
    const void *bitmap = NULL;
    for (unsigned position = 0; index >= 0; index--)
        bitmap = next_object(type, &position);
    convert_bitmap(bitmap, cpus);
}

int topology_enclosing(const char *type) {
    cpu_set_t own, cpus;
    if (sched_getaffinity(0, sizeof own, &own) != 0)
        return -1;
    unsigned position = 0;
    const void *bitmap;
    for (int index = 0; (bitmap = next_object(type, &position)); index++) {
        convert_bitmap(bitmap, &cpus);
        if (topology_cpus_within(&own, &cpus))
            return index;
    }
    return -1;
}

bool topology_scan_cpus(const char **cursor, char separator, cpu_set_t *cpus) {
    CPU_ZERO(cpus);
    do {
        int first;
        if (!text_scan_int(cursor, 0, CPU_SETSIZE - 1, &first))
            return false;
        int last = first;
        if (text_skip(cursor, "-") && !text_scan_int(cursor, first, CPU_SETSIZE - 1, &last))
            return false;
        for (int cpu = first; cpu <= last; cpu++)
            CPU_SET((size_t)cpu, cpus);
    } while (text_skip(cursor, (char[]){separator, '\0'}));
    return true;
}

static bool read_list(const char *path, cpu_set_t *members) {
    enum { LIST_BYTES = 4096 };
    char *text = memory_alloc(LIST_BYTES);
    const char *cursor = text;
    bool is_read = text_read_file(path, text, LIST_BYTES) && topology_scan_cpus(&cursor, ',', members);
    free(text);
    return is_read;
}

int topology_numa_node(void) {
    if (getenv("HWLOC_SYNTHETIC") || getenv("HWLOC_XMLFILE"))
        return topology_enclosing("NUMANode");
    cpu_set_t nodes, own, cpus;
    if (!read_list("/sys/devices/system/node/online", &nodes) || sched_getaffinity(0, sizeof own, &own) != 0)
        return -1;
    for (size_t node = 0; node < CPU_SETSIZE; node++) {
        if (!CPU_ISSET(node, &nodes))
            continue;
        char path[64];
        snprintf(path, sizeof path, "/sys/devices/system/node/node%zu/cpulist", node);
        if (CPU_COUNT(&nodes) == 1 || (read_list(path, &cpus) && topology_cpus_within(&own, &cpus)))
            return (int)node;
    }
    return -1;
}
