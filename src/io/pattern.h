/* Patterns: where one rank's bytes lie in a block of a file, in a form that can be sent and needs no
 * datatype. A block has at most 2^30 bytes. */
#pragma once

#include "datatype/cursor.h"

/* `count` runs of `bytes`, `step` apart. The strides of a pattern ascend. */
struct stride {
    int32_t offset, count, step, bytes;
};

/* Starts zeroed; `strides` goes to free(). */
struct pattern_list {
    struct stride *strides;
    int64_t length, capacity;
    bool lacks_memory; /* so some strides are missing */
};

/* Adds the pattern of the next `bytes` of a region's runs, counted from `block_offset`, and advances over
 * them. Returns its grain: all its offsets and lengths, or-ed together. */
uint32_t pattern_append(struct pattern_list *list, struct cursor *runs, int64_t bytes, int64_t block_offset);

/* Which bytes of a block have been filled. Adding up lengths would not tell, as ranks' patterns may overlap.
 * Starts zeroed; `marks` goes to free(). */
struct coverage {
    char *marks; /* one for each 2^shift bytes */
    int shift;
    int64_t end, capacity;
};

/* For patterns from `low` to `high`, whose grains have been or-ed together. False if there is no memory. */
bool coverage_clear(struct coverage *coverage, int32_t low, int32_t high, uint32_t grain);

/* Finds the first filled run at or after `low`, if there is one. */
bool coverage_next(const struct coverage *coverage, int64_t *low, int64_t *high);

void pattern_scatter(const struct stride *strides, int64_t count, const char *packed, char *block,
                     struct coverage *coverage);

/* Packs the bytes that lie before `limit`, and returns how many they are. */
int64_t pattern_gather(const struct stride *strides, int64_t count, char *packed, const char *block,
                       int64_t limit);
