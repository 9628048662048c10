/* The shared heap: memory of this process that others can map, since it is one sparse memfd. A block's offset
 * in the file is its distance from the heap's base. Any thread may call, at any time, and nothing here calls
 * malloc, since src/preload serves malloc from it.
 *
 * A forked child gets a private copy, whose blocks it can use and free, and allocates no more. */
#pragma once

#include "base/list.h"

#include <pthread.h>

enum { HEAP_SLAB_CLASSES = 10, HEAP_BINS = 32 };

enum heap_state { HEAP_UNOPENED, HEAP_OPEN, HEAP_CLOSED };

struct heap {
    /* These never change once `bytes` is above 0, but in a forked child. */
    _Atomic int64_t bytes; /* how far the heap has grown */
    char *base;
    int fd;
    uint64_t inode;

    _Alignas(CACHE_PAIR) pthread_mutex_t lock;
    enum heap_state state;
    int64_t capacity, largest_block;
    int64_t kept_bytes, kept_limit;
    struct run *runs;
    struct list kept, bins[HEAP_BINS], slabs[HEAP_SLAB_CLASSES];
    void *snapshot; /* during a fork */
};

/* src/preload defines it, and then the library uses that one. The number changes with the structures. */
extern struct heap tern_shared_heap_1 __attribute__((weak, visibility("default")));
extern struct heap heap_of_library;

static inline struct heap *heap_get(void) {
    struct heap *preloaded = &tern_shared_heap_1;
    return preloaded ? preloaded : &heap_of_library;
}

/* The offset of these bytes, or -1 unless all of them lie in the heap. */
static inline int64_t heap_offset(const void *memory, int64_t bytes) {
    struct heap *heap = heap_get();
    uint64_t end = (uint64_t)load_acquire(&heap->bytes);
    uint64_t offset = end ? (uintptr_t)memory - (uintptr_t)heap->base : 0;
    return offset < end && (uint64_t)bytes <= end - offset ? (int64_t)offset : -1;
}

static inline bool heap_contains(const void *memory) {
    return heap_offset(memory, 1) >= 0;
}

/* At least on a cache line; `alignment` is a power of two. NULL at any shortage, and the caller then takes
 * private memory. */
void *heap_alloc(size_t bytes, size_t alignment, bool is_zeroed);

/* These three are for addresses that the heap contains. */

/* False, having done nothing, if no block in use starts there. */
bool heap_free(void *block);
size_t heap_block_bytes(const void *block);

/* Whether the block now has that size, where it is. */
bool heap_resize(void *block, size_t bytes);

/* Whether Valgrind or a sanitizer watches malloc's blocks. It would be blind to the heap's. */
bool heap_would_hide_errors(void);

/* Whether mapping large files that stay mostly untouched costs the program nothing. */
bool heap_address_space_is_free(void);

/* file.c, for heap.c. The lock is held, but for heap_file_release. */

/* Sets `base`, `capacity` and `runs`, which gets `run_bytes` for each `unit` of the heap. */
bool heap_file_open(struct heap *heap, int64_t unit, int64_t run_bytes);
bool heap_file_grow(struct heap *heap, int64_t bytes, int64_t table_bytes);

/* Gives the pages back to the system. They read as zeros afterwards. */
void heap_file_release(const struct heap *heap, void *memory, int64_t bytes);

/* The heap's owner calls it once, as early as it can: other handlers then find the heap usable. */
void heap_watch_forks(void);
