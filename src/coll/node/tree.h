/* The trees along which a large team gathers and releases, so that few cache lines cross between L3 caches,
 * NUMA nodes and packages. Ranks whose places are unknown are grouped in rank order. A rank keeps only its
 * own part of each tree.
 *
 * The *topology tree* groups ranks by place, whatever their order, and serves any root. The *reduction tree*
 * has to combine in the order of reduce_tree.h. So it is that binary tree, cut where a subtree spans more of
 * the machine than its halves; the first rank of each part combines that part. Its root is rank 0. */
#pragma once

#include "base/cpu/topology.h"
#include "coll/algorithms/reduce_tree.h"

enum { TREE_RADIX = 8, TREE_MOST_LEVELS = 8, TREE_MOST_OPERANDS = 32 };

struct rank_list {
    const int *ranks;
    int count;
};

struct node_tree {
    /* The topology tree. At each level this rank is in one group, which is a range of `order`. */
    int level_count;
    struct tree_level {
        int first, end;
        int children_below; /* how many of `children` belong to lower levels */
    } levels[TREE_MOST_LEVELS];
    int children[TREE_MOST_LEVELS * TREE_RADIX]; /* level by level, the first rank of each other subgroup */
    int child_count;
    int *order, *position; /* the ranks by place, from rank 0; and by rank the index in that order */
    bool is_in_rank_order;

    /* The reduction tree. The operands are this rank and its children; a leaf has none. */
    int reduce_parent, operand_count;
    struct reduce_operand operands[TREE_MOST_OPERANDS];
    int group_leaves; /* the width of the subtrees that fit an L3 cache, from 2 to half of the leaves */
};

/* For at least three ranks. It goes to free(). */
struct node_tree *node_tree_new(const struct cpu_place *places, int size, int rank);

struct tree_links {
    int parent; /* -1 on the root */
    struct rank_list children;
};

/* In the topology tree. A group's first rank heads it, unless it has the root. */
static inline struct tree_links tree_links(const struct node_tree *tree, int rank, int root) {
    int root_at = tree->position[root];
    for (const struct tree_level *level = tree->levels; level < tree->levels + tree->level_count; level++) {
        int head = level->first <= root_at && root_at < level->end ? root : tree->order[level->first];
        if (head != rank)
            return (struct tree_links){head, {tree->children, level->children_below}};
    }
    return (struct tree_links){-1, {tree->children, tree->child_count}};
}
