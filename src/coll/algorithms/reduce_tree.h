/* The order in which a team's contributions are combined. Every reduction but the ring follows this one tree,
 * so a result's bits do not depend on the algorithm, the form, the count or the root, and rank order is kept.
 *
 * The tree is a perfect binary one. Where the ranks are not a power of two, its first leaves are pairs. */
#pragma once

#include "coll/algorithms/algorithms.h"

struct reduce_tree {
    int leaves, pairs;
};

static inline struct reduce_tree tree_over(int size) {
    int leaves = 1 << (31 - __builtin_clz((unsigned)size));
    return (struct reduce_tree){leaves, size - leaves};
}

/* Takes `leaves` too, for the end. */
static inline int tree_first_rank(struct reduce_tree tree, int leaf) {
    return leaf + (leaf < tree.pairs ? leaf : tree.pairs);
}

static inline int tree_leaf_of(struct reduce_tree tree, int rank) {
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

/* A tree is evaluated from right to left on a stack, so that sums collect in the right operand, where a
 * user's function leaves them. Each operand is pushed, and then the top two are combined `merges` times. */
struct reduce_operand {
    int index, merges;
};

/* A rank completes the subtrees that begin with it. */
static inline struct reduce_operand tree_operand(struct reduce_tree tree, int rank) {
    int leaf = tree_leaf_of(tree, rank);
    int merges = (leaf < tree.pairs) + __builtin_ctz((unsigned)(leaf | tree.leaves));
    return (struct reduce_operand){rank, rank == tree_first_rank(tree, leaf) ? merges : 0};
}

enum { REDUCER_DEPTH = 33 };

/* Combining, on one rank, contributions that are all at hand. */
struct reducer {
    int size, own_index;                   /* the second may be -1 */
    const struct reduce_operand *operands; /* `size` of them; NULL for the whole tree over `size` ranks */
    int64_t capacity;                      /* in elements: the most that one call combines */
    char **buffers; /* NULL, or by index: an address to add to that of its contribution */
    int spare_count;
    void *spares[REDUCER_DEPTH]; /* one for each place on the stack */
};

static inline void reducer_init(struct reducer *reducer, int size, int own_index, int64_t capacity) {
    reducer->size = size;
    reducer->own_index = own_index;
    reducer->operands = NULL;
    reducer->buffers = NULL;
    reducer->capacity = capacity;
    reducer->spare_count = 0;
}

/* The contributions lie packed, `stride` bytes apart, except that with `own_index`, which is vector.in. None
 * is written, unless it is also the output. */
void reducer_run(struct schedule *schedule, struct reducer *reducer, const void *packed, int64_t stride,
                 struct vector vector);

/* The same, but vector.out gets packed elements. */
void reducer_run_packed(struct schedule *schedule, struct reducer *reducer, const void *packed,
                        int64_t stride, struct vector vector);
