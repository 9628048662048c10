/* The algorithms. Each `*_run` picks one by its table in select.c; the algorithms themselves get a team of at
 * least two ranks and at least one byte to move. Roots are ranks in the team. */
#pragma once

#include "coll/schedule.h"

typedef void barrier_algorithm(struct schedule *schedule, struct team *team);
barrier_algorithm barrier_run, barrier_dissemination, barrier_tree, barrier_two_level, barrier_shared;

typedef void bcast_algorithm(struct schedule *schedule, struct team *team, struct cursor data, int root);
bcast_algorithm bcast_run, bcast_binomial, bcast_knomial, bcast_flat, bcast_scatter_allgather, bcast_pipeline,
    bcast_two_level, bcast_shared, bcast_direct, bcast_measured;

/* Gather and scatter mirror each other, so they share their algorithms. */
struct fan {
    enum step_kind at_root; /* STEP_RECEIVE gathers, and STEP_SEND scatters */
    int root;
    struct cursor mine;
    struct blocks all; /* a run; sizes alone away from the root */
};

typedef void fan_algorithm(struct schedule *schedule, struct team *team, const struct fan *fan);
fan_algorithm fan_run, fan_binomial, fan_two_level, fan_shared, fan_direct, fan_measured;

/* Also for blocks that are no run and that only the root knows. fan_linear also takes a remote team. */
fan_algorithm fan_linear, fanv_run, fanv_binomial, fanv_two_level;

/* Whether a scatter can do without the size of a block away from the root. scatter_unsized is that scatter.
 */
bool scatter_needs_no_size(const struct team *team);
fan_algorithm scatter_unsized;

/* Whether the v form bundles its blocks, among that many ranks whose layout is not known. */
bool fanv_bundles(enum step_kind at_root, int size);

/* Copies the fan's way between one rank's block and its place among all. */
void fan_copy(struct schedule *schedule, const struct fan *fan, struct cursor among_all, struct cursor one);

/* `mine` may be this rank's block of `all`. */
typedef void allgather_algorithm(struct schedule *schedule, struct team *team, struct cursor mine,
                                 const struct blocks *all);
allgather_algorithm allgather_run, allgather_bruck, allgather_doubling, allgather_ring, allgather_flat,
    allgather_pairs, allgather_two_level, allgather_shared, allgather_direct, allgather_measured;

/* An allgather in place. Nothing is sent to rank `sated`, which has every block already; it may be -1. */
void spread_by_bruck(struct schedule *schedule, const struct team *team, const struct blocks *run, int sated);

/* Where each block would start in a run, and where the last would end. */
int64_t *blocks_offsets(struct schedule *schedule, const struct blocks *blocks, int count);
void blocks_copy(struct schedule *schedule, const struct blocks *to, const struct blocks *from, int count);

/* The blocks as a run: themselves where they can be, else scratch memory that blocks_from_run empties. */
struct blocks blocks_as_run(struct schedule *schedule, const struct blocks *blocks, int count);
void blocks_from_run(struct schedule *schedule, const struct blocks *blocks, const struct blocks *run,
                     int count);

/* In place, the two are the same pointer. */
typedef void alltoall_algorithm(struct schedule *schedule, struct team *team, const struct blocks *send,
                                const struct blocks *receive);
alltoall_algorithm alltoall_run, alltoall_bruck, alltoall_pairwise, alltoall_windowed, alltoall_two_level,
    alltoall_shared, alltoall_direct, alltoall_measured, alltoallv_bruck, alltoallv_two_level;

/* Whether an alltoall takes Bruck's algorithm, among that many ranks whose layout is not known. */
bool alltoall_bundles(int size, int64_t bytes);

/* The elements of a reduction, of schedule->type. `out` may be `in`. */
struct vector {
    const void *in;
    void *out;
    int64_t count;
};

typedef void reduce_algorithm(struct schedule *schedule, struct team *team, struct vector vector, int root);
reduce_algorithm reduce_run, reduce_binomial, reduce_flat, reduce_halving, reduce_two_level, reduce_shared,
    reduce_measured;

typedef void allreduce_algorithm(struct schedule *schedule, struct team *team, struct vector vector);
allreduce_algorithm allreduce_run, allreduce_doubling, allreduce_flat, allreduce_halving, allreduce_ring,
    allreduce_two_level, allreduce_shared, allreduce_measured;

typedef void scan_algorithm(struct schedule *schedule, struct team *team, struct vector vector,
                            bool exclusive);
scan_algorithm scan_run, scan_doubling, scan_two_level;

/* `shares` is the run of vector.in. Only reduce_scatter_run takes an `out` that is `in`. */
typedef void reduce_scatter_algorithm(struct schedule *schedule, struct team *team, struct vector vector,
                                      const struct blocks *shares);
reduce_scatter_algorithm reduce_scatter_run, reduce_scatter_halving, reduce_scatter_pairwise,
    reduce_scatter_two_level, reduce_scatter_shared, reduce_scatter_measured;

/* How many peers a rank has transfers in flight with, at most, where it talks to all of them. */
enum { TRANSFER_WINDOW = 32 };
