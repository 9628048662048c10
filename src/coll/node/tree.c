#include "coll/node/tree.h"

#include "base/memory.h"

#include <stdlib.h>

enum distance { SAME_L3, SAME_NUMA_NODE, SAME_PACKAGE, SAME_MACHINE };

static enum distance distance_between(struct cpu_place a, struct cpu_place b) {
    return a.package != b.package       ? SAME_MACHINE
           : a.numa_node != b.numa_node ? SAME_PACKAGE
           : a.l3 != b.l3               ? SAME_NUMA_NODE
                                        : SAME_L3;
}

static int compare_with_first(int a, int b, int first) {
    return a == first ? -1 : b == first ? 1 : a - b;
}

/* Rank 0 comes first, so it heads every group that has it. */
static int compare_by_place(const void *left, const void *right, void *argument) {
    const struct cpu_place *places = argument;
    int i = *(const int *)left, j = *(const int *)right;
    struct cpu_place a = places[i], b = places[j];
    const int differences[] = {[SAME_L3] = i - j,
                               compare_with_first(a.l3, b.l3, places->l3),
                               compare_with_first(a.numa_node, b.numa_node, places->numa_node),
                               compare_with_first(a.package, b.package, places->package)};
    return differences[distance_between(a, b)];
}

/* Divides a range of `order` at its widest gaps, into at most TREE_RADIX subgroups. Returns their number, and
 * `starts` gets one more for the end. */
static int divide(const struct node_tree *tree, const struct cpu_place *places, int first, int end,
                  int *starts) {
    const int *order = tree->order;
    enum distance widest = distance_between(places[order[first]], places[order[end - 1]]);
    int gaps = 0, parts_in_each = 1, count = 0;
    for (int at = first + 1; at < end; at++)
        gaps += distance_between(places[order[at - 1]], places[order[at]]) == widest;
    while (gaps >= parts_in_each * TREE_RADIX)
        parts_in_each *= TREE_RADIX;
    for (int at = first, part = 0; at < end; at++)
        if ((at == first || distance_between(places[order[at - 1]], places[order[at]]) == widest) &&
            part++ % parts_in_each == 0)
            starts[count++] = at;
    starts[count] = end;
    return count;
}

/* Adds the levels up to that of this range, which has the rank. */
static void add_levels(struct node_tree *tree, const struct cpu_place *places, int rank, int first, int end) {
    if (end - first == 1)
        return;
    int starts[TREE_RADIX + 1], count = divide(tree, places, first, end, starts), own = 0;
    while (own + 1 < count && starts[own + 1] <= tree->position[rank])
        own++;
    add_levels(tree, places, rank, starts[own], starts[own + 1]);
    tree->levels[tree->level_count++] = (struct tree_level){first, end, tree->child_count};
    for (int i = 0; i < count; i++)
        if (i != own)
            tree->children[tree->child_count++] = tree->order[starts[i]];
}

static enum distance span_of(const struct cpu_place *places, int first, int end) {
    enum distance span = SAME_L3;
    for (int rank = first + 1; rank < end; rank++)
        span = (enum distance)max64(span, distance_between(places[first], places[rank]));
    return span;
}

struct tree_cutter {
    struct node_tree *tree;
    const struct cpu_place *places;
    struct reduce_tree shape;
    int rank;
};

/* A part of the reduction tree: its head, the span of its ranks, and into how many operands it is cut so far.
 */
struct tree_part {
    int head, operands;
    enum distance span;
};

static void add_operand(const struct tree_cutter *cutter, int head, int rank) {
    struct node_tree *tree = cutter->tree;
    if (head == cutter->rank)
        tree->operands[tree->operand_count++] = (struct reduce_operand){rank, 0};
    else if (rank == cutter->rank)
        tree->reduce_parent = head;
}

/* The subtree of these ranks either belongs to the part above it, or starts a part of its own. */
static void cut(const struct tree_cutter *cutter, int first, int end, struct tree_part part) {
    if (end - first == 1) {
        add_operand(cutter, part.head, first);
        return;
    }
    enum distance span = span_of(cutter->places, first, end);
    if (span != part.span || part.operands == TREE_RADIX) {
        if (first != part.head)
            add_operand(cutter, part.head, first);
        part = (struct tree_part){first, 1, span};
    }
    int middle_leaf = (tree_leaf_of(cutter->shape, first) + tree_leaf_of(cutter->shape, end - 1) + 1) / 2;
    int middle = end - first == 2 ? first + 1 : tree_first_rank(cutter->shape, middle_leaf);
    part.operands *= 2;
    cut(cutter, middle, end, part);
    cut(cutter, first, middle, part);
    if (part.head == cutter->rank)
        cutter->tree->operands[cutter->tree->operand_count - 1].merges++;
}

static int group_leaves_of(const struct cpu_place *places, struct reduce_tree shape) {
    int width = 2, most = (int)min64(shape.leaves / 2, places[0].l3 < 0 ? TREE_RADIX : shape.leaves);
    while (2 * width <= most && span_of(places, 0, tree_first_rank(shape, 2 * width)) == SAME_L3)
        width *= 2;
    return width;
}

struct node_tree *node_tree_new(const struct cpu_place *places, int size, int rank) {
    struct node_tree *tree = memory_zeroed(1, sizeof *tree + 2 * (size_t)size * sizeof(int));
    tree->order = (int *)(tree + 1);
    tree->position = tree->order + size;
    for (int i = 0; i < size; i++)
        tree->order[i] = i;
    qsort_r(tree->order, (size_t)size, sizeof(int), compare_by_place, (void *)places);
    tree->is_in_rank_order = true;
    for (int at = 0; at < size; at++) {
        tree->position[tree->order[at]] = at;
        tree->is_in_rank_order &= tree->order[at] == at;
    }
    add_levels(tree, places, rank, 0, size);
    tree->reduce_parent = -1;
    cut(&(struct tree_cutter){tree, places, tree_over(size), rank}, 0, size,
        (struct tree_part){0, TREE_RADIX, SAME_L3});
    tree->group_leaves = group_leaves_of(places, tree_over(size));
    return tree;
}
