/* The processors: how many may be used, and the few instructions that C cannot name. */
#pragma once

#include "base/basics.h"

/* The CPUs that a process may run on, or 0 if that cannot be told. 0 stands for this process. */
int cpu_count_allowed(int pid);

/* How many CPUs' worth of time the control group grants, rounded up; INT32_MAX with no quota. */
int cpu_quota(void);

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
