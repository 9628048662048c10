/* Compiler hints and arithmetic that every layer uses. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define NOINLINE __attribute__((noinline))
#define FLATTEN __attribute__((flatten)) /* inlines all that it calls, down to what is NOINLINE */
#define COLD __attribute__((cold, noinline))
#define PRINTF_LIKE(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

#define container_of(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))
#define count_of(array) (sizeof(array) / sizeof((array)[0]))

#define load_relaxed(atomic) atomic_load_explicit(atomic, memory_order_relaxed)
#define load_acquire(atomic) atomic_load_explicit(atomic, memory_order_acquire)
#define store_relaxed(atomic, value) atomic_store_explicit(atomic, value, memory_order_relaxed)
#define store_release(atomic, value) atomic_store_explicit(atomic, value, memory_order_release)

enum {
    CACHE_LINE = 64,
    CACHE_PAIR = 128, /* prefetchers fetch lines in pairs, so different writers keep this far apart */
};

#define KIB ((int64_t)1024)
#define MIB (1024 * KIB)

static inline int64_t min64(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t max64(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static inline int64_t round_up(int64_t value, int64_t unit) {
    return (value + unit - 1) / unit * unit;
}

/* Adds as integers, because the base may be MPI_BOTTOM, a null pointer. */
static inline void *address_add(const void *base, int64_t bytes) {
    return (void *)((uintptr_t)base + (uintptr_t)bytes);
}

/* For a structure that is sent as bytes, whose padding would go out undefined. */
#define UNPADDED __attribute__((packed))
