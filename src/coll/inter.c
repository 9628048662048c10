#include "coll/inter.h"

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

void inter_fan(struct schedule *schedule, const struct fan *fan, bool even) {
    struct team remote = team_remote(schedule->comm);
    if (fan->root == MPI_ROOT) {
        if (even && fan->all.each <= BUNDLED_BLOCK_BYTES)
            cross_one_way(schedule, fan->at_root, 0, fan->all.whole);
        else
            fan_linear(schedule, &remote, &(struct fan){fan->at_root, remote.rank, nothing, fan->all});
    } else if (fan->root != MPI_PROC_NULL) {
        if (even && cursor_left(&fan->mine) <= BUNDLED_BLOCK_BYTES)
            fan_through_leader(schedule, fan);
        else
            fan_linear(schedule, &remote, fan);
    }
}

/* In the v form a group does not know the sizes of its own blocks, so they go to the other leader one by one.
 */
void inter_allgather(struct schedule *schedule, struct cursor mine, const struct blocks *all) {
    struct team *local = team_of(schedule->comm), remote = team_remote(schedule->comm);
    if (blocks_are_even(all)) {
        struct fan fan = {STEP_RECEIVE, 0, mine, bundle_for(schedule, mine)};
        fan_run(schedule, local, &fan);
        swap_and_spread(schedule, fan.all.whole, all->whole);
        return;
    }
    struct blocks run = blocks_as_run(schedule, all, remote.size);
    schedule_send(schedule, &remote, 0, mine);
    if (is_leader(schedule))
        fan_linear(schedule, &remote, &(struct fan){STEP_RECEIVE, remote.rank, nothing, run});
    schedule_wait(schedule);
    bcast_run(schedule, local, run.whole, 0);
    blocks_from_run(schedule, all, &run, remote.size);
}

void inter_alltoall(struct schedule *schedule, const struct blocks *send, const struct blocks *receive) {
    struct team remote = team_remote(schedule->comm);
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
