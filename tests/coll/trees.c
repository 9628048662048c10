/* The trees of a node's ranks, without processes: they reach every rank from any root, follow the machine,
 * and combine in the one fixed order. */
#include "check.h"

#include "coll/node/node.h"

enum { CORES_PER_L3 = 8 };

static int size;
static struct cpu_place places[NODE_MOST_RANKS];
static struct node_tree *trees[NODE_MOST_RANKS];

/* Four L3 caches to a NUMA node, and two of those to a package. With no cores to an L3, nothing is known. */
static void build(int ranks, int cores_per_l3, int stride) {
    for (int rank = 0; rank < size; rank++)
        free(trees[rank]);
    size = ranks;
    for (int rank = 0; rank < size; rank++) {
        int l3 = cores_per_l3 ? rank * stride % size / cores_per_l3 : -1;
        places[rank] =
            l3 < 0 ? (struct cpu_place){-1, -1, -1} : (struct cpu_place){l3 / 8, l3 / 4, 1000 - l3};
    }
    for (int rank = 0; rank < size; rank++)
        trees[rank] = node_tree_new(places, size, rank);
}

struct tree_shape {
    int ranks, edges_between_l3s, depth, most_children;
};

static bool is_listed(const int *ranks, int count, int wanted) {
    return count > 0 && (ranks[0] == wanted || is_listed(ranks + 1, count - 1, wanted));
}

static void walk_down(struct tree_shape *shape, int rank, int parent, int root, int depth) {
    struct tree_links links = tree_links(trees[rank], rank, root);
    CHECK_EQUAL(links.parent, parent);
    shape->ranks++;
    shape->depth = (int)max64(shape->depth, depth);
    shape->most_children = (int)max64(shape->most_children, links.children.count);
    for (int i = 0; i < links.children.count; i++) {
        shape->edges_between_l3s += places[links.children.ranks[i]].l3 != places[rank].l3;
        walk_down(shape, links.children.ranks[i], rank, root, depth + 1);
    }
    /* Rank 0 is the root of every way up, on which an error has to reach the parent. */
    CHECK(root != 0 || parent < 0 || is_listed(trees[rank]->children, trees[rank]->child_count, parent));
}

static struct tree_shape shape_from(int root) {
    struct tree_shape shape = {0};
    walk_down(&shape, root, -1, root, 0);
    CHECK_EQUAL(shape.ranks, size);
    return shape;
}

/* Neither commutative nor associative. */
static uint64_t combined(uint64_t left, uint64_t right) {
    uint64_t hash = hash_onto(left * 3, right);
    return hash ^ hash >> 31;
}

static uint64_t in_fixed_order(int leaf, int width) {
    struct reduce_tree tree = tree_over(size);
    uint64_t first = (uint64_t)tree_first_rank(tree, leaf);
    if (width > 1)
        return combined(in_fixed_order(leaf, width / 2), in_fixed_order(leaf + width / 2, width / 2));
    return leaf < tree.pairs ? combined(first, first + 1) : first;
}

static uint64_t reduced_by(int rank, struct tree_shape *shape) {
    const struct node_tree *tree = trees[rank];
    uint64_t stack[TREE_MOST_OPERANDS] = {(uint64_t)rank};
    shape->most_children = (int)max64(shape->most_children, tree->operand_count - 1);
    for (int i = 0, depth = 0; i < tree->operand_count; i++) {
        int other = tree->operands[i].index;
        CHECK_EQUAL(other == rank, i == tree->operand_count - 1);
        CHECK(other == rank || trees[other]->reduce_parent == rank);
        shape->edges_between_l3s += places[other].l3 != places[rank].l3;
        stack[depth++] = other == rank ? (uint64_t)rank : reduced_by(other, shape);
        for (int merges = tree->operands[i].merges; merges > 0; merges--, depth--)
            stack[depth - 2] = combined(stack[depth - 1], stack[depth - 2]);
    }
    return stack[0];
}

static struct tree_shape reduction_shape(void) {
    struct tree_shape shape = {0};
    CHECK_EQUAL(reduced_by(0, &shape), in_fixed_order(0, tree_over(size).leaves));
    return shape;
}

static void any_size_and_placement(void) {
    static const int large[] = {96, 127, 129, 192, 513, NODE_MOST_RANKS};
    struct random random = {1};
    for (int i = 3; i < 70 + (int)count_of(large); i++) {
        int ranks = i < 70 ? i : large[i - 70];
        for (int kind = 0; kind < (ranks < 500 ? 3 : 1); kind++) {
            build(ranks, kind == 1 ? 0 : 1 + random_below(&random, 20),
                  kind == 2 ? 1 + random_below(&random, ranks) : 1);
            CHECK(shape_from(0).most_children <= 32);
            CHECK(shape_from(random_below(&random, size)).depth <= 6);
            CHECK(reduction_shape().most_children < TREE_MOST_OPERANDS);
        }
    }
}

static void one_edge_enters_each_l3(void) {
    for (int stride = 1; stride <= 37; stride += 36) {
        build(128, CORES_PER_L3, stride);
        for (int root = 0; root < size; root++) {
            struct tree_shape shape = shape_from(root);
            CHECK_EQUAL(shape.edges_between_l3s, 128 / CORES_PER_L3 - 1);
            CHECK_EQUAL(shape.most_children, 7 + 3 + 1 + 1);
            CHECK_EQUAL(shape.depth, 4);
        }
    }
    build(128, CORES_PER_L3, 1);
    CHECK_EQUAL(reduction_shape().edges_between_l3s, 128 / CORES_PER_L3 - 1);
    CHECK_EQUAL(trees[0]->group_leaves, CORES_PER_L3);
}

/* The fixed order cannot follow such caches exactly. */
static void caches_of_six_cores(void) {
    build(96, 6, 1);
    CHECK_EQUAL(shape_from(0).edges_between_l3s, 15);
    CHECK(reduction_shape().edges_between_l3s <= 2 * 15);
}

static void unknown_places_go_by_rank_order(void) {
    build(64, 0, 1);
    CHECK_EQUAL(shape_from(0).depth, 2);
    CHECK_EQUAL(tree_links(trees[21], 21, 0).parent, 16);
    CHECK_EQUAL(trees[21]->reduce_parent, 16);
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {CASE(any_size_and_placement), CASE(one_edge_enters_each_l3),
                                             CASE(caches_of_six_cores),
                                             CASE(unknown_places_go_by_rank_order)};
    RUN_CASES(cases, argc, argv);
    build(0, 0, 1);
    return 0;
}
