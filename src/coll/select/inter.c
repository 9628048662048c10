#include "coll/select/inter.h"

#include "coll/algorithms/aggregate.h"
#include "coll/algorithms/reduce_tree.h"

/* Up to this size, blocks cross between the groups together. */
enum { AGGREGATED_BLOCK_BYTES = 16 * 1024 };

static const struct cursor nothing;

static bool is_leader(const struct schedule *schedule) {
    return schedule->comm->rank == 0;
}

static void cross(struct schedule *schedule, int rank, struct cursor send, struct cursor receive) {
    struct team remote = team_remote(schedule->comm);
    schedule_send(schedule, &remote, rank, send);
    schedule_receive(schedule, &remote, rank, receive);
    schedule_wait(schedule);
}

static void cross_one_way(struct schedule *schedule, enum step_kind kind, int rank, struct cursor data) {
    cross(schedule, rank, kind == STEP_SEND ? data : nothing, kind == STEP_SEND ? nothing : data);
}

/* The leaders swap, and each tells its group. */
static void swap_and_spread(struct schedule *schedule, struct cursor send, struct cursor receive) {
    if (is_leader(schedule))
        cross(schedule, 0, send, receive);
    bcast_run(schedule, team_of(schedule->comm), receive, 0);
}

void inter_barrier(struct schedule *schedule) {
    barrier_run(schedule, team_of(schedule->comm));
    swap_and_spread(schedule, cursor_of_bytes("", 1), schedule_bytes(schedule, 1));
}

void inter_bcast(struct schedule *schedule, struct cursor data, int root) {
    if (root == MPI_ROOT) {
        cross_one_way(schedule, STEP_SEND, 0, data);
    } else if (root != MPI_PROC_NULL) {
        if (is_leader(schedule))
            cross_one_way(schedule, STEP_RECEIVE, root, data);
        bcast_run(schedule, team_of(schedule->comm), data, 0);
    }
}

/* A run of one block like `mine` for each rank of the local group, with memory on the leader. */
static struct blocks blocks_on_leader(struct schedule *schedule, struct cursor mine) {
    int64_t bytes = schedule->comm->size * cursor_left(&mine);
    return blocks_even(is_leader(schedule) ? schedule_bytes(schedule, bytes) : cursor_of_bytes(NULL, bytes),
                       cursor_left(&mine));
}

static void pass_through_leader(struct schedule *schedule, const struct rooted *args) {
    struct rooted local = {args->at_root, 0, args->mine, blocks_on_leader(schedule, args->mine)};
    if (args->at_root == STEP_RECEIVE)
        rooted_run(schedule, team_of(schedule->comm), &local);
    if (is_leader(schedule))
        cross_one_way(schedule, step_opposite(args->at_root), args->root, local.all.whole);
    if (args->at_root == STEP_SEND)
        rooted_run(schedule, team_of(schedule->comm), &local);
}

static void aggregate_through_leader(struct schedule *schedule, const struct rooted *args) {
    struct team *local = team_of(schedule->comm), remote = team_remote(schedule->comm);
    bool is_root = args->root == MPI_ROOT, call = args->at_root == STEP_RECEIVE;
    struct aggregate *aggregate = aggregate_for_root(schedule, &remote, schedule->comm->rank, is_root, args);
    if (!is_root && call)
        aggregate_route(schedule, aggregate, local, ROUTE_TO_ROOT, 0, true);
    if (is_root || is_leader(schedule))
        aggregate_route(schedule, aggregate, &remote, is_root == call ? ROUTE_FROM_ROOT : ROUTE_TO_ROOT,
                        is_root ? 0 : args->root, false);
    if (!is_root && !call)
        aggregate_route(schedule, aggregate, local, ROUTE_FROM_ROOT, 0, true);
    aggregate_deliver(schedule, aggregate);
}

void inter_rooted(struct schedule *schedule, const struct rooted *args, bool even) {
    struct team remote = team_remote(schedule->comm);
    if (args->root == MPI_PROC_NULL)
        return;
    if (!even &&
        rooted_v_aggregates(args->at_root, args->root == MPI_ROOT ? remote.size : schedule->comm->size)) {
        aggregate_through_leader(schedule, args);
    } else if (args->root == MPI_ROOT) {
        if (even && args->all.each <= AGGREGATED_BLOCK_BYTES)
            cross_one_way(schedule, args->at_root, 0, args->all.whole);
        else
            rooted_linear(schedule, &remote,
                          &(struct rooted){args->at_root, remote.rank, nothing, args->all});
    } else if (even && cursor_left(&args->mine) <= AGGREGATED_BLOCK_BYTES) {
        pass_through_leader(schedule, args);
    } else {
        rooted_linear(schedule, &remote, args);
    }
}

