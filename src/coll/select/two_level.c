/* Algorithms across nodes: within each node, then among one leader from each. Each level picks its own
 * algorithm, so a blocking call uses the node's kernels. */
#include "coll/algorithms/reduce_tree.h"
#include "coll/select/select.h"

void barrier_two_level(struct schedule *schedule, struct team *team) {
    struct levels levels = team_levels(team, 0);
    struct cursor token = schedule_bytes(schedule, 1);
    arrive_run(schedule, levels.local);
    if (levels.leading) {
        barrier_run(schedule, &levels.leaders);
        schedule_copy(schedule, token, cursor_of_bytes("", 1));
    }
    bcast_run(schedule, levels.local, token, 0);
}

void bcast_two_level(struct schedule *schedule, struct team *team, struct cursor data, int root) {
    struct levels levels = team_levels(team, root);
    if (levels.leading)
        bcast_run(schedule, &levels.leaders, data, levels.root_node);
    bcast_run(schedule, levels.local, data, levels.local_head);
}

/* Reduces within the node. On its leader, `in` of what it returns holds the node's sum. */
static struct vector reduce_node(struct schedule *schedule, const struct levels *levels, struct vector vector,
                                 bool may_use_out) {
    if (levels->local->size == 1)
        return vector;
    void *sum = may_use_out || !levels->leading ? vector.out : schedule_elements(schedule, vector.count);
    reduce_run(schedule, levels->local, (struct vector){vector.in, sum, vector.count}, levels->local_head);
    return (struct vector){sum, vector.out, vector.count};
}

void reduce_two_level(struct schedule *schedule, struct team *team, struct vector vector, int root) {
    struct levels levels = team_levels(team, root);
    vector = reduce_node(schedule, &levels, vector, team->rank == root);
    if (levels.leading)
        reduce_run(schedule, &levels.leaders, vector, levels.root_node);
}

void allreduce_two_level(struct schedule *schedule, struct team *team, struct vector vector) {
    struct levels levels = team_levels(team, 0);
    vector = reduce_node(schedule, &levels, vector, true);
    if (levels.leading)
        allreduce_run(schedule, &levels.leaders, vector);
    bcast_run(schedule, levels.local, elements_of(schedule, vector.out, 0, vector.count), 0);
}

/* A rank's result is the sum of the nodes before its own, then the scan within its node. */
void scan_two_level(struct schedule *schedule, struct team *team, struct vector vector, bool exclusive) {
    struct levels levels = team_levels(team, 0);
    void *before = schedule_elements(schedule, vector.count);
    const void *node_sum = reduce_node(schedule, &levels, vector, false).in;
    if (levels.leading)
        scan_doubling(schedule, &levels.leaders, (struct vector){node_sum, before, vector.count}, true);
    scan_doubling(schedule, levels.local, vector, exclusive);
    if (levels.leaders.rank == 0)
        return;
    bcast_run(schedule, levels.local, elements_of(schedule, before, 0, vector.count), 0);
    if (exclusive && levels.leading)
        copy_elements(schedule, vector.out, before, vector.count);
    else
        schedule_reduce(schedule, before, vector.out, vector.out, vector.count);
}

/* The blocks of a team, taken node by node. Neither run has memory behind it yet. */
struct grouped {
    struct blocks nodes; /* one block for each node */
    struct blocks local; /* one for each rank of this node */
};

static struct grouped group_by_node(struct schedule *schedule, const struct team *team,
                                    const struct blocks *all) {
    const struct placement *placement = team->placement;
    int node_count = placement->leaders.size, local_size = placement->local.size;
    int64_t *nodes = schedule_numbers(schedule, node_count + 1), *local = NULL;
    nodes[0] = 0;
    for (int node = 0; node < node_count; node++) {
        nodes[node + 1] = blocks_are_even(all) ? placement->starts[node + 1] * all->each : nodes[node];
        for (int at = placement->starts[node]; !blocks_are_even(all) && at < placement->starts[node + 1];
             at++)
            nodes[node + 1] += blocks_bytes_at(all, placement->order[at]);
    }
    if (!blocks_are_even(all)) {
        local = schedule_numbers(schedule, local_size + 1);
        local[0] = 0;
        for (int rank = 0; rank < local_size; rank++)
            local[rank + 1] = local[rank] + blocks_bytes_at(all, placement->local.members[rank]);
    }
    struct grouped grouped = {.nodes = {cursor_of_bytes(NULL, nodes[node_count]), .offsets = nodes}};
    grouped.local =
        (struct blocks){blocks_at(&grouped.nodes, placement->leaders.rank), all->each, local, NULL};
    return grouped;
}

/* Puts memory behind the runs: that of `all` if its order is right, which it returns, else scratch. */
static bool give_memory(struct schedule *schedule, const struct team *team, struct grouped *grouped,
                        const struct blocks *all) {
    bool borrowed = team->flags & TEAM_CONSECUTIVE && !all->spread;
    grouped->nodes.whole = borrowed ? all->whole : schedule_bytes(schedule, grouped->nodes.whole.bytes);
    grouped->local.whole = blocks_at(&grouped->nodes, team->placement->leaders.rank);
    return borrowed;
}

