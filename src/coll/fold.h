/* The order in which a team's contributions are combined. Every reduction but the ring follows this one tree,
 * so a result's bits do not depend on the algorithm, the form, the count or the root, and rank order is kept.
 *
 * The tree is a perfect binary one. Where the ranks are not a power of two, its first leaves are pairs. */
#pragma once

#include "coll/algorithms.h"

struct tree {
    int leaves, pairs;
};

static inline struct tree tree_over(int size) {
    int leaves = 1 << (31 - __builtin_clz((unsigned)size));
    return (struct tree){leaves, size - leaves};
}

/* Takes `leaves` too, for the end. */
static inline int tree_first_rank(struct tree tree, int leaf) {
    return leaf + (leaf < tree.pairs ? leaf : tree.pairs);
}

static inline int tree_leaf_of(struct tree tree, int rank) {
    return rank < 2 * tree.pairs ? rank / 2 : rank - tree.pairs;
}

static inline void *element_at(const struct schedule *schedule, const void *elements, int64_t index) {
    return address_add(elements, index * schedule->type->extent);
}

static inline struct cursor elements_of(const struct schedule *schedule, const void *elements, int64_t first,
                                        int64_t count) {
    return cursor_of(element_at(schedule, elements, first), count, schedule->type);
}

static inline void copy_elements(struct schedule *schedule, void *to, const void *from, int64_t count) {
    schedule_copy(schedule, elements_of(schedule, to, 0, count), elements_of(schedule, from, 0, count));
}

/* Combining, on one rank, contributions that are all at hand. */
struct fold {
    int size, own_rank; /* the second may be -1 */
    int64_t capacity;   /* in elements: the most that one call combines */
    int spare_count;
    void *spares[33]; /* one for each level of the tree */
};

static inline void fold_init(struct fold *fold, int size, int own_rank, int64_t capacity) {
    fold->size = size;
    fold->own_rank = own_rank;
    fold->capacity = capacity;
    fold->spare_count = 0;
}

/* The contributions lie packed, `stride` bytes apart, except that of `own_rank`, which is vector.in. None is
 * written, unless it is also the output. */
void fold_into(struct schedule *schedule, struct fold *fold, const void *packed, int64_t stride,
               struct vector vector);
