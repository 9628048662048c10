#include "datatype/copy.h"

#include <string.h>

/* A block of `unit` to twice `unit` bytes moves as two fixed-size copies that may overlap, or as one if it is
 * `exact`. Unit 0 stands for any size. */
ALWAYS_INLINE void copy_block(char *to, const char *from, int64_t block, int64_t unit, bool exact) {
    if (!unit) {
        memcpy(to, from, (size_t)block);
        return;
    }
    memcpy(to, from, (size_t)unit);
    if (!exact)
        memcpy(to + block - unit, from + block - unit, (size_t)unit);
}

/* Calls an inline loop with the constants for copy_block as its last arguments. */
#define FOR_BLOCK_SIZE(block, loop, ...)  \
    do {                                  \
        if ((block) == 8)                 \
            loop(__VA_ARGS__, 8, true);   \
        else if ((block) == 4)            \
            loop(__VA_ARGS__, 4, true);   \
        else if ((block) == 16)           \
            loop(__VA_ARGS__, 16, true);  \
        else if ((block) > 64)            \
            loop(__VA_ARGS__, 0, true);   \
        else if ((block) > 32)            \
            loop(__VA_ARGS__, 32, false); \
        else if ((block) > 16)            \
            loop(__VA_ARGS__, 16, false); \
        else if ((block) > 8)             \
            loop(__VA_ARGS__, 8, false);  \
        else if ((block) > 4)             \
            loop(__VA_ARGS__, 4, false);  \
        else if ((block) > 1)             \
            loop(__VA_ARGS__, 2, false);  \
        else                              \
            loop(__VA_ARGS__, 1, true);   \
    } while (0)

ALWAYS_INLINE void strided_loop(char *to, int64_t to_stride, const char *from, int64_t from_stride,
                                int64_t count, int64_t block, int64_t unit, bool exact) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++)
        copy_block(to + i * to_stride, from + i * from_stride, block, unit, exact);
}

void copy_strided(char *to, int64_t to_stride, const char *from, int64_t from_stride, int64_t count,
                  int64_t block) {
    FOR_BLOCK_SIZE(block, strided_loop, to, to_stride, from, from_stride, count, block);
}

ALWAYS_INLINE void indexed_loop(char *packed, char *base, const int64_t *offsets, int64_t count,
                                int64_t block, bool unpack, int64_t unit, bool exact) {
    if (unpack)
        for (int64_t i = 0; i < count; i++)
            copy_block(address_add(base, offsets[i]), packed + i * block, block, unit, exact);
    else
        for (int64_t i = 0; i < count; i++)
            copy_block(packed + i * block, address_add(base, offsets[i]), block, unit, exact);
}

void copy_indexed(char *packed, char *base, const int64_t *offsets, int64_t count, int64_t block,
                  bool unpack) {
    FOR_BLOCK_SIZE(block, indexed_loop, packed, base, offsets, count, block, unpack);
}

void copy_ragged(char *packed, char *base, const int64_t *offsets, const int64_t *starts, int64_t count,
                 bool unpack) {
    for (int64_t i = 0; i < count; i++) {
        int64_t block = starts[i + 1] - starts[i];
        char *memory = address_add(base, offsets[i]);
        memcpy(unpack ? memory : packed, unpack ? packed : memory, (size_t)block);
        packed += block;
    }
}