/* In the v form a group does not know the sizes of its own blocks, so each leader gathers the other's. */
void inter_allgather(struct schedule *schedule, struct cursor mine, const struct blocks *all) {
    struct team *local = team_of(schedule->comm), remote = team_remote(schedule->comm);
    if (blocks_are_even(all)) {
        struct rooted args = {STEP_RECEIVE, 0, mine, blocks_on_leader(schedule, mine)};
        rooted_run(schedule, local, &args);
        swap_and_spread(schedule, args.all.whole, all->whole);
        return;
    }
    struct blocks run = blocks_as_run(schedule, all, remote.size);
    struct blocks own = blocks_even(mine, cursor_left(&mine));
    struct aggregate *aggregate =
        aggregate_new(schedule, &remote, local->rank, AGGREGATE_ROOTED_LIMIT, (struct block_ends){&own, 0, 1},
                      (struct block_ends){&run, 0, is_leader(schedule) ? remote.size : 0});
    aggregate_route(schedule, aggregate, local, ROUTE_TO_ROOT, 0, true);
    if (is_leader(schedule))
        aggregate_route(schedule, aggregate, &remote, ROUTE_AROUND, 0, false);
    aggregate_deliver(schedule, aggregate);
    bcast_run(schedule, local, run.whole, 0);
    blocks_from_run(schedule, all, &run, remote.size);
}

/* Rank r hands all its blocks to rank r of the other group, counting round that group if it is the smaller.
 * An alltoall within each group does the rest. */
static void alltoall_through_partners(struct schedule *schedule, const struct blocks *send,
                                      const struct blocks *receive) {
    struct team *local = team_of(schedule->comm), remote = team_remote(schedule->comm);
    int depth = (remote.size + local->size - 1) / local->size;
    int64_t row = local->size * receive->each;
    struct blocks rows = blocks_even(schedule_bytes(schedule, depth * row), row);
    /* A last row that has no sender still travels. */
    struct cursor last = blocks_at(&rows, depth - 1);
    if (!schedule->is_abandoned)
        memset(last.base, 0, (size_t)cursor_left(&last));
    schedule_send(schedule, &remote, local->rank % remote.size, send->whole);
    for (int i = 0, source = local->rank; source < remote.size; i++, source += local->size) {
        if (i > 0 && i % TRANSFER_WINDOW == 0)
            schedule_wait(schedule);
        schedule_receive(schedule, &remote, source, blocks_at(&rows, i));
    }
    schedule_wait(schedule);
    struct blocks columns = blocks_even(schedule_bytes(schedule, depth * row), depth * receive->each);
    struct blocks cells = blocks_even(columns.whole, receive->each),
                  arrived = blocks_even(rows.whole, receive->each);
    for (int i = 0; i < depth * local->size; i++)
        schedule_copy(schedule, blocks_at(&cells, i % local->size * depth + i / local->size),
                      blocks_at(&arrived, i));
    alltoall_run(schedule, local, &columns, &(struct blocks){rows.whole, .each = columns.each});
    for (int source = 0; source < remote.size; source++)
        schedule_copy(schedule, blocks_at(receive, source),
                      blocks_at(&arrived, source % local->size * depth + source / local->size));
}

void inter_alltoall(struct schedule *schedule, const struct blocks *send, const struct blocks *receive) {
    struct team remote = team_remote(schedule->comm);
    if (blocks_are_even(send) &&
        alltoall_aggregates((int)min64(remote.size, schedule->comm->size), max64(send->each, receive->each)))
        alltoall_through_partners(schedule, send, receive);
    else
        alltoall_windowed(schedule, &remote, send, receive);
}

/* The sum of the local group, which only its leader may touch. */
static struct cursor reduce_group(struct schedule *schedule, struct vector vector) {
    vector.out = is_leader(schedule) ? schedule_elements(schedule, vector.count) : NULL;
    reduce_run(schedule, team_of(schedule->comm), vector, 0);
    return elements_of(schedule, vector.out, 0, vector.count);
}

void inter_reduce(struct schedule *schedule, struct vector vector, int root) {
    if (root == MPI_ROOT) {
        cross_one_way(schedule, STEP_RECEIVE, 0, elements_of(schedule, vector.out, 0, vector.count));
    } else if (root != MPI_PROC_NULL) {
        struct cursor sum = reduce_group(schedule, vector);
        if (is_leader(schedule))
            cross_one_way(schedule, STEP_SEND, root, sum);
    }
}

void inter_allreduce(struct schedule *schedule, struct vector vector) {
    swap_and_spread(schedule, reduce_group(schedule, vector),
                    elements_of(schedule, vector.out, 0, vector.count));
}

void inter_reduce_scatter(struct schedule *schedule, struct vector vector, const struct blocks *shares) {
    struct cursor sum = reduce_group(schedule, vector);
    int64_t count = blocks_bytes_at(shares, schedule->comm->rank) / max64(schedule->type->size, 1);
    struct rooted args = {STEP_SEND, 0, elements_of(schedule, vector.out, 0, count), *shares};
    if (is_leader(schedule)) {
        args.all.whole = schedule_bytes(schedule, sum.bytes);
        cross(schedule, 0, sum, args.all.whole);
    }
    rooted_run(schedule, team_of(schedule->comm), &args);
}
