/* The allocator. The heap is cut into runs of whole units, described in a private table beside it. A large
 * block is a run, and small blocks of one power of two share a slab of one unit.
 *
 * A free run has no pages, and so reads as zeros. The latest runs to be freed keep theirs for the next
 * request of that size, since faulting a page in costs more than filling it. */
#include "base/heap/heap.h"

#include <string.h>

enum {
    UNIT = 64 * 1024,      /* no page is larger */
    SMALLEST_GROWTH = 256, /* units */
    KEPT_LIMIT = 8 * 1024 * 1024,
    LARGEST_SMALL = CACHE_LINE << (HEAP_SLAB_CLASSES - 1),
};

enum run_state {
    RUN_NONE, /* no run starts at this unit, or it is losing its pages */
    RUN_FREE,
    RUN_KEPT,
    RUN_BLOCK,
    RUN_SLAB,
};

/* One for each unit, and one for the end. Only a run's first is filled in. */
struct run {
    struct list in_list; /* a bin, the kept runs, or the slabs of its class that have room */
    uint32_t units;
    uint32_t free_before; /* units of the free run that ends here, or 0 */
    uint8_t state, size_class;
    /* Of a slab: blocks in use, blocks ever used, and the latest freed one, counted from 1. */
    uint16_t used, touched, latest_free;
};

/* What a freed small block holds. */
struct free_block {
    uintptr_t mark; /* tells a second free */
    uint16_t earlier;
};

struct heap heap_of_library = {.lock = PTHREAD_MUTEX_INITIALIZER, .kept_limit = KEPT_LIMIT};

__attribute__((constructor)) static void start(void) {
    if (heap_get() == &heap_of_library)
        heap_watch_forks();
}

static struct run *run_in(struct list *node) {
    return container_of(node, struct run, in_list);
}

static char *memory_of(const struct heap *heap, const struct run *run) {
    return heap->base + (run - heap->runs) * UNIT;
}

static struct run *run_of(const struct heap *heap, const void *memory) {
    return &heap->runs[((const char *)memory - heap->base) / UNIT];
}

static struct run *runs_end(const struct heap *heap) {
    return &heap->runs[load_relaxed(&heap->bytes) / UNIT];
}

static int64_t bytes_of(const struct run *run) {
    return (int64_t)run->units * UNIT;
}

static uint32_t units_for(size_t bytes) {
    return (uint32_t)((bytes + UNIT - 1) / UNIT);
}

/* Free runs */

static int bin_of(uint32_t units) {
    return 31 - __builtin_clz(units);
}

static void unlist_free(struct run *run) {
    list_remove(&run->in_list);
    run->state = RUN_NONE;
    run[run->units].free_before = 0;
}

static void add_free(struct heap *heap, struct run *run, uint32_t units) {
    if (!units)
        return;
    if (run[units].state == RUN_FREE) {
        unlist_free(&run[units]);
        units += run[units].units;
    }
    if (run->free_before) {
        run -= run->free_before;
        unlist_free(run);
        units += run->units;
    }
    run->state = RUN_FREE;
    run->units = run[units].free_before = units;
    list_append(&heap->bins[bin_of(units)], &run->in_list);
}

/* Makes the free run at the end at least this long. */
static bool grow(struct heap *heap, uint32_t units) {
    struct run *end = runs_end(heap);
    int64_t had = end - heap->runs, least = had + units - end->free_before;
    int64_t all = min64(round_up(least, SMALLEST_GROWTH), heap->capacity / UNIT);
    if (all < least || !heap_file_grow(heap, all * UNIT, (all + 1) * (int64_t)sizeof *end))
        return false;
    add_free(heap, end, (uint32_t)(all - had));
    return true;
}

static struct run *find_free(struct heap *heap, uint32_t units) {
    for (int bin = bin_of(units); bin < HEAP_BINS; bin++)
        list_each (node, &heap->bins[bin])
            if (run_in(node)->units >= units)
                return run_in(node);
    return grow(heap, units) ? runs_end(heap) - runs_end(heap)->free_before : NULL;
}

