/* Accumulating with the processor's atomic instructions, on elements of 1, 2, 4 or 8 bytes that are aligned
 * to their size. A word holds an element in its low bytes. */
#pragma once

#include "op/op.h"

/* What an accumulate does to each element. With `compare`, the operation is MPI_REPLACE, and there is one. */
struct update {
    const struct op *op;
    const struct datatype *element;
    const void *compare;
};

/* Floating-point numbers take the lock. No instruction adds them atomically, and they come in arrays, for
 * which a lock and vector arithmetic are twenty times as fast as a compare-and-swap for each. */
static inline bool element_is_lock_free(const struct datatype *element) {
    return element->dense && element->family != FAMILY_REAL && element->family != FAMILY_COMPLEX &&
           (element->size == 8 || element->size == 4 || element->size == 2 || element->size == 1);
}

static inline bool is_aligned_to(const void *address, int64_t size) {
    return ((uintptr_t)address & (uintptr_t)(size - 1)) == 0;
}

ALWAYS_INLINE uint64_t word_from(const char *memory, int64_t size) {
    uint64_t word = 0;
    memcpy(&word, memory, (size_t)size);
    return word;
}

/* Each returns what the element held. */
ALWAYS_INLINE uint64_t word_load(void *at, int64_t size) {
    return size == 8   ? atomic_load((_Atomic uint64_t *)at)
           : size == 4 ? atomic_load((_Atomic uint32_t *)at)
           : size == 2 ? atomic_load((_Atomic uint16_t *)at)
                       : atomic_load((_Atomic uint8_t *)at);
}

ALWAYS_INLINE uint64_t word_add(void *at, int64_t size, uint64_t value) {
    return size == 8   ? atomic_fetch_add((_Atomic uint64_t *)at, value)
           : size == 4 ? atomic_fetch_add((_Atomic uint32_t *)at, (uint32_t)value)
           : size == 2 ? atomic_fetch_add((_Atomic uint16_t *)at, (uint16_t)value)
                       : atomic_fetch_add((_Atomic uint8_t *)at, (uint8_t)value);
}

/* Updates `bytes` of adjacent elements. `operands` is NULL for MPI_NO_OP, and `old` may be NULL. */
void atomic_update(const struct update *update, char *at, const char *operands, char *old, int64_t bytes);
