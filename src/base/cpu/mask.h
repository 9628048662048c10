/* A set of CPUs, or of NUMA nodes. glibc's cpu_set_t ends at 1,024, and the kernel's limit is 8,192. */
#pragma once

#include "base/basics.h"

enum { MOST_CPUS = 8192, CPU_MASK_WORDS = MOST_CPUS / 64 };

struct cpu_mask {
    uint64_t words[CPU_MASK_WORDS];
};

static inline void cpu_mask_add(struct cpu_mask *mask, int cpu) {
    mask->words[cpu / 64] |= UINT64_C(1) << cpu % 64;
}

static inline bool cpu_mask_has(const struct cpu_mask *mask, int cpu) {
    return mask->words[cpu / 64] >> cpu % 64 & 1;
}

/* The lowest CPU above `previous`, or -1. */
int cpu_mask_next(const struct cpu_mask *mask, int previous);

#define each_cpu(cpu, mask) for (int cpu = -1; ((cpu) = cpu_mask_next(mask, cpu)) >= 0;)

int cpu_mask_count(const struct cpu_mask *mask);
bool cpu_mask_is_within(const struct cpu_mask *part, const struct cpu_mask *whole);

/* These change the first. */
void cpu_mask_and(struct cpu_mask *mask, const struct cpu_mask *other);
void cpu_mask_or(struct cpu_mask *mask, const struct cpu_mask *other);
void cpu_mask_remove(struct cpu_mask *mask, const struct cpu_mask *other);

/* Reads a list such as "0-3,8", and moves the cursor past it. `separator` is the comma there. */
bool cpu_mask_scan(const char **cursor, char separator, struct cpu_mask *mask);

/* The same from a file in /sys. */
bool cpu_mask_read(struct cpu_mask *mask, const char *path_format, ...) PRINTF_LIKE(2, 3);

/* A thread's affinity. 0 stands for the caller. One that cannot be told is empty. */
void cpu_mask_of_thread(int tid, struct cpu_mask *mask);
bool cpu_mask_bind_thread(int tid, const struct cpu_mask *mask);