/* Takes `units` out of a free run, from `first` on. */
static void carve(struct heap *heap, struct run *run, struct run *first, uint32_t units) {
    struct run *end = run + run->units;
    unlist_free(run);
    add_free(heap, run, (uint32_t)(first - run));
    add_free(heap, first + units, (uint32_t)(end - first) - units);
    first->units = units;
}

/* Kept runs */

static struct run *unlist_kept(struct heap *heap, struct run *run) {
    list_remove(&run->in_list);
    run->state = RUN_NONE;
    heap->kept_bytes -= bytes_of(run);
    return run;
}

static struct run *take_kept(struct heap *heap, uint32_t units) {
    for (struct list *node = heap->kept.previous; node != &heap->kept; node = node->previous)
        if (run_in(node)->units >= units && run_in(node)->units <= units + units / 4)
            return unlist_kept(heap, run_in(node));
    return NULL;
}

/* It gives up the lock meanwhile: this is slow, and fabric libraries hook it and take locks of their own. */
static void release(struct heap *heap, struct run *run) {
    pthread_mutex_unlock(&heap->lock);
    heap_file_release(heap, memory_of(heap, run), bytes_of(run));
    pthread_mutex_lock(&heap->lock);
    add_free(heap, run, run->units);
}

static void give_run(struct heap *heap, struct run *run) {
    run->state = RUN_NONE;
    if (bytes_of(run) > heap->kept_limit || heap->state == HEAP_CLOSED) {
        release(heap, run);
        return;
    }
    run->state = RUN_KEPT;
    list_append(&heap->kept, &run->in_list);
    heap->kept_bytes += bytes_of(run);
    while (heap->kept_bytes > heap->kept_limit)
        release(heap, unlist_kept(heap, run_in(heap->kept.next)));
}

static struct run *take_run(struct heap *heap, uint32_t units, size_t alignment, bool *is_zero) {
    struct run *run = alignment <= UNIT ? take_kept(heap, units) : NULL;
    *is_zero = !run;
    if (run || !(run = find_free(heap, units + units_for(alignment) - 1)))
        return run;
    struct run *first = run + (-(uintptr_t)memory_of(heap, run) & (alignment - 1)) / UNIT;
    carve(heap, run, first, units);
    return first;
}

/* Slabs */

static int64_t small_bytes(const struct run *slab) {
    return (int64_t)CACHE_LINE << slab->size_class;
}

static bool is_full(const struct run *slab) {
    return slab->used * small_bytes(slab) == UNIT;
}

static uintptr_t mark_of(const struct free_block *block) {
    return (uintptr_t)block * (uintptr_t)UINT64_C(0x9e3779b97f4a7c15);
}

static void *take_small(struct heap *heap, size_t bytes) {
    int size_class = bytes <= CACHE_LINE ? 0 : bin_of((uint32_t)(bytes - 1) / CACHE_LINE) + 1;
    struct list *slabs = &heap->slabs[size_class];
    if (list_is_empty(slabs)) {
        struct run *run = take_run(heap, 1, UNIT, &(bool){false});
        if (!run)
            return NULL;
        *run = (struct run){.units = 1,
                            .free_before = run->free_before,
                            .state = RUN_SLAB,
                            .size_class = (uint8_t)size_class};
        list_append(slabs, &run->in_list);
    }
    struct run *slab = run_in(slabs->next);
    int index = slab->latest_free ? slab->latest_free - 1 : slab->touched++;
    struct free_block *block = address_add(memory_of(heap, slab), index * small_bytes(slab));
    if (slab->latest_free)
        slab->latest_free = block->earlier;
    block->mark = 0;
    slab->used++;
    if (is_full(slab))
        list_remove(&slab->in_list);
    return block;
}

