#include "base/cpu/cpu.h"

#include "base/cpu/topology.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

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

/* In whole CPUs, rounded up. Version 2 of control groups has the quota and its period in one file. */
static int64_t quota_of(const char *folder, bool is_version_1) {
    char text[64], *period = text;
    if (!read_small_file(folder, is_version_1 ? "cpu.cfs_quota_us" : "cpu.max", text, sizeof text))
        return INT32_MAX;
    int64_t quota = strtoll(text, &period, 10);
    if (quota > 0 && is_version_1 && read_small_file(folder, "cpu.cfs_period_us", text, sizeof text))
        period = text;
    int64_t length = strtoll(period, NULL, 10);
    return quota > 0 && length > 0 ? (quota + length - 1) / length : INT32_MAX;
}

/* What follows `mark` in the text, or NULL. */
static const char *after(const char *text, const char *mark) {
    const char *found = strstr(text, mark);
    return found ? found + strlen(mark) : NULL;
}

/* Lines of /proc/self/cgroup are like "4:cpu,cpuacct:/a/b" in version 1, and "0::/a/b" in version 2. */
struct cpu_quota cpu_quota(void) {
    char text[2048] = "";
    read_small_file("/proc/self", "cgroup", text, sizeof text);
    const char *version_1 = after(text, ":cpu:") ? after(text, ":cpu:") : after(text, ":cpu,cpuacct:");
    const char *path = version_1 ? version_1 : after(text, "0::");
    const char *root = version_1 ? "/sys/fs/cgroup/cpu" : "/sys/fs/cgroup";
    char *folder =
        text_format("%s%.*s", root, path && path[1] != '\n' ? (int)strcspn(path, "\n") : 0, path ? path : "");
    struct cpu_quota tightest = {.cpus = INT32_MAX};
    for (; strlen(folder) >= strlen(root); *strrchr(folder, '/') = '\0') {
        int64_t cpus = quota_of(folder, version_1);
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
