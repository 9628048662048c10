#include "base/cpu/mask.h"

#include "base/memory.h"
#include "base/text.h"

#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

int cpu_mask_next(const struct cpu_mask *mask, int previous) {
    for (int cpu = previous + 1; cpu < MOST_CPUS; cpu = (cpu | 63) + 1)
        if (mask->words[cpu / 64] >> cpu % 64)
            return cpu + __builtin_ctzll(mask->words[cpu / 64] >> cpu % 64);
    return -1;
}

int cpu_mask_count(const struct cpu_mask *mask) {
    return CPU_COUNT_S(sizeof *mask, (const cpu_set_t *)mask);
}

bool cpu_mask_is_within(const struct cpu_mask *part, const struct cpu_mask *whole) {
    for (int i = 0; i < CPU_MASK_WORDS; i++)
        if (part->words[i] & ~whole->words[i])
            return false;
    return true;
}

void cpu_mask_and(struct cpu_mask *mask, const struct cpu_mask *other) {
    for (int i = 0; i < CPU_MASK_WORDS; i++)
        mask->words[i] &= other->words[i];
}

void cpu_mask_or(struct cpu_mask *mask, const struct cpu_mask *other) {
    for (int i = 0; i < CPU_MASK_WORDS; i++)
        mask->words[i] |= other->words[i];
}

void cpu_mask_remove(struct cpu_mask *mask, const struct cpu_mask *other) {
    for (int i = 0; i < CPU_MASK_WORDS; i++)
        mask->words[i] &= ~other->words[i];
}

bool cpu_mask_scan(const char **cursor, char separator, struct cpu_mask *mask) {
    *mask = (struct cpu_mask){0};
    do {
        int first;
        if (!text_scan_int(cursor, 0, MOST_CPUS - 1, &first))
            return false;
        int last = first;
        if (text_skip(cursor, "-") && !text_scan_int(cursor, first, MOST_CPUS - 1, &last))
            return false;
        for (int cpu = first; cpu <= last; cpu++)
            cpu_mask_add(mask, cpu);
    } while (text_skip(cursor, (char[]){separator, '\0'}));
    return true;
}

bool cpu_mask_read(struct cpu_mask *mask, const char *path_format, ...) {
    enum { PATH_BYTES = 1024, LIST_BYTES = 5 * MOST_CPUS / 2 };
    char *path = memory_alloc(PATH_BYTES + LIST_BYTES), *list = path + PATH_BYTES;
    va_list arguments;
    va_start(arguments, path_format);
    vsnprintf(path, PATH_BYTES, path_format, arguments);
    va_end(arguments);
    bool is_read = text_read_file(path, list, LIST_BYTES) && cpu_mask_scan(&(const char *){list}, ',', mask);
    free(path);
    return is_read;
}

void cpu_mask_of_thread(int tid, struct cpu_mask *mask) {
    if (sched_getaffinity(tid, sizeof *mask, (cpu_set_t *)mask) != 0)
        *mask = (struct cpu_mask){0};
}

bool cpu_mask_bind_thread(int tid, const struct cpu_mask *mask) {
    return sched_setaffinity(tid, sizeof *mask, (const cpu_set_t *)mask) == 0;
}
