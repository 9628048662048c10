#include "coll/inter.h"

#include "coll/bundle.h"
#include "coll/fold.h"

/* Up to this size, blocks cross between the groups together. */
enum { BUNDLED_BLOCK_BYTES = 16 * 1024 };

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
static struct blocks bundle_for(struct schedule *schedule, struct cursor mine) {
    int64_t bytes = schedule->comm->size * cursor_left(&mine);
    return blocks_even(is_leader(schedule) ? schedule_bytes(schedule, bytes) : cursor_of_bytes(NULL, bytes),
                       cursor_left(&mine));
}

static void fan_through_leader(struct schedule *schedule, const struct fan *fan) {
    struct fan local = {fan->at_root, 0, fan->mine, bundle_for(schedule, fan->mine)};
    if (fan->at_root == STEP_RECEIVE)
        fan_run(schedule, team_of(schedule->comm), &local);
    if (is_leader(schedule))
        cross_one_way(schedule, step_opposite(fan->at_root), fan->root, local.all.whole);
    if (fan->at_root == STEP_SEND)
        fan_run(schedule, team_of(schedule->comm), &local);
}

static void fanv_through_leader(struct schedule *schedule, const struct fan *fan) {
    struct team *local = team_of(schedule->comm), remote = team_remote(schedule->comm);
    bool is_root = fan->root == MPI_ROOT, gathering = fan->at_root == STEP_RECEIVE;
    struct bundle *bundle = bundle_of_fan(schedule, &remote, schedule->comm->rank, is_root, fan);
    if (!is_root && gathering)
        bundle_route(schedule, bundle, local, ROUTE_TO_ROOT, 0, true);
    if (is_root || is_leader(schedule))
        bundle_route(schedule, bundle, &remote, is_root == gathering ? ROUTE_FROM_ROOT : ROUTE_TO_ROOT,
                     is_root ? 0 : fan->root, false);
    if (!is_root && !gathering)
        bundle_route(schedule, bundle, local, ROUTE_FROM_ROOT, 0, true);
    bundle_deliver(schedule, bundle);
}

void inter_fan(struct schedule *schedule, const struct fan *fan, bool even) {
    struct team remote = team_remote(schedule->comm);
    if (fan->root == MPI_PROC_NULL)
        return;
    if (!even && fanv_bundles(fan->at_root, fan->root == MPI_ROOT ? remote.size : schedule->comm->size)) {
        fanv_through_leader(schedule, fan);
    } else if (fan->root == MPI_ROOT) {
        if (even && fan->all.each <= BUNDLED_BLOCK_BYTES)
            cross_one_way(schedule, fan->at_root, 0, fan->all.whole);
        else
            fan_linear(schedule, &remote, &(struct fan){fan->at_root, remote.rank, nothing, fan->all});
    } else if (even && cursor_left(&fan->mine) <= BUNDLED_BLOCK_BYTES) {
        fan_through_leader(schedule, fan);
    } else {
        fan_linear(schedule, &remote, fan);
    }
}

/* In the v form a group does not know the sizes of its own blocks, so each leader gathers the other's. */
void inter_allgather(struct schedule *schedule, struct cursor mine, const struct blocks *all) {
    struct team *local = team_of(schedule->comm), remote = team_remote(schedule->comm);
    if (blocks_are_even(all)) {
        struct fan fan = {STEP_RECEIVE, 0, mine, bundle_for(schedule, mine)};
        fan_run(schedule, local, &fan);
        swap_and_spread(schedule, fan.all.whole, all->whole);
        return;
    }
    struct blocks run = blocks_as_run(schedule, all, remote.size);
    struct blocks own = blocks_even(mine, cursor_left(&mine));
    struct bundle *bundle =
        bundle_new(schedule, &remote, local->rank, BUNDLE_FAN_LIMIT, (struct ends){&own, 0, 1},
                   (struct ends){&run, 0, is_leader(schedule) ? remote.size : 0});
    bundle_route(schedule, bundle, local, ROUTE_TO_ROOT, 0, true);
    if (is_leader(schedule))
        bundle_route(schedule, bundle, &remote, ROUTE_AROUND, 0, false);
    bundle_deliver(schedule, bundle);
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
        alltoall_bundles((int)min64(remote.size, schedule->comm->size), max64(send->each, receive->each)))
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
    struct fan fan = {STEP_SEND, 0, elements_of(schedule, vector.out, 0, count), *shares};
    if (is_leader(schedule)) {
        fan.all.whole = schedule_bytes(schedule, sum.bytes);
        cross(schedule, 0, sum, fan.all.whole);
    }
    fan_run(schedule, team_of(schedule->comm), &fan);
}
