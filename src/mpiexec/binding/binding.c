#include "mpiexec/binding/binding.h"

#include "base/cpu/topology.h"
#include "base/memory.h"
#include "base/text.h"
#include "mpiexec/binding/devices.h"

#include <linux/mempolicy.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LEVEL_NAMES "hwthread, core, l1cache, l2cache, l3cache, numa, socket, gpu, ib, eth, pci:ID"

static const char *type_named(const char *name) {
    static const char *const types[][2] = {
        {"PU", "hwthread hwthreads thread pu rr"},
        {"Core", "core cores"},
        {"L1Cache", "l1cache l1dcache l1icache l1ucache l1"},
        {"L2Cache", "l2cache l2dcache l2icache l2ucache l2"},
        {"L3Cache", "l3cache l3dcache l3icache l3ucache l3"},
        {"L4Cache", "l4cache l4dcache l4ucache l4"},
        {"L5Cache", "l5cache l5dcache l5ucache l5"},
        {"NUMANode", "numa numanode"},
        {"Package", "socket sockets package"},
        {"Machine", "board machine"},
    };
    for (size_t i = 0; i < count_of(types); i++)
        if (text_is_among(name, types[i][1]))
            return types[i][0];
    return NULL;
}

/* What follows a level's name: a count, Open MPI's PE=N, or its words for what is always allowed here. */
static bool parse_modifier(const char *word, struct level *level, struct binding *binding) {
    if (strncasecmp(word, "pe=", 3) == 0) {
        binding->bind.type = binding->bind.type ? binding->bind.type : "Core";
        return text_to_int(word + 3, 1, MOST_CPUS, &binding->bind.width);
    }
    return text_to_int(word, 1, MOST_CPUS, &level->width) ||
           text_is_among(word, "oversubscribe overload-allowed if-supported span hwtcpus corecpus");
}

static bool parse_device(const char *name, struct level *level) {
    if (strlen(name) >= sizeof level->device || !devices_is_name(name))
        return false;
    level->type = "Machine";
    snprintf(level->device, sizeof level->device, "%s", name);
    return true;
}

static bool parse_level(const char *text, struct level *level, struct binding *binding) {
    if (parse_device(text, level)) /* a PCI id has colons of its own */
        return true;
    struct words words = {0};
    words_add_split(&words, text, ":,");
    bool is_map = level == &binding->map, valid = words.count > 0;
    bool per_resource = is_map && words.count > 2 && text_is_among(words.items[0], "ppr");
    int next = per_resource ? 2 : text[0] == ':' ? -1 : 0;
    if (per_resource)
        valid = text_to_int(words.items[1], 1, MOST_RANKS, &binding->run_length);
    const char *name = valid && next >= 0 ? words.items[next] : "none";
    if (is_map && text_is_among(name, "node")) {
        binding->round_robin = !per_resource;
        binding->ranks_per_host = per_resource ? binding->run_length : 0;
        binding->run_length = 1;
    } else if (!text_is_among(name, is_map ? "none slot" : "none")) {
        level->type = type_named(name);
        valid &= level->type || parse_device(name, level);
    }
    while (valid && ++next < words.count)
        valid = parse_modifier(words.items[next], level, binding);
    words_free(&words);
    return valid;
}

/* Finds the `index`th of "0,1+2,4-7", going round. Returns false if the list is not of that form. */
static bool user_cpus(const char *list, int index, struct cpu_mask *cpus) {
    int count = 0;
    const char *cursor = list;
    do {
        if (!cpu_mask_scan(&cursor, '+', cpus))
            return false;
        count++;
    } while (text_skip(&cursor, ","));
    for (int i = 0; i <= index % count; i++, text_skip(&list, ","))
        cpu_mask_scan(&list, '+', cpus);
    return *cursor == '\0';
}

static bool parse_memory(const char *text, struct binding *binding) {
    if (text_is_among(text, "firsttouch nexttouch none")) /* Linux has no policy of the next touch */
        return true;
    if (text_skip(&text, "bind:"))
        binding->memory_policy = MPOL_BIND;
    else if (text_skip(&text, "interleave:"))
        binding->memory_policy = MPOL_INTERLEAVE;
    else
        return false;
    return cpu_mask_scan(&text, ',', &binding->memory_nodes) && *text == '\0';
}

char *binding_parse(const struct binding_request *request, struct binding *binding) {
    *binding = (struct binding){.bind.width = 1, .map.width = 1, .run_length = 1};
    const char *bind_to = request->bind_to;
    struct cpu_mask cpus;
    if (bind_to && text_skip(&bind_to, "user:"))
        binding->user_list = bind_to;
    if (bind_to &&
        !(binding->user_list ? user_cpus(bind_to, 0, &cpus) : parse_level(bind_to, &binding->bind, binding)))
        return text_format("cannot bind to \"%s\"; the choices are none, " LEVEL_NAMES
                           " (each with an optional :COUNT) and user:0,1+2,4-7",
                           request->bind_to);
    if (request->map_by && !parse_level(request->map_by, &binding->map, binding))
        return text_format("cannot map by \"%s\"; the choices are slot, node, " LEVEL_NAMES
                           " and ppr:COUNT:LEVEL, each with an optional :PE=CORES",
                           request->map_by);
    if (!bind_to && !binding->bind.type)
        binding->bind = binding->map;
    binding->is_default = !bind_to && !binding->bind.type;
    if (request->memory && !parse_memory(request->memory, binding))
        return text_format("cannot bind memory to \"%s\"; the choices are firsttouch, bind:NODES and "
                           "interleave:NODES",
                           request->memory);
    return NULL;
}

