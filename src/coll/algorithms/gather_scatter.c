/* Gather and scatter, as schedules. */
#include "coll/algorithms/algorithms.h"

void copy_root_block(struct schedule *schedule, const struct rooted *args, struct cursor among_all,
                     struct cursor one) {
    if (args->at_root == STEP_RECEIVE)
        schedule_copy(schedule, among_all, one);
    else
        schedule_copy(schedule, one, among_all);
}

void rooted_linear(struct schedule *schedule, struct team *team, const struct rooted *args) {
    if (team->rank != args->root) {
        schedule_move(schedule, step_opposite(args->at_root), team, args->root, args->mine);
        schedule_wait(schedule);
        return;
    }
    for (int rank = 0; rank < team->size; rank++) {
        if (rank > 0 && rank % TRANSFER_WINDOW == 0)
            schedule_wait(schedule);
        if (rank != team->rank)
            schedule_move(schedule, args->at_root, team, rank, blocks_at(&args->all, rank));
    }
    if (!team->remote)
        copy_root_block(schedule, args, blocks_at(&args->all, team->rank), args->mine);
    schedule_wait(schedule);
}

/* The tree halves a range of ranks again and again. The half without the range's head gets its first rank as
 * its own head, so a subtree's blocks are always one range, whatever the root. */
struct subtree {
    int first, end, head;
};

/* Cuts off the half without the head, and returns it. */
static struct subtree split_off(struct subtree *tree) {
    int middle = tree->first + (tree->end - tree->first + 1) / 2;
    struct subtree other = {tree->first, middle, tree->first};
    if (tree->head < middle) {
        other = (struct subtree){middle, tree->end, middle};
        tree->end = middle;
    } else {
        tree->first = middle;
    }
    return other;
}

void rooted_binomial(struct schedule *schedule, struct team *team, const struct rooted *args) {
    struct subtree tree = {0, team->size, args->root};
    int parent = -1;
    while (tree.head != team->rank) {
        struct subtree other = split_off(&tree);
        if (other.first <= team->rank && team->rank < other.end) {
            parent = tree.head;
            tree = other;
        }
    }

    const struct blocks *all = &args->all;
    int64_t start = blocks_offset(all, tree.first);
    struct cursor held = parent < 0 ? all->whole
                         : tree.end - tree.first == 1
                             ? args->mine
                             : schedule_bytes(schedule, blocks_offset(all, tree.end) - start);
    if (parent >= 0 && args->at_root == STEP_SEND) {
        schedule_receive(schedule, team, parent, held);
        schedule_wait(schedule);
    }
    while (tree.end - tree.first > 1) {
        struct subtree child = split_off(&tree);
        schedule_move(
            schedule, args->at_root, team, child.head,
            slice_of(held, blocks_offset(all, child.first) - start, blocks_offset(all, child.end) - start));
    }
    copy_root_block(
        schedule, args,
        slice_of(held, blocks_offset(all, tree.first) - start, blocks_offset(all, tree.end) - start),
        args->mine);
    schedule_wait(schedule);
    if (parent >= 0 && args->at_root == STEP_RECEIVE) {
        schedule_send(schedule, team, parent, held);
        schedule_wait(schedule);
    }
}
