/* The processors: how many may be used, and the few instructions that C cannot name. */
#pragma once

#include "base/basics.h"

/* How many topology_own_cpus are, and at least 1. */
int cpu_count_own(void);

/* The tightest limit on this process's CPU time. */
struct cpu_quota {
    int cpus;        /* how many CPUs' worth, rounded up; INT32_MAX with no limit */
    uint64_t cgroup; /* equal for the processes that share it; 0 with no limit */
};

struct cpu_quota cpu_quota(void);

/* Whether a copy of this size is likely to push its own start out of the caches. */
bool cpu_cache_is_outgrown_by(int64_t bytes);

/* Call in every turn of a polling loop. */
static inline void cpu_relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

/* Starts to fetch a line that this CPU is about to write. */
static inline void cpu_prefetch_to_write(const void *line) {
#if defined(__x86_64__)
    /* The builtin would need a compiler flag. */
    __asm__ volatile("prefetchw %0" : : "m"(*(const char *)line));
#else
    __builtin_prefetch(line, 1);
#endif
}
