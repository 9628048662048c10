/* The processors: how many may be used, and the few instructions that C cannot name. */
#pragma once

#include "base/basics.h"

/* The CPUs that a process may run on, or 0 if that cannot be told. 0 stands for this process. */
int cpu_count_allowed(int pid);

/* How many CPUs' worth of time the control group grants, rounded up; INT32_MAX with no quota. */
int cpu_quota(void);

/* Call in every turn of a polling loop. */
static inline void cpu_relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

/* A copy that leaves the destination out of this CPU's caches, and is ordered before later stores. */
void cpu_copy_non_temporal(void *to, const void *from, size_t bytes);
