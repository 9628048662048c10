#include "rma/access/atomic.h"

enum { BATCH_BYTES = 512 };

ALWAYS_INLINE void word_store(void *at, int64_t size, uint64_t value) {
    if (size == 8)
        store_release((_Atomic uint64_t *)at, value);
    else if (size == 4)
        store_release((_Atomic uint32_t *)at, (uint32_t)value);
    else if (size == 2)
        store_release((_Atomic uint16_t *)at, (uint16_t)value);
    else
        store_release((_Atomic uint8_t *)at, (uint8_t)value);
}

/* Returns what the element held. */
ALWAYS_INLINE uint64_t word_swap_if(void *at, int64_t size, uint64_t expected, uint64_t value) {
    return size == 8   ? __sync_val_compare_and_swap((uint64_t *)at, expected, value)
           : size == 4 ? __sync_val_compare_and_swap((uint32_t *)at, (uint32_t)expected, (uint32_t)value)
           : size == 2 ? __sync_val_compare_and_swap((uint16_t *)at, (uint16_t)expected, (uint16_t)value)
                       : __sync_val_compare_and_swap((uint8_t *)at, (uint8_t)expected, (uint8_t)value);
}

static void combine(const struct update *update, const char *operands, void *values, int64_t bytes) {
    struct cursor place = cursor_of_bytes(values, bytes);
    op_accumulate(update->op, operands, &place, bytes, update->element);
}

/* Works out a batch with the operation's vector kernel, and redoes the elements that changed meanwhile. */
ALWAYS_INLINE void swap_batch(const struct update *update, char *at, const char *operands, char *old,
                              int64_t bytes, int64_t size) {
    _Alignas(CACHE_LINE) char before[BATCH_BYTES], after[BATCH_BYTES];
    for (int64_t i = 0; i < bytes; i += size) {
        uint64_t word = word_load(at + i, size);
        memcpy(before + i, &word, (size_t)size);
        memcpy(after + i, &word, (size_t)size);
    }
    combine(update, operands, after, bytes);
    for (int64_t i = 0; i < bytes; i += size) {
        uint64_t expected = word_from(before + i, size), value = word_from(after + i, size), found;
        while ((found = word_swap_if(at + i, size, expected, value)) != expected) {
            value = expected = found;
            combine(update, operands + i, &value, size);
        }
        if (old)
            memcpy(old + i, &expected, (size_t)size);
    }
}

/* Small elements go several to an instruction, where they fill an aligned word. */
NOINLINE static void swap_many(const struct update *update, char *at, const char *operands, char *old,
                               int64_t bytes) {
    enum { WORD = sizeof(uint64_t) };
    for (int64_t done = 0, step; done < bytes; done += step) {
        char *fetched = old ? old + done : NULL;
        if (bytes - done >= WORD && is_aligned_to(at + done, WORD)) {
            step = min64(bytes - done, BATCH_BYTES) & -WORD;
            swap_batch(update, at + done, operands + done, fetched, step, WORD);
        } else {
            step = update->element->size;
            swap_batch(update, at + done, operands + done, fetched, step, step);
        }
    }
}

ALWAYS_INLINE void update_words(const struct update *update, char *at, const char *operands, char *old,
                                int64_t bytes, int64_t size) {
    enum op_code code = update->op->code;
    uint64_t word;
    if (update->compare) {
        word = word_swap_if(at, size, word_from(update->compare, size), word_from(operands, size));
    } else if (code == OP_SUM && bytes == size && update->element->family == FAMILY_INTEGER) {
        word = word_add(at, size, word_from(operands, size));
    } else {
        if (code == OP_NO_OP)
            for (int64_t i = 0; old && i < bytes; i += size)
                memcpy(old + i, &(uint64_t){word_load(at + i, size)}, (size_t)size);
        else if (code == OP_REPLACE && !old)
            for (int64_t i = 0; i < bytes; i += size)
                word_store(at + i, size, word_from(operands + i, size));
        else
            swap_many(update, at, operands, old, bytes);
        return;
    }
    if (old)
        memcpy(old, &word, (size_t)size);
}

void atomic_update(const struct update *update, char *at, const char *operands, char *old, int64_t bytes) {
    int64_t size = update->element->size;
    if (size == 8)
        update_words(update, at, operands, old, bytes, 8);
    else if (size == 4)
        update_words(update, at, operands, old, bytes, 4);
    else if (size == 2)
        update_words(update, at, operands, old, bytes, 2);
    else
        update_words(update, at, operands, old, bytes, 1);
}
