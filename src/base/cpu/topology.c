#include "base/cpu/topology.h"

#include "base/log.h"
#include "base/settings.h"
#include "base/text.h"

#include <dlfcn.h>
#include <linux/mempolicy.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

const char *const topology_types[] = {"Machine", "Package", "Die",  "NUMANode", "L3Cache",
                                      "L2Cache", "L1Cache", "Core", "PU",       NULL};

/* What is needed of hwloc 2's object; the soname fixes the layout. */
struct hardware_object {
    char before_attributes[40];
    const uint64_t *cache_bytes; /* the first attribute of a cache */
    char before_cpus[136];
    const void *cpus;
};

static int pretended_core = -1;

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
    int (*describe)(void *, const char *) = dlsym(library, "hwloc_topology_set_synthetic");
    hwloc.parse_type = dlsym(library, "hwloc_type_sscanf");
    hwloc.depth_of_type = dlsym(library, "hwloc_get_type_depth");
    hwloc.count_at_depth = dlsym(library, "hwloc_get_nbobjs_by_depth");
    hwloc.object_at_depth = dlsym(library, "hwloc_get_obj_by_depth");
    hwloc.next_bit = dlsym(library, "hwloc_bitmap_next");
    void *topology;
    if (create(&topology) != 0)
        return;
    if (settings.pretend_topology && describe(topology, settings.pretend_topology) != 0)
        log_fatal(
            "TERN_PRETEND_TOPOLOGY=%s is no synthetic description of hwloc, such as \"pack:2 core:8 pu:1\"",
            settings.pretend_topology);
    if (discover(topology) == 0)
        hwloc.topology = topology;
}

bool topology_is_available(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_hwloc);
    if (!hwloc.topology && settings.pretend_topology)
        log_fatal("TERN_PRETEND_TOPOLOGY needs hwloc 2, and libhwloc.so.15 does not load");
    return hwloc.topology != NULL;
}

/* Returns the next object that has CPUs, with those in `cpus`; or NULL. Memory-only NUMA nodes may have none.
 */
static const struct hardware_object *next_object(const char *name, unsigned *position,
                                                 struct cpu_mask *cpus) {
    int type;
    *cpus = (struct cpu_mask){0};
    if (!topology_is_available() || hwloc.parse_type(name, &type, NULL, 0) != 0)
        return NULL;
    int depth = hwloc.depth_of_type(hwloc.topology, type);
    while (*position < hwloc.count_at_depth(hwloc.topology, depth)) {
        const struct hardware_object *object = hwloc.object_at_depth(hwloc.topology, depth, (*position)++);
        for (int cpu = -1; object->cpus && (cpu = hwloc.next_bit(object->cpus, cpu)) >= 0 && cpu < MOST_CPUS;)
            cpu_mask_add(cpus, cpu);
        if (cpu_mask_next(cpus, -1) >= 0)
            return object;
    }
    return NULL;
}

int topology_count(const char *type) {
    struct cpu_mask cpus;
    int count = 0;
    for (unsigned position = 0; next_object(type, &position, &cpus);)
        count++;
    return count;
}

void topology_cpus(const char *type, int index, struct cpu_mask *cpus) {
    for (unsigned position = 0; next_object(type, &position, cpus) && index > 0;)
        index--;
}

void topology_pretend_core(int index) {
    pretended_core = index;
}

void topology_own_cpus(struct cpu_mask *cpus) {
    if (!settings.pretend_topology) {
        cpu_mask_of_thread(0, cpus);
    } else if (pretended_core < 0) {
        topology_cpus("Machine", 0, cpus);
    } else {
        const char *type = topology_count("Core") ? "Core" : "PU";
        topology_cpus(type, pretended_core % (int)max64(1, topology_count(type)), cpus);
    }
}

static int find_by_type(const char *type, int cpu, struct cpu_mask *cpus) {
    unsigned position = 0;
    for (int index = 0; next_object(type, &position, cpus); index++)
        if (cpu_mask_has(cpus, cpu))
            return index;
    return -1;
}

int topology_enclosing(const char *type) {
    struct cpu_mask own, cpus;
    topology_own_cpus(&own);
    int first = cpu_mask_next(&own, -1), index = first < 0 ? -1 : find_by_type(type, first, &cpus);
    return index >= 0 && cpu_mask_is_within(&own, &cpus) ? index : -1;
}