static bool give_small(struct heap *heap, struct run *slab, void *memory) {
    int64_t offset = (char *)memory - memory_of(heap, slab), index = offset / small_bytes(slab);
    if (offset % small_bytes(slab) || index >= slab->touched)
        return false;
    struct free_block *block = memory;
    if (block->mark == mark_of(block))
        return false;
    *block = (struct free_block){mark_of(block), slab->latest_free};
    slab->latest_free = (uint16_t)(index + 1);
    if (is_full(slab))
        list_append(&heap->slabs[slab->size_class], &slab->in_list);
    if (--slab->used == 0) {
        list_remove(&slab->in_list);
        give_run(heap, slab);
    }
    return true;
}

/* The interface */

static bool is_open(struct heap *heap) {
    if (likely(heap->state != HEAP_UNOPENED))
        return heap->state == HEAP_OPEN;
    list_init(&heap->kept);
    for (int i = 0; i < HEAP_BINS; i++)
        list_init(&heap->bins[i]);
    for (int i = 0; i < HEAP_SLAB_CLASSES; i++)
        list_init(&heap->slabs[i]);
    heap->state = heap_file_open(heap, UNIT, sizeof(struct run)) ? HEAP_OPEN : HEAP_CLOSED;
    return heap->state == HEAP_OPEN;
}

static void *take_block(struct heap *heap, size_t bytes, size_t alignment, bool *is_zero) {
    size_t larger = bytes > alignment ? bytes : alignment;
    if (!is_open(heap) || larger > (size_t)heap->largest_block)
        return NULL;
    if (larger <= LARGEST_SMALL)
        return take_small(heap, larger);
    struct run *run = take_run(heap, units_for(bytes ? bytes : 1), alignment, is_zero);
    if (!run)
        return NULL;
    run->state = RUN_BLOCK;
    return memory_of(heap, run);
}

void *heap_alloc(size_t bytes, size_t alignment, bool is_zeroed) {
    struct heap *heap = heap_get();
    bool is_zero = false;
    pthread_mutex_lock(&heap->lock);
    void *block = take_block(heap, bytes, alignment, &is_zero);
    pthread_mutex_unlock(&heap->lock);
    return block && is_zeroed && !is_zero ? memset(block, 0, bytes) : block;
}

bool heap_free(void *block) {
    struct heap *heap = heap_get();
    struct run *run = run_of(heap, block);
    pthread_mutex_lock(&heap->lock);
    bool is_block = run->state == RUN_BLOCK && block == memory_of(heap, run);
    if (is_block)
        give_run(heap, run);
    else if (run->state == RUN_SLAB)
        is_block = give_small(heap, run, block);
    pthread_mutex_unlock(&heap->lock);
    return is_block;
}

size_t heap_block_bytes(const void *block) {
    const struct run *run = run_of(heap_get(), block);
    return (size_t)(run->state == RUN_SLAB ? small_bytes(run) : bytes_of(run));
}

static bool resize_run(struct heap *heap, struct run *run, uint32_t units) {
    uint32_t had = run->units;
    struct run *next = run + had;
    if (units > had) {
        uint32_t room = next->state == RUN_FREE ? next->units : 0;
        if (heap->state != HEAP_OPEN ||
            (room < units - had && (next + room != runs_end(heap) || !grow(heap, units - had))))
            return false;
        carve(heap, next, next, units - had);
    }
    run->units = units;
    if (units < had) {
        run[units].units = had - units;
        release(heap, &run[units]); /* if it were kept, the block could not grow again */
    }
    return true;
}

bool heap_resize(void *block, size_t bytes) {
    struct heap *heap = heap_get();
    struct run *run = run_of(heap, block);
    if (run->state != RUN_BLOCK || bytes <= LARGEST_SMALL || bytes > (size_t)heap->largest_block)
        return bytes <= heap_block_bytes(block) && bytes > heap_block_bytes(block) / 2;
    pthread_mutex_lock(&heap->lock);
    bool is_resized = resize_run(heap, run, units_for(bytes));
    pthread_mutex_unlock(&heap->lock);
    return is_resized;
}
