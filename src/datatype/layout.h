/* Where a datatype's bytes lie: strided loops, simplified as they are built. A layout knows nothing of the
 * types of those bytes (see signature.h), so neighbours of different types become one run. */
#pragma once

#include "base/basics.h"

/* `count` blocks, `stride` apart, the first at `offset`. Each holds `block` bytes of data: one run of them,
 * or what `inner` describes. A zeroed loop is empty. A loop owns a reference on its `inner`. */
struct loop {
    int64_t offset, count, stride, block;
    struct layout *inner;
};

/* A list of loops, none empty. Never changed once made, and shared among types. */
struct layout {
    _Atomic int references;
    int depth; /* how many levels of layouts lie below it */
    int64_t length;
    int64_t low, high;    /* bounds of the bytes touched */
    int64_t *starts;      /* packed bytes before each entry, and after the last */
    struct loop *loops;   /* NULL when every entry is one run */
    int64_t *runs_before; /* with `loops`: like `starts`, in runs */
    int64_t *offsets;     /* without `loops`: where each run lies */
    int64_t run_size;     /* without `loops`: the size of every run if they are alike, else 0 */
    struct layout *next_to_free;
};

/* Why a type cannot be built. Sticky, so that a constructor looks once, at its end. */
struct build_errors {
    bool overflow, no_memory;
};

static inline int64_t checked_add(int64_t a, int64_t b, struct build_errors *errors) {
    int64_t sum;
    errors->overflow |= __builtin_add_overflow(a, b, &sum);
    return sum;
}

static inline int64_t checked_subtract(int64_t a, int64_t b, struct build_errors *errors) {
    int64_t difference;
    errors->overflow |= __builtin_sub_overflow(a, b, &difference);
    return difference;
}

static inline int64_t checked_multiply(int64_t a, int64_t b, struct build_errors *errors) {
    int64_t product;
    errors->overflow |= __builtin_mul_overflow(a, b, &product);
    return product;
}

struct byte_bounds {
    int64_t low, high;
};

/* The bounds of `count` copies, at least one, that stand `stride` apart from `offset` on. */
struct byte_bounds bounds_repeat(struct byte_bounds one, int64_t offset, int64_t count, int64_t stride,
                                 struct build_errors *errors);

static inline struct loop loop_of_run(int64_t offset, int64_t bytes) {
    return bytes ? (struct loop){offset, 1, 0, bytes, NULL} : (struct loop){0};
}

static inline bool loop_is_run(const struct loop *loop) {
    return loop->count == 1 && !loop->inner;
}

static inline int64_t loop_size(const struct loop *loop) {
    return loop->count * loop->block;
}

static inline int64_t layout_runs(const struct layout *layout) {
    return layout->loops ? layout->runs_before[layout->length] : layout->length;
}

static inline int64_t loop_runs(const struct loop *loop) {
    return loop->inner ? loop->count * layout_runs(loop->inner) : loop->count;
}

/* Borrowed: it holds no reference. */
static inline struct loop layout_entry(const struct layout *layout, int64_t index) {
    if (layout->loops)
        return layout->loops[index];
    return (struct loop){layout->offsets[index], 1, 0, layout->starts[index + 1] - layout->starts[index],
                         NULL};
}

/* The entry that holds a packed byte. */
int64_t layout_find(const struct layout *layout, int64_t position);

struct byte_bounds loop_bounds(const struct loop *loop, struct build_errors *errors);

struct loop loop_share(const struct loop *loop);
void loop_release(struct loop loop);

/* Turns the loop into `count` copies of itself, if that needs no further level. */
bool loop_fold(struct loop *loop, int64_t count, int64_t stride);

/* `count` copies that stand `stride` apart from `offset` on. Takes over the loop's reference. Empty after an
 * error. */
struct loop loop_repeat(struct loop loop, int64_t offset, int64_t count, int64_t stride,
                        struct build_errors *errors);

/* Collects loops that follow one another in the packed order. Starts zeroed. */
struct loop_list {
    struct loop *loops;
    int64_t length, capacity, size;
};

/* Takes over the loop's reference. */
void loop_list_add(struct loop_list *list, struct loop loop, struct build_errors *errors);

/* The whole list as one loop. Frees the list. */
struct loop loop_list_finish(struct loop_list *list, struct build_errors *errors);
