/* A buffer divided into one block for each rank. Algorithms see only packed bytes, so ranks may describe the
 * same data with different counts and types. */
#pragma once

#include "datatype/device_type.h"

/* Blocks that follow each other in the packed bytes of `whole` are a run, and any range of them can travel as
 * one message. A rank that needs only the sizes has a run with a null base. */
struct blocks {
    struct cursor whole;
    int64_t each;                   /* the last ones are shorter if `whole` ends early */
    const int64_t *offsets;         /* in place of `each`: one for each block, and one for the end */
    const struct scattered *spread; /* when the blocks are no run */
};

/* The arguments of a v or w call. With `types`, displacements are in bytes. */
struct scattered {
    const void *buffer;
    const int64_t *counts, *displacements;
    struct datatype *type, *const *types;
    const struct cursor *list; /* in place of all that: the blocks themselves */
};

/* The bytes from `first` to `end`, counted from the cursor's position, and cut short at its end. */
ALWAYS_INLINE struct cursor slice_of(struct cursor data, int64_t first, int64_t end) {
    end = min64(data.position + end, data.bytes);
    first = min64(data.position + first, end);
    if (data.type)
        return (struct cursor){data.base, data.type, first, end};
    return cursor_of_bytes(address_add(data.base, first), end - first);
}

static inline struct blocks blocks_even(struct cursor whole, int64_t each) {
    return (struct blocks){.whole = whole, .each = each};
}

static inline struct blocks blocks_scattered(const struct scattered *spread) {
    return (struct blocks){.spread = spread};
}

/* Of a run only. */
static inline int64_t blocks_offset(const struct blocks *run, int index) {
    return run->offsets ? run->offsets[index] : min64(index * run->each, cursor_left(&run->whole));
}

static inline struct cursor blocks_range(const struct blocks *run, int first, int end) {
    return slice_of(run->whole, blocks_offset(run, first), blocks_offset(run, end));
}

static inline struct cursor blocks_at_slowly(const struct blocks *blocks, int index) {
    const struct scattered *spread = blocks->spread;
    if (!spread)
        return blocks_range(blocks, index, index + 1);
    if (unlikely(spread->list))
        return spread->list[index];
    if (spread->counts[index] == 0)
        return cursor_of_bytes(NULL, 0);
    struct datatype *type = spread->types ? spread->types[index] : spread->type;
    int64_t displacement = spread->displacements[index] * (spread->types ? 1 : type->extent);
    return cursor_of(address_add(spread->buffer, displacement), spread->counts[index], type);
}

static inline bool blocks_are_even(const struct blocks *blocks) {
    return !blocks->spread && !blocks->offsets;
}

ALWAYS_INLINE struct cursor blocks_at(const struct blocks *blocks, int index) {
    if (likely(blocks_are_even(blocks)))
        return slice_of(blocks->whole, index * blocks->each, (index + 1) * blocks->each);
    return blocks_at_slowly(blocks, index);
}

static inline int64_t blocks_bytes_at(const struct blocks *blocks, int index) {
    struct cursor block = blocks_at(blocks, index);
    return cursor_left(&block);
}

static inline int64_t blocks_largest(const struct blocks *blocks, int count) {
    if (blocks_are_even(blocks))
        return blocks->each;
    int64_t largest = 0;
    for (int i = 0; i < count; i++)
        largest = max64(largest, blocks_bytes_at(blocks, i));
    return largest;
}

static inline int64_t blocks_total(const struct blocks *blocks, int count) {
    if (!blocks->spread)
        return cursor_left(&blocks->whole);
    int64_t total = 0;
    for (int i = 0; i < count; i++)
        total += blocks_bytes_at(blocks, i);
    return total;
}

/* Whether any of them may be on a device. */
static inline bool blocks_have_device_type(const struct blocks *blocks, int count) {
    for (int i = 0; blocks->spread && i < count; i++) {
        struct cursor block = blocks_at(blocks, i);
        if (cursor_has_device_type(&block))
            return true;
    }
    return cursor_has_device_type(&blocks->whole);
}

static inline bool cursors_coincide(const struct cursor *a, const struct cursor *b) {
    return a->base == b->base && a->type == b->type && a->position == b->position;
}
