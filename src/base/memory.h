/* Allocation for Tern's own bookkeeping: running out ends the process with a message, so callers do not
 * check. Memory whose size the user chose comes from plain malloc, and its lack is MPI_ERR_NO_MEM. All go to
 * free(). */
#pragma once

#include "base/basics.h"

void *memory_alloc(size_t bytes) __attribute__((malloc, returns_nonnull));
void *memory_zeroed(size_t count, size_t each) __attribute__((malloc, returns_nonnull));
void *memory_resize(void *memory, size_t count, size_t each) __attribute__((returns_nonnull));
void *memory_copy(const void *memory, size_t bytes) __attribute__((returns_nonnull));
char *memory_copy_text(const char *text) __attribute__((returns_nonnull));

/* Makes an array long enough to have that index. The new elements are zeroed. */
void *memory_grow(void *array, uint32_t *capacity, uint32_t index, size_t each)
    __attribute__((returns_nonnull));

/* Zeroed, and sharing no cache line with anything else. */
void *memory_aligned(size_t bytes) __attribute__((malloc, returns_nonnull));
