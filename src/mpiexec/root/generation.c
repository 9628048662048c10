#include "mpiexec/root/generation.h"

#include "boot/wire/admission.h"
#include "mpiexec/root/deadlock.h"
#include "mpiexec/root/exit_policy.h"
#include "mpiexec/root/spawn.h"

static void admit(struct rank *rank) {
    rank->is_waiting = false;
    rank->phase = PHASE_IN_MPI;
    rank->mpi_pid = 0;
    rank_send(rank, FRAME_ADMIT, rank->world->generation, NULL, 0);
}

static void begin_next(struct world *world) {
    world->generation++;
    world->waiting_count = 0;
    pmi_reset(world);
    for (int number = 0; number < world->plan.size; number++) {
        spawn_note_connected(&world->ranks[number], false);
        admit(&world->ranks[number]);
    }
    deadlock_world_added(world);
}

void generation_program_arrived(struct rank *rank) {
    struct world *world = rank->world;
    if (world->termination || job_is_terminating()) /* it is about to be killed */
        return;
    if (rank->phase == PHASE_BEFORE_MPI) {
        admit(rank);
    } else if (rank->phase == PHASE_IN_MPI && world->plan.size == 1) {
        rank_send(rank, FRAME_ADMIT, ADMISSION_ALONE, NULL, 0);
    } else if (rank->phase == PHASE_IN_MPI || rank->is_waiting) {
        exit_policy_programs_overlap(rank);
    } else {
        pmi_rank_left(rank);
        rank->is_waiting = true;
        world->waiting_count++;
        exit_policy_rank_waits(rank);
        deadlock_rank_exited(rank);
        if (world->waiting_count == world->plan.size && !world->termination)
            begin_next(world);
    }
}