static int find_objects(const char *type, struct cpu_mask **places) {
    int count = topology_count(type);
    *places = memory_zeroed((size_t)count, sizeof **places);
    for (int i = 0; i < count; i++)
        topology_cpus(type, i, &(*places)[i]);
    return count;
}

/* The allowed CPUs of each object of that level, leaving out objects that have none. */
static char *find_places(const struct level *level, const struct cpu_mask *allowed, struct cpu_mask **places,
                         int *count) {
    const char *type = level->type ? level->type : "Machine";
    if (!topology_is_available())
        return text_format("binding needs hwloc 2, and libhwloc.so.15 does not load");
    int objects = level->device[0] ? devices_find(level->device, places) : find_objects(type, places);
    for (int i = 0; i < objects; i++) {
        (*places)[*count] = (*places)[i];
        cpu_mask_and(&(*places)[*count], allowed);
        *count += cpu_mask_count(&(*places)[*count]) > 0;
    }
    return *count ? NULL : text_format("there is no %s to bind to", level->device[0] ? level->device : type);
}

char *binding_discover(struct binding *binding) {
    topology_own_cpus(&binding->allowed);
    int own_cpu = sched_getcpu();
    each_cpu (cpu, &binding->allowed)
        binding->own_position += cpu < own_cpu;
    /* The ranks inherit the policy. */
    if (binding->memory_policy &&
        syscall(SYS_set_mempolicy, binding->memory_policy, &binding->memory_nodes, MOST_CPUS) != 0)
        return text_format("cannot bind memory to those NUMA nodes: %m");
    if (!binding->bind.type)
        return NULL;
    char *error = find_places(&binding->bind, &binding->allowed, &binding->bind_places, &binding->bind_count);
    return error ? error
                 : find_places(&binding->map, &binding->allowed, &binding->map_places, &binding->map_count);
}

void binding_free(struct binding *binding) {
    free(binding->bind_places);
    free(binding->map_places);
    slices_free(&binding->order);
}

/* The union of `width` places from the `turn`th such run on, counting only those that overlap `within`. */
static void take_places(const struct cpu_mask *places, int count, const struct cpu_mask *within, int turn,
                        int width, struct cpu_mask *cpus) {
    int *candidates = memory_zeroed((size_t)count, sizeof(int)), found = 0;
    for (int i = 0; i < count; i++) {
        *cpus = places[i];
        cpu_mask_and(cpus, within);
        if (cpu_mask_count(cpus) > 0)
            candidates[found++] = i;
    }
    *cpus = (struct cpu_mask){0};
    for (int i = 0; i < width && found; i++)
        cpu_mask_or(cpus, &places[candidates[((int64_t)turn * width + i) % found]]);
    free(candidates);
}

/* Starts after this process's own CPU, which is busy starting the other ranks. */
static void first_cpu(const struct binding *binding, int index, struct cpu_mask *cpus) {
    *cpus = (struct cpu_mask){0};
    int count = cpu_mask_count(&binding->allowed),
        skipped = count ? (binding->own_position + 1 + index) % count : -1;
    each_cpu (cpu, &binding->allowed)
        if (skipped-- == 0)
            cpu_mask_add(cpus, cpu);
}

static bool take_default(struct binding *binding, int index, int count, struct cpu_mask *cpus) {
    if (!binding->is_default || count == 1 || count > cpu_mask_count(&binding->allowed))
        return false;
    if (!binding->order.count)
        slices_order(&binding->allowed, &binding->order);
    slices_take(&binding->order, index, count, cpus);
    return true;
}

enum binding_kind binding_cpus(struct binding *binding, int index, int count, struct cpu_mask *cpus) {
    if (binding->user_list) {
        user_cpus(binding->user_list, index, cpus);
        return BOUND_AS_ASKED;
    }
    if (take_default(binding, index, count, cpus))
        return BOUND_BY_DEFAULT;
    if (!binding->bind.type) {
        first_cpu(binding, index, cpus);
        return NOT_BOUND;
    }
    int groups = (binding->map_count + binding->map.width - 1) / binding->map.width;
    int run = index / binding->run_length;
    int turn_in_group = run / groups * binding->run_length + index % binding->run_length;
    struct cpu_mask group;
    take_places(binding->map_places, binding->map_count, &binding->allowed, run % groups, binding->map.width,
                &group);
    take_places(binding->bind_places, binding->bind_count, &group, turn_in_group, binding->bind.width, cpus);
    return BOUND_AS_ASKED;
}

char *binding_format_cpus(const struct cpu_mask *cpus) {
    struct buffer text = {0};
    buffer_add_text(&text, "");
    each_cpu (cpu, cpus) {
        int first = cpu;
        while (cpu_mask_next(cpus, cpu) == cpu + 1)
            cpu++;
        buffer_format(&text, cpu > first ? "%s%d-%d" : "%s%d", text.length ? "," : "", first, cpu);
    }
    return text.memory;
}

char *binding_gpus(const char *visible, int gpus_per_rank, int index) {
    struct words devices = {0};
    struct buffer share = {0};
    buffer_add_text(&share, "CUDA_VISIBLE_DEVICES=");
    if (visible)
        words_add_split(&devices, visible, ",");
    for (int i = 0; i < gpus_per_rank && (!visible || i < devices.count); i++) {
        int64_t position = (int64_t)index * gpus_per_rank + i;
        if (visible)
            buffer_format(&share, i ? ",%s" : "%s", devices.items[position % devices.count]);
        else
            buffer_format(&share, i ? ",%ld" : "%ld", (long)position);
    }
    words_free(&devices);
    return share.memory;
}
