#include "coll/algorithms/reduce_tree.h"

struct tree_walk {
    struct schedule *schedule;
    struct reducer *reducer;
    struct reduce_tree tree;
    const void *packed, *own;
    int64_t stride, count;
};

static void *spare_at(const struct tree_walk *walk, int level) {
    struct reducer *reducer = walk->reducer;
    while (reducer->spare_count <= level)
        reducer->spares[reducer->spare_count++] = schedule_elements(walk->schedule, reducer->capacity);
    return reducer->spares[level];
}

static inline const void *contribution(const struct tree_walk *walk, int rank, int level) {
    struct datatype *type = walk->schedule->type;
    if (rank == walk->reducer->own_rank)
        return walk->own;
    const void *packed = address_add(walk->packed, rank * walk->stride);
    if (likely(type->dense))
        return address_add(packed, -type->true_lb);
    void *unpacked = spare_at(walk, level);
    schedule_copy(walk->schedule, cursor_of(unpacked, walk->count, type),
                  cursor_of_bytes(packed, walk->count * type->size));
    return unpacked;
}

static const void *value_of(const struct tree_walk *walk, int leaf, int width, int level);

/* The right side goes first, so sums pile up in the right operand, where a user's function leaves them. */
ALWAYS_INLINE void combine(const struct tree_walk *walk, int leaf, int width, int level, void *out) {
    int first = tree_first_rank(walk->tree, leaf), half = width / 2;
    const void *right =
        half ? value_of(walk, leaf + half, half, level) : contribution(walk, first + 1, level);
    const void *left = half ? value_of(walk, leaf, half, level + 1) : contribution(walk, first, level + 1);
    schedule_reduce(walk->schedule, left, right, out, walk->count);
}

/* Uses the spares from `level` up. */
static const void *value_of(const struct tree_walk *walk, int leaf, int width, int level) {
    if (width == 1 && leaf >= walk->tree.pairs)
        return contribution(walk, tree_first_rank(walk->tree, leaf), level);
    void *sum = spare_at(walk, level);
    combine(walk, leaf, width, level, sum);
    return sum;
}

void reducer_run(struct schedule *schedule, struct reducer *reducer, const void *packed, int64_t stride,
                 struct vector vector) {
    struct tree_walk walk = {schedule, reducer,     tree_over(reducer->size), packed, vector.in,
                             stride,   vector.count};
    combine(&walk, 0, walk.tree.leaves, 0, vector.out);
}
