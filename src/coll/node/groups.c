/* Large reductions on a large team, in two stages, so that most of the data stays within an L3 cache.
 *
 * A *group* is a subtree of reduce_tree.h that fits an L3 cache, and the first rank of each leaf is a worker.
 * A piece of the vector has a *slice* for each worker of a group, and a slice has a *share* for each group. A
 * worker first reduces its slice over its group, and then its share of that slice over all groups.
 *
 * The stages overlap: a slot holds its rank's contribution to one piece, its slice of the piece before, and
 * its share of the one before that. */
#include "coll/node/node.h"

struct group_plan {
    struct schedule *schedule;
    struct vector vector;
    struct reduce_tree shape;
    int width, group_count;               /* the leaves of a group, and the groups */
    int64_t share, slice, piece;          /* in elements */
    int64_t piece_at, slice_at, share_at; /* in a slot, in bytes */
};

/* Shares are whole cache lines where the size of an element allows. A piece fills at most half of a slot. */
static struct group_plan plan_for(struct schedule *schedule, const struct node *node, struct vector vector) {
    struct group_plan plan = {schedule, vector, tree_over(node->size), .width = node->tree->group_leaves};
    int64_t size = schedule->type->size, leaves = plan.shape.leaves;
    plan.group_count = plan.shape.leaves / plan.width;
    plan.share = min64(round_up((vector.count + leaves - 1) / leaves * size, CACHE_LINE),
                       node->capacity / (2 * leaves) & -(int64_t)CACHE_LINE) /
                 size;
    plan.slice = plan.share * plan.group_count;
    plan.piece = plan.share * leaves;
    plan.piece_at = CACHE_LINE;
    plan.slice_at = plan.piece_at + round_up(plan.piece * size, CACHE_LINE);
    plan.share_at = plan.slice_at + round_up(plan.slice * size, CACHE_LINE);
    return plan;
}

/* Of `count` elements from `first`, how many the vector has. */
static int64_t count_within(const struct group_plan *plan, int64_t first, int64_t count) {
    return first < 0 ? 0 : max64(0, min64(count, plan->vector.count - first));
}

static int worker_of(const struct group_plan *plan, int group, int slice) {
    return tree_first_rank(plan->shape, group * plan->width + slice);
}

static void write_piece(const struct group_plan *plan, struct node *node, int64_t start, int own_slice) {
    char *to = (char *)node_slot_of(node, node->rank) + plan->piece_at;
    for (int slice = 0; slice < plan->width; slice++) {
        int64_t first = slice * plan->slice, count = count_within(plan, start + first, plan->slice);
        if (slice != own_slice && count > 0)
            node_pack(node, elements_of(plan->schedule, plan->vector.in, start + first, count),
                      to + first * plan->schedule->type->size);
    }
}

static void read_shares(const struct group_plan *plan, const struct node *node, int64_t start) {
    for (int slice = 0; slice < plan->width; slice++)
        for (int group = 0; group < plan->group_count; group++) {
            int64_t first = start + slice * plan->slice + group * plan->share;
            int64_t count = count_within(plan, first, plan->share);
            if (count > 0)
                node_unpack(elements_of(plan->schedule, plan->vector.out, first, count),
                            (const char *)node_slot_of(node, worker_of(plan, group, slice)) + plan->share_at);
        }
}

/* Its operands are the workers that have this slice, one of each group. */
static void init_across_groups(const struct group_plan *plan, struct reducer *reducer, int slice) {
    struct reduce_operand *operands =
        schedule_state(plan->schedule, plan->group_count * (int64_t)sizeof *operands);
    for (int i = 0; i < plan->group_count; i++) {
        operands[i] = tree_operand(tree_over(plan->group_count), plan->group_count - 1 - i);
        operands[i].index = worker_of(plan, operands[i].index, slice);
    }
    reducer_init(reducer, plan->group_count, -1, plan->share);
    reducer->operands = operands;
}

void reduce_in_groups(struct schedule *schedule, struct node *node, struct vector vector, bool receives) {
    struct group_plan plan = plan_for(schedule, node, vector);
    int leaf = tree_leaf_of(plan.shape, node->rank), group = leaf / plan.width, slice = leaf % plan.width;
    int first_rank = worker_of(&plan, group, 0);
    bool works = node->rank == worker_of(&plan, group, slice);
    int64_t size = schedule->type->size;
    struct reducer within, across;
    reducer_init(&within, worker_of(&plan, group + 1, 0) - first_rank, node->rank - first_rank, plan.slice);
    init_across_groups(&plan, &across, slice);

    for (int64_t start = 0; start < vector.count + 2 * plan.piece; start += plan.piece) {
        const char *earlier = node->slots; /* the last round's */
        char *own = (char *)node_begin_writing(schedule, node);
        if (!own)
            return;
        write_piece(&plan, node, start, works ? slice : -1);
        int64_t first = start - plan.piece + slice * plan.slice,
                count = count_within(&plan, first, plan.slice);
        if (works && count > 0)
            reducer_run_packed(
                schedule, &within,
                earlier + first_rank * node->stride + plan.piece_at + slice * plan.slice * size, node->stride,
                (struct vector){element_at(schedule, vector.in, first), own + plan.slice_at, count});
        count = count_within(&plan, first - plan.piece + group * plan.share, plan.share);
        if (works && count > 0)
            reducer_run_packed(schedule, &across, earlier + plan.slice_at + group * plan.share * size,
                               node->stride, (struct vector){NULL, own + plan.share_at, count});
        if (schedule->is_abandoned || !node_sync(schedule, node))
            return;
        node_all_published(node);
        if (receives)
            read_shares(&plan, node, start - 2 * plan.piece);
    }
    node_end_round(node);
}
