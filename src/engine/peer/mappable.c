#include "engine/peer/mappable.h"

#include "base/heap/heap.h"
#include "base/heap/snapshot.h"
#include "base/memory.h"
#include "base/settings.h"
#include "boot/boot.h"
#include "engine/peer/table.h"
#include "transport/shm/view.h"

#include <string.h>

/* A locator is one of these, plus the offset. No segment is larger. */
#define IN_SEGMENT (UINT64_C(1) << 61)
#define IN_HEAP (UINT64_C(1) << 62)
#define LARGEST_OFFSET (UINT64_C(1) << 60)

enum mappable_setting { MAPPABLE_AUTO, MAPPABLE_ON, MAPPABLE_OFF };

/* By address. Any thread may fork, so the lock is taken even while Tern has only one. */
static struct mappable_block **blocks;
static uint32_t block_count, block_capacity;
static pthread_mutex_t blocks_lock = PTHREAD_MUTEX_INITIALIZER;

/* All blocks lie between these, so most private buffers need no search. */
static _Atomic uintptr_t blocks_start, blocks_end;

static _Atomic int64_t bytes_moved;

static bool is_enabled(void) {
    static _Atomic int automatic; /* never MAPPABLE_AUTO once it is known */
    if (unlikely(!load_relaxed(&automatic)))
        store_relaxed(&automatic, heap_would_hide_errors() ? MAPPABLE_OFF : MAPPABLE_ON);
    return (settings.mappable_memory ? settings.mappable_memory : load_relaxed(&automatic)) == MAPPABLE_ON;
}

void *mappable_alloc(size_t bytes, size_t alignment) {
    return is_enabled() ? heap_alloc(bytes, alignment, false) : NULL;
}

/* Blocks of segments */

static uint32_t blocks_up_to(const void *address) {
    uint32_t low = 0;
    for (uint32_t high = block_count; low < high;) {
        uint32_t middle = (low + high) / 2;
        if ((uintptr_t)blocks[middle]->memory <= (uintptr_t)address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void set_bounds(void) {
    const struct mappable_block *last = block_count ? blocks[block_count - 1] : NULL;
    store_relaxed(&blocks_start, last ? (uintptr_t)blocks[0]->memory : 0);
    store_relaxed(&blocks_end, last ? (uintptr_t)(last->memory + last->block.bytes) : 0);
}

void mappable_register(struct mappable_block *block) {
    pthread_mutex_lock(&blocks_lock);
    if (block_count == block_capacity)
        blocks = memory_grow(blocks, &block_capacity, block_count, sizeof(void *));
    uint32_t at = blocks_up_to(block->memory);
    memmove(&blocks[at + 1], &blocks[at], (block_count++ - at) * sizeof(void *));
    blocks[at] = block;
    set_bounds();
    pthread_mutex_unlock(&blocks_lock);
}

void mappable_unregister(struct mappable_block *block) {
    pthread_mutex_lock(&blocks_lock);
    uint32_t after = blocks_up_to(block->memory);
    if (after && blocks[after - 1] == block)
        memmove(&blocks[after - 1], &blocks[after], (block_count-- - after) * sizeof(void *));
    set_bounds();
    pthread_mutex_unlock(&blocks_lock);
}

/* Not every peer has opened the segment of another job. */
static uint64_t locate_in_blocks(const char *memory, int64_t bytes) {
    uint64_t locator = 0;
    pthread_mutex_lock(&blocks_lock);
    uint32_t after = blocks_up_to(memory);
    const struct mappable_block *found = after ? blocks[after - 1] : NULL;
    int64_t offset = found ? (int64_t)((uintptr_t)memory - (uintptr_t)found->memory) : 0;
    if (found && found->owner < job.size && bytes <= found->block.bytes - offset)
        locator = IN_SEGMENT + (uint64_t)(found->block.offset + offset);
    pthread_mutex_unlock(&blocks_lock);
    return locator;
}

static void before_fork(void) {
    pthread_mutex_lock(&blocks_lock);
    for (struct mappable_block **at = blocks; block_count && at < blocks + block_count; at++) {
        struct mappable_block *each = *at;
        if (each->own_bytes)
            each->snapshot =
                snapshot_take(each->memory + each->own_offset, each->own_bytes,
                              peer_place(each->owner).segment->fd, each->block.offset + each->own_offset);
    }
}

static void in_parent(void) {
    for (uint32_t i = 0; i < block_count; i++)
        snapshot_discard(blocks[i]->snapshot, blocks[i]->own_bytes);
    pthread_mutex_unlock(&blocks_lock);
}

static void in_child(void) {
    for (uint32_t i = 0; i < block_count; i++)
        if (blocks[i]->own_bytes)
            snapshot_install(blocks[i]->snapshot, blocks[i]->memory + blocks[i]->own_offset,
                             blocks[i]->own_bytes);
    block_count = 0;
    pthread_mutex_unlock(&blocks_lock);
}

/* Ahead of the program's own handlers, which may use that memory. */
__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(before_fork, in_parent, in_child);
}

/* Locators */

uint64_t mappable_locate(const void *memory, int64_t bytes) {
    const struct heap *heap = heap_get();
    int64_t offset = heap_offset(memory, bytes);
    if (offset < 0) {
        bool is_near =
            (uintptr_t)memory < load_relaxed(&blocks_end) && (uintptr_t)memory >= load_relaxed(&blocks_start);
        return is_near && is_enabled() ? locate_in_blocks(memory, bytes) : 0;
    }
    if (heap->fd < 0 || !is_enabled())
        return 0;
    if (unlikely(load_acquire(&own_member->heap_inode) != heap->inode)) {
        store_relaxed(&own_member->heap_fd, heap->fd);
        store_release(&own_member->heap_inode, heap->inode);
    }
    return IN_HEAP + (uint64_t)offset;
}

void *mappable_reach(int peer, uint64_t locator, int64_t bytes) {
    bool is_in_heap = locator >= IN_HEAP;
    uint64_t offset = locator - (is_in_heap ? IN_HEAP : IN_SEGMENT);
    if (offset >= LARGEST_OFFSET || (uint64_t)bytes >= LARGEST_OFFSET)
        return NULL;
    if (is_in_heap && peer == job.rank)
        return heap_get()->base + offset;
    struct segment_place place = peer_place(peer);
    if (!place.segment)
        return NULL;
    return segment_view(place.segment, is_in_heap ? place.index : VIEW_OF_SEGMENT, (int64_t)offset, bytes);
}

int mappable_file_of(uint64_t locator) {
    return locator >= IN_HEAP;
}

uint32_t mappable_locate_line(const void *block) {
    uint64_t line = (mappable_locate(block, 1) - IN_HEAP) / CACHE_LINE;
    return line < UINT32_MAX ? (uint32_t)line + 1 : 0;
}

uint64_t mappable_locator_of_line(uint32_t line) {
    return IN_HEAP + (uint64_t)(line - 1) * CACHE_LINE;
}

void mappable_count(int64_t bytes) {
    atomic_fetch_add_explicit(&bytes_moved, bytes, memory_order_relaxed);
}

int64_t mappable_bytes_moved(void) {
    return load_relaxed(&bytes_moved);
}