#define CPU_FOLDER "/sys/devices/system/cpu/cpu%d/"

/* The number at the start of one of a cache's files, or 0. */
static int64_t cache_attribute(int cpu, int index, const char *name) {
    char path[96], text[32];
    snprintf(path, sizeof path, CPU_FOLDER "cache/index%d/%s", cpu, index, name);
    return text_read_file(path, text, sizeof text) ? strtoll(text, NULL, 10) : 0;
}

static bool read_l3(int cpu, struct cpu_mask *cpus) {
    for (int index = 2, level; (level = (int)cache_attribute(cpu, index, "level")); index++)
        if (level == 3)
            return cpu_mask_read(cpus, CPU_FOLDER "cache/index%d/shared_cpu_list", cpu, index);
    return false;
}

static int read_numa_node(int cpu, struct cpu_mask *cpus) {
    struct cpu_mask nodes;
    if (!cpu_mask_read(&nodes, "/sys/devices/system/node/online"))
        return -1;
    memset(cpus, 0xff, sizeof *cpus);
    each_cpu (node, &nodes)
        if (cpu_mask_count(&nodes) == 1 ||
            (cpu_mask_read(cpus, "/sys/devices/system/node/node%d/cpulist", node) && cpu_mask_has(cpus, cpu)))
            return node;
    return -1;
}

int topology_find(enum topology_level level, int cpu, struct cpu_mask *cpus) {
    static const char *const types[] = {"Package", "NUMANode", "L3Cache", "Core"};
    if (settings.pretend_topology || getenv("HWLOC_SYNTHETIC") || getenv("HWLOC_XMLFILE"))
        return find_by_type(types[level], cpu, cpus);
    if (level == TOPOLOGY_NUMA_NODE)
        return read_numa_node(cpu, cpus);
    bool is_read = level == TOPOLOGY_L3 ? read_l3(cpu, cpus)
                                        : cpu_mask_read(cpus, CPU_FOLDER "topology/%s_siblings_list", cpu,
                                                        level == TOPOLOGY_CORE ? "thread" : "core");
    return is_read ? cpu_mask_next(cpus, -1) : -1;
}

static int own_object(enum topology_level level) {
    struct cpu_mask own, cpus;
    topology_own_cpus(&own);
    int first = cpu_mask_next(&own, -1), number = first < 0 ? -1 : topology_find(level, first, &cpus);
    return number >= 0 && cpu_mask_is_within(&own, &cpus) ? number : -1;
}

struct cpu_place topology_own_place(void) {
    return (struct cpu_place){own_object(TOPOLOGY_PACKAGE), topology_numa_node(), own_object(TOPOLOGY_L3)};
}

int topology_numa_node(void) {
    return own_object(TOPOLOGY_NUMA_NODE);
}

void topology_prefer_numa_node(int node, void *memory, int64_t bytes) {
    struct cpu_mask nodes = {0};
    int policy = MPOL_DEFAULT;
    if (node < 0 || syscall(SYS_get_mempolicy, &policy, NULL, 0, NULL, 0) != 0 || policy != MPOL_DEFAULT)
        return;
    cpu_mask_add(&nodes, node);
    syscall(SYS_mbind, memory, bytes, MPOL_PREFERRED, &nodes, node + 2, 0);
}

int64_t topology_cache_share(void) {
    static const char *const caches[] = {"L1Cache", "L2Cache", "L3Cache"};
    struct cpu_mask cpus;
    int64_t largest = 0;
    for (size_t i = 0; settings.pretend_topology && i < count_of(caches); i++) {
        const struct hardware_object *cache = next_object(caches[i], &(unsigned){0}, &cpus);
        largest = max64(largest, cache ? (int64_t)*cache->cache_bytes / cpu_mask_count(&cpus) : 0);
    }
    for (int index = 0; !settings.pretend_topology &&
                        cpu_mask_read(&cpus, CPU_FOLDER "cache/index%d/shared_cpu_list", 0, index);
         index++)
        largest = max64(largest, cache_attribute(0, index, "size") * KIB / cpu_mask_count(&cpus));
    return largest;
}
