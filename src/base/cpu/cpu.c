#include "base/cpu/cpu.h"

#include "base/cpu/topology.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define CGROUP_ROOT "/sys/fs/cgroup"

int cpu_count_own(void) {
    struct cpu_mask cpus;
    topology_own_cpus(&cpus);
    return (int)max64(1, cpu_mask_count(&cpus));
}

static bool read_small_file(const char *folder, const char *name, char *text, size_t capacity) {
    char *path = text_format("%s/%s", folder, name);
    bool is_read = text_read_file(path, text, capacity);
    free(path);
    return is_read;
}

/* In whole CPUs, rounded up. Version 2 has both numbers in one file. */
static int64_t quota_of(const char *folder) {
    char text[64], *period = text;
    if (!read_small_file(folder, "cpu.max", text, sizeof text) &&
        !read_small_file(folder, "cpu.cfs_quota_us", text, sizeof text))
        return INT32_MAX;
    int64_t quota = strtoll(text, &period, 10);
    if (quota > 0 && *period != ' ' && read_small_file(folder, "cpu.cfs_period_us", text, sizeof text))
        period = text;
    int64_t length = strtoll(period, NULL, 10);
    return quota > 0 && length > 0 ? (quota + length - 1) / length : INT32_MAX;
}

/* The folder of this process's control group, for free(). Lines are like "4:cpu,cpuacct:/a" or "0::/a". */
static char *own_cgroup(void) {
    static const char *const marks[] = {":cpu:", ":cpu,cpuacct:", ":cpuacct,cpu:", "0::"};
    char text[2048];
    bool is_read = read_small_file("/proc/self", "cgroup", text, sizeof text);
    for (size_t i = 0; is_read && i < count_of(marks); i++) {
        const char *path = strstr(text, marks[i]);
        if (path && text_skip(&path, marks[i]))
            return text_format(CGROUP_ROOT "%s%.*s", marks[i][0] == ':' ? "/cpu" : "",
                               path[1] == '\n' ? 0 : (int)strcspn(path, "\n"), path);
    }
    return text_format(CGROUP_ROOT);
}

struct cpu_quota cpu_quota(void) {
    struct cpu_quota tightest = {.cpus = INT32_MAX};
    char *folder = own_cgroup();
    for (; strlen(folder) >= strlen(CGROUP_ROOT); *strrchr(folder, '/') = '\0') {
        int64_t cpus = quota_of(folder);
        struct stat status;
        if (cpus < INT32_MAX && cpus <= tightest.cpus && stat(folder, &status) == 0)
            tightest = (struct cpu_quota){(int)cpus, status.st_ino};
    }
    free(folder);
    return tightest;
}

bool cpu_cache_is_outgrown_by(int64_t bytes) {
    static _Atomic int64_t share;
    if (bytes < 2 * MIB) /* spares most programs the reading of files */
        return false;
    if (!load_relaxed(&share)) {
        int64_t found = topology_cache_share();
        store_relaxed(&share, found ? found : INT64_MAX);
    }
    return bytes >= load_relaxed(&share) / 2; /* the source passes through too */
}
