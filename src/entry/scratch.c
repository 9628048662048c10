#include "entry/scratch.h"

#include "base/memory.h"

#include <stdlib.h>

struct scratch_block {
    struct scratch_block *next;
    int64_t words[];
};

_Static_assert(sizeof(void *) <= sizeof(int64_t), "a word holds a pointer");

static void *take_words(struct scratch *scratch, int64_t count) {
    if (likely(count <= SCRATCH_WORDS - scratch->used)) {
        int64_t *words = scratch->words + scratch->used;
        scratch->used += max64(count, 0);
        return words;
    }
    struct scratch_block *block = memory_alloc(sizeof *block + (size_t)count * sizeof(int64_t));
    block->next = scratch->blocks;
    scratch->blocks = block;
    return block->words;
}

void scratch_end(struct scratch *scratch) {
    while (scratch->blocks) {
        struct scratch_block *block = scratch->blocks;
        scratch->blocks = block->next;
        free(block);
    }
}

const int64_t *scratch_widen(struct scratch *scratch, const int *values, int64_t length) {
    int64_t *wide = take_words(scratch, length);
    for (int64_t i = 0; i < length; i++)
        wide[i] = values[i];
    return wide;
}

void *scratch_resolve(struct scratch *scratch, enum object_kind kind, const void *handles, int64_t length) {
    void **objects = take_words(scratch, length);
    for (int64_t i = 0; i < length; i++)
        objects[i] = object_find(kind, handle_at(handles, i));
    return objects;
}

void *scratch_zeroed(struct scratch *scratch, int64_t length) {
    return memset(take_words(scratch, length), 0, (size_t)max64(length, 0) * sizeof(int64_t));
}
