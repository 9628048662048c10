/* One MPI_COMM_WORLD, as the root knows it. */
#pragma once

#include "mpiexec/frame.h"
#include "mpiexec/output.h"
#include "mpiexec/plan.h"
#include "mpiexec/table.h"

enum phase { PHASE_BEFORE_MPI, PHASE_IN_MPI, PHASE_FINALIZED };

struct rank {
    struct world *world;
    int number;
    enum phase phase;
    int mpi_pid; /* of the process that started MPI, if it said */
    bool exited, gone;
    int status; /* as from wait */
    struct source outputs[2];

    /* For hangs.c */
    bool is_stalled;
    int answered_roll;

    /* The PMI server's */
    bool in_barrier, in_spawn, is_last_spawn_block;
    int spawn_blocks;
    char *address;
    struct buffer askers; /* the numbers of the ranks that wait for the address */
};

struct world {
    int number;
    struct plan plan;
    struct rank *ranks;
    int exited_count;
    bool uses_mpi;

    /* The PMI server's */
    struct table store;
    int barrier_count; /* ranks that are in it, or have exited */
};

/* A frame for the rank's agent. */
static inline struct frame frame_to_rank(const struct rank *rank, enum frame_kind kind) {
    const struct world *world = rank->world;
    return (struct frame){.kind = kind,
                          .host = world->plan.host_of[rank->number],
                          .world = world->number,
                          .rank = rank->number};
}
