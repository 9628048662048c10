#include "base/cpu/cpu.h"

#include "base/cpu/topology.h"
#include "base/text.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int cpu_count_allowed(int pid) {
    cpu_set_t sets[8];
    return sched_getaffinity(pid, sizeof sets, sets) == 0 ? CPU_COUNT_S(sizeof sets, sets) : 0;
}

static bool read_small_file(const char *folder, const char *name, char *text, size_t capacity) {
    char *path = text_format("%s/%s", folder, name);
    bool is_read = text_read_file(path, text, capacity);
    free(path);
    return is_read;
}

static int64_t whole_cpus(int64_t quota, int64_t period) {
    return quota > 0 && period > 0 ? (quota + period - 1) / period : INT32_MAX;
}

int cpu_quota(void) {
    static const char root[] = "/sys/fs/cgroup", version_1[] = "/sys/fs/cgroup/cpu";
    char text[2048], period[32];
    if (read_small_file(version_1, "cpu.cfs_quota_us", text, sizeof text) &&
        read_small_file(version_1, "cpu.cfs_period_us", period, sizeof period))
        return (int)whole_cpus(strtoll(text, NULL, 10), strtoll(period, NULL, 10));

    const char *own = read_small_file("/proc/self", "cgroup", text, sizeof text) ? strstr(text, "0::") : NULL;
    own = own ? own + strlen("0::") : "";
    char *folder = text_format("%s%.*s", root, (int)strcspn(own, "\n"), own);
    int64_t cpus = INT32_MAX;
    for (; strlen(folder) >= strlen(root); *strrchr(folder, '/') = '\0') {
        char *rest;
        if (!read_small_file(folder, "cpu.max", text, sizeof text))
            continue;
        int64_t quota = strtoll(text, &rest, 10);
        cpus = min64(cpus, whole_cpus(quota, strtoll(rest, NULL, 10)));
    }
    free(folder);
    return (int)cpus;
}

/* The most that one CPU can count on: its share of any one level. */
static int64_t measure_cache_share(void) {
    int64_t largest = 0;
    char folder[64], size[32], sharers[1024];
    for (int index = 0;; index++) {
        snprintf(folder, sizeof folder, "/sys/devices/system/cpu/cpu0/cache/index%d", index);
        cpu_set_t cpus;
        const char *list = sharers;
        if (!read_small_file(folder, "size", size, sizeof size) ||
            !read_small_file(folder, "shared_cpu_list", sharers, sizeof sharers) ||
            !topology_scan_cpus(&list, ',', &cpus))
            return largest ? largest : INT64_MAX;
        largest = max64(largest, strtoll(size, NULL, 10) * KIB / max64(CPU_COUNT(&cpus), 1));
    }
}

bool cpu_cache_is_outgrown_by(int64_t bytes) {
    static _Atomic int64_t share;
    if (bytes < 2 * MIB) /* spares most programs the reading of files */
        return false;
    if (!load_relaxed(&share))
        store_relaxed(&share, measure_cache_share());
    return bytes >= load_relaxed(&share) / 2; /* the source passes through too */
}
