/* One MPI_COMM_WORLD, as the root knows it. */
#pragma once

#include "mpiexec/wire/frame.h"
#include "mpiexec/io/output.h"
#include "mpiexec/wire/plan.h"
#include "mpiexec/util/table.h"

enum phase { PHASE_BEFORE_MPI, PHASE_IN_MPI, PHASE_FINALIZED };

struct rank {
    struct world *world;
    int number;
    enum phase phase;
    int mpi_pid; /* of the process that started MPI, if it said */
    bool exited, gone;
    bool is_waiting; /* its program has finalized, and its next one waits for those of the other ranks */
    int status;      /* as from wait */
    bool is_aborting;
    int abort_code;
    struct source outputs[2];

    /* For hangs.c */
    bool is_stalled;
    int answered_roll;

    /* The PMI server's */
    bool in_barrier, has_left, has_failed;
    char *address;
    struct buffer askers; /* the numbers of the ranks that wait for the address */

    /* spawn.c's */
    bool in_spawn; /* inside a block of a request */
    struct words spawn_lines;
    bool is_connected; /* to another job */
};

struct world {
    struct list link;
    int number; /* 0 for the first; never reused */
    struct plan plan;
    struct rank *ranks;
    int exited_count, gone_count, waiting_count;
    int generation; /* how many MPI programs each rank ran before the present one */
    bool uses_mpi;
    struct rank *first_failed; /* by its exit status, while none used MPI */
    bool is_adopted;           /* a helper's first, whose one rank it did not start */
    enum { WORLD_LIVES, WORLD_ENDS_ALONE, WORLD_ENDS_CONNECTED } doom;

    /* spawn.c's */
    bool is_starting; /* its parent has yet to hear the result */
    int parent_world, parent_rank;
    int connected_count;

    /* The PMI server's */
    struct table store;
    int barrier_count; /* ranks that are in it, or have left */
};

/* Those that have a rank that is not gone, and the first. */
extern struct list worlds;

static inline struct world *world_at(struct list *link) {
    return container_of(link, struct world, link);
}

/* A frame for the rank's agent. */
static inline struct frame frame_to_rank(const struct rank *rank, enum frame_kind kind) {
    const struct world *world = rank->world;
    return (struct frame){.kind = (int32_t)kind,
                          .host = world->plan.host_of[rank->number],
                          .world = world->number,
                          .rank = rank->number};
}
