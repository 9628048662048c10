/* One operation at one size, and the data that it moves. */
#pragma once

#include "../timing.h"

#include <stdbool.h>

enum variant {
    REWRITE = 1,
    NONBLOCKING = 2,
    PERSISTENT = 4,
    CREATED = 8,
    STRIDED = 16,
    ALLOC_MEM = 32,
    BUSY = 64
};

struct point {
    const struct operation *operation;
    unsigned variants;
    int bytes, rank, size;
    int repeats; /* how many operations one round counts for */
    unsigned char *out, *in;
};

struct operation {
    const char *name;
    timed_loop *loop; /* gets the point */
    void (*prepare)(struct point *point);
    unsigned variants; /* that it has */
    bool is_sized, needs_two_ranks;
    int detail;
};

/* Each ends with one that has no name. */
extern const struct operation message_operations[], collective_operations[], window_operations[];

/* Free what the operations above have kept. */
void messages_finish(void);
void collectives_finish(void);
void windows_finish(void);

/* Has `out` and `in` hold that much each, and touches them, so that no page fault is timed. */
void point_reserve(struct point *point, size_t bytes);

/* Keeps this thread busy, outside MPI, for that much of its own CPU time. */
void point_compute(double seconds);

_Noreturn void point_fail(const struct point *point, const char *problem);

/* Small, so that it makes an ordinary double in any byte of one. */
static inline unsigned char stamp_of(long round) {
    return (unsigned char)(1 + round % 32);
}

/* With REWRITE all of a block is written before it leaves and read when it has come, as in a real program.
 * Else only its last byte is. */
static inline void point_write(const struct point *point, unsigned char *block, long round) {
    if (point->variants & REWRITE)
        memset(block, stamp_of(round), (size_t)point->bytes);
    block[point->bytes - 1] = stamp_of(round);
}

static inline void point_read(const struct point *point, const unsigned char *block) {
    for (int i = 0; point->variants & REWRITE && i < point->bytes; i += 64)
        (void)((const volatile unsigned char *)block)[i];
}

static inline void point_expect(const struct point *point, bool is_right) {
    if (!is_right)
        point_fail(point, "wrong data arrived");
}

static inline void point_check(const struct point *point, const unsigned char *block, long round) {
    point_read(point, block);
    point_expect(point, block[point->bytes - 1] == stamp_of(round));
}
