/* Copies in scratch memory that stand in for a caller's buffers. They let calls work that the standard
 * forbids and MPICH takes: an input that goes out of scope before the wait, buffers that overlap, and a
 * receive buffer with more room than is sent. */
#pragma once

#include "coll/algorithms/reduce_tree.h"

/* A nonblocking call reads an input of up to this size when it starts. */
enum { EARLY_INPUT_BYTES = 4096 };

/* A device's memory is never on the stack, and is slow to read. */
static inline bool is_read_early(enum coll_form form, struct cursor input) {
    return form == COLL_NONBLOCKING && cursor_left(&input) <= EARLY_INPUT_BYTES &&
           !cursor_has_device_type(&input);
}

static inline bool blocks_are_read_early(enum coll_form form, const struct blocks *input, int count) {
    return form == COLL_NONBLOCKING && blocks_total(input, count) <= EARLY_INPUT_BYTES &&
           !blocks_have_device_type(input, count);
}

/* These copy at once, or at each start of a persistent call. */
struct cursor stage_input(struct schedule *schedule, struct cursor input);
struct blocks stage_blocks(struct schedule *schedule, const struct blocks *input, int count);
const void *stage_elements(struct schedule *schedule, const void *input, int64_t count);
