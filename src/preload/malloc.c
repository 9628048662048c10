/* Named in LD_PRELOAD by `mpiexec --shared-heap`, this serves large allocations from the shared heap. All
 * else goes to the allocator that the program would have had, as does whatever the heap declines. */
#include "base/heap/heap.h"

#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))

enum {
    SMALLEST_SHARED = 16 * 1024,   /* no message that is smaller gains */
    KEPT_LIMIT = 64 * 1024 * 1024, /* as much as glibc's malloc keeps at most */
};

struct heap tern_shared_heap_1 = {.lock = PTHREAD_MUTEX_INITIALIZER, .kept_limit = KEPT_LIMIT};

static struct {
    void *(*malloc)(size_t);
    void *(*calloc)(size_t, size_t);
    void *(*realloc)(void *, size_t);
    void (*free)(void *);
    void *(*memalign)(size_t, size_t);
    void *(*aligned_alloc)(size_t, size_t);
    int (*posix_memalign)(void **, size_t, size_t);
    size_t (*malloc_usable_size)(void *);
} next;

static bool next_is_known;

#define FIND_NEXT(name) (next.name = (__typeof__(next.name))dlsym(RTLD_NEXT, #name))

/* It runs before there is a second thread, since starting one allocates. An older dlsym calls calloc, and
 * does without if that fails. */
COLD static bool find_next(void) {
    static bool is_searching;
    if (is_searching)
        return false;
    is_searching = true;
    next_is_known = FIND_NEXT(malloc) && FIND_NEXT(calloc) && FIND_NEXT(realloc) && FIND_NEXT(free) &&
                    FIND_NEXT(memalign) && FIND_NEXT(aligned_alloc) && FIND_NEXT(posix_memalign) &&
                    FIND_NEXT(malloc_usable_size);
    return next_is_known;
}

static bool has_next(void) {
    return likely(next_is_known) || find_next();
}

__attribute__((constructor)) static void start(void) {
    heap_watch_forks();
}

/* AddressSanitizer would refuse to start behind another library. This one leaves all to it. */
EXPORTED const char *asan_default_options(void) __asm__("__asan_default_options");
const char *asan_default_options(void) {
    return "verify_asan_link_order=0";
}

static bool is_wanted(void) {
    static _Atomic int answer; /* 1 or -1 */
    if (unlikely(!load_relaxed(&answer)))
        store_relaxed(&answer, heap_would_hide_errors() ? -1 : 1);
    return load_relaxed(&answer) > 0;
}

/* NULL for what the next allocator is to serve, or to refuse. */
static inline void *take(size_t bytes, size_t alignment, bool is_zeroed) {
    if (likely(bytes < SMALLEST_SHARED) || !alignment || (alignment & (alignment - 1)) || !is_wanted())
        return NULL;
    int before = errno;
    void *block = heap_alloc(bytes, alignment, is_zeroed);
    errno = before;
    return block;
}

EXPORTED void *malloc(size_t bytes) {
    void *block = take(bytes, 1, false);
    return block || !has_next() ? block : next.malloc(bytes);
}

EXPORTED void *calloc(size_t count, size_t each) {
    size_t bytes;
    void *block = __builtin_mul_overflow(count, each, &bytes) ? NULL : take(bytes, 1, true);
    return block || !has_next() ? block : next.calloc(count, each);
}

NOINLINE static void give(void *block) {
    static const char complaint[] =
        "tern: free() of memory that malloc did not give, or that is free already\n";
    int before = errno;
    if (!heap_free(block)) {
        (void)!write(STDERR_FILENO, complaint, sizeof complaint - 1);
        abort();
    }
    errno = before;
}

EXPORTED void free(void *block) {
    if (unlikely(heap_contains(block)))
        give(block);
    else if (has_next())
        next.free(block);
}

EXPORTED size_t malloc_usable_size(void *block) {
    return heap_contains(block) ? heap_block_bytes(block) : has_next() ? next.malloc_usable_size(block) : 0;
}

static void *move(void *from, void *to, size_t bytes) {
    size_t had = malloc_usable_size(from);
    if (to && from) {
        memcpy(to, from, had < bytes ? had : bytes);
        free(from);
    }
    return to;
}

EXPORTED void *realloc(void *block, size_t bytes) {
    if (likely(!heap_contains(block))) {
        void *shared = take(bytes, 1, false);
        return shared ? move(block, shared, bytes) : has_next() ? next.realloc(block, bytes) : NULL;
    }
    if (!bytes) {
        give(block);
        return NULL;
    }
    return heap_resize(block, bytes) ? block : move(block, malloc(bytes), bytes);
}

EXPORTED void *memalign(size_t alignment, size_t bytes) {
    void *block = take(bytes, alignment, false);
    return block || !has_next() ? block : next.memalign(alignment, bytes);
}

EXPORTED void *aligned_alloc(size_t alignment, size_t bytes) {
    void *block = take(bytes, alignment, false);
    return block || !has_next() ? block : next.aligned_alloc(alignment, bytes);
}

EXPORTED int posix_memalign(void **result, size_t alignment, size_t bytes) {
    void *block = alignment < sizeof(void *) ? NULL : take(bytes, alignment, false);
    if (!block)
        return has_next() ? next.posix_memalign(result, alignment, bytes) : ENOMEM;
    *result = block;
    return 0;
}

EXPORTED void *valloc(size_t bytes) {
    return memalign((size_t)getpagesize(), bytes);
}