void rooted_two_level(struct schedule *schedule, struct team *team, const struct rooted *args) {
    struct levels levels = team_levels(team, args->root);
    struct grouped grouped = group_by_node(schedule, team, &args->all);
    bool call = args->at_root == STEP_RECEIVE, reorders = false;
    if (team->rank == args->root)
        reorders = !give_memory(schedule, team, &grouped, &args->all);
    else if (levels.leading)
        grouped.local.whole = schedule_bytes(schedule, cursor_left(&grouped.local.whole));

    struct rooted within = {args->at_root, levels.local_head, args->mine, grouped.local};
    struct rooted across = {args->at_root, levels.root_node, grouped.local.whole, grouped.nodes};
    if (reorders && !call) {
        blocks_reorder(schedule, &args->all, team->placement->order, team->size, grouped.nodes.whole, false);
        /* In place, the root's block is in the send buffer, which must not be written. */
        struct cursor own = blocks_at(&args->all, team->rank);
        if (cursors_coincide(&own, &args->mine))
            within.mine = blocks_at(&grouped.local, levels.local_head);
    }
    if (call)
        rooted_run(schedule, levels.local, &within);
    if (levels.leading)
        rooted_run(schedule, &levels.leaders, &across);
    if (!call)
        rooted_run(schedule, levels.local, &within);
    if (reorders && call)
        blocks_reorder(schedule, &args->all, team->placement->order, team->size, grouped.nodes.whole, true);
}

void allgather_two_level(struct schedule *schedule, struct team *team, struct cursor mine,
                         const struct blocks *all) {
    struct levels levels = team_levels(team, 0);
    struct blocks run = team->flags & TEAM_CONSECUTIVE ? blocks_as_run(schedule, all, team->size) : *all;
    struct grouped grouped = group_by_node(schedule, team, &run);
    bool borrowed = give_memory(schedule, team, &grouped, &run);
    rooted_run(schedule, levels.local, &(struct rooted){STEP_RECEIVE, 0, mine, grouped.local});
    if (levels.leading)
        allgather_run(schedule, &levels.leaders, grouped.local.whole, &grouped.nodes);
    bcast_run(schedule, levels.local, grouped.nodes.whole, 0);
    if (borrowed)
        blocks_from_run(schedule, all, &run, team->size);
    else
        blocks_reorder(schedule, all, team->placement->order, team->size, grouped.nodes.whole, true);
}

void reduce_scatter_two_level(struct schedule *schedule, struct team *team, struct vector vector,
                              const struct blocks *shares) {
    struct levels levels = team_levels(team, 0);
    struct grouped grouped = group_by_node(schedule, team, shares);
    int64_t size = schedule->type->size, node_count = cursor_left(&grouped.local.whole) / size;
    struct cursor mine = elements_of(schedule, vector.out, 0, blocks_bytes_at(shares, team->rank) / size);
    vector = reduce_node(schedule, &levels, vector, false);
    if (levels.leading && !(team->flags & TEAM_CONSECUTIVE)) {
        struct blocks sums = *shares;
        sums.whole = elements_of(schedule, vector.in, 0, vector.count);
        vector.in = schedule_elements(schedule, vector.count);
        blocks_reorder(schedule, &sums, team->placement->order, team->size,
                       elements_of(schedule, vector.in, 0, vector.count), false);
    }
    if (levels.leading) {
        vector.out = schedule_elements(schedule, node_count);
        grouped.nodes.whole = elements_of(schedule, vector.in, 0, vector.count);
        grouped.local.whole = elements_of(schedule, vector.out, 0, node_count);
        reduce_scatter_run(schedule, &levels.leaders, vector, &grouped.nodes);
    }
    rooted_run(schedule, levels.local, &(struct rooted){STEP_SEND, 0, mine, grouped.local});
}

/* `rows` holds what each rank of this node sends, node by node. Each node gets its part of every row. */
static void exchange_rows(struct schedule *schedule, struct team *leaders, const struct blocks *rows,
                          int row_count, const struct blocks *columns, struct cursor arrived) {
    int64_t *offsets = schedule_numbers(schedule, leaders->size + 1);
    for (int node = 0; node <= leaders->size; node++)
        offsets[node] = row_count * blocks_offset(columns, node);
    struct blocks out = {schedule_bytes(schedule, arrived.bytes), .offsets = offsets};
    struct blocks in = {arrived, .offsets = offsets};
    for (int node = 0; node < leaders->size; node++) {
        int64_t first = blocks_offset(columns, node), end = blocks_offset(columns, node + 1);
        struct blocks parts = blocks_even(blocks_at(&out, node), end - first);
        for (int row = 0; row < row_count; row++)
            schedule_copy(schedule, blocks_at(&parts, row), slice_of(blocks_at(rows, row), first, end));
    }
    alltoall_windowed(schedule, leaders, &out, &in);
}

/* One message between each two nodes. What arrives has a row for each rank of the team, node by node, and in
 * it a block for each rank of this node; every rank picks out its own column. */
void alltoall_two_level(struct schedule *schedule, struct team *team, const struct blocks *send,
                        const struct blocks *receive) {
    struct levels levels = team_levels(team, 0);
    struct grouped grouped = group_by_node(schedule, team, send);
    int width = levels.local->size;
    if (!give_memory(schedule, team, &grouped, send))
        blocks_reorder(schedule, send, team->placement->order, team->size, grouped.nodes.whole, false);
    struct cursor table = schedule_bytes(schedule, width * (team->size * send->each));
    struct blocks rows = blocks_even(table, team->size * send->each);
    rooted_run(schedule, levels.local, &(struct rooted){STEP_RECEIVE, 0, grouped.nodes.whole, rows});
    if (levels.leading)
        exchange_rows(schedule, &levels.leaders, &rows, width, &grouped.nodes, table);
    bcast_run(schedule, levels.local, table, 0);
    for (int position = 0; position < team->size; position++) {
        int64_t at = ((int64_t)position * width + levels.local->rank) * send->each;
        schedule_copy(schedule, blocks_at(receive, team->placement->order[position]),
                      slice_of(table, at, at + send->each));
    }
}
