#include "mpiexec/root/generation.h"

#include "boot/wire/admission.h"
#include "mpiexec/root/exit_policy.h"
#include "mpiexec/root/deadlock.h"
#include "mpiexec/root/spawn.h"
#include "mpiexec/wire/tree.h"

static void answer(const struct rank *rank, int generation) {
    struct frame frame = frame_to_rank(rank, FRAME_ADMIT);
    frame.value = generation;
    tree_send_down(&frame, NULL);
}

static void admit(struct rank *rank) {
    rank->is_waiting = false;
    rank->phase = PHASE_IN_MPI;
    rank->mpi_pid = 0;
    answer(rank, rank->world->generation);
}

static void begin_next(struct world *world) {
    world->generation++;
    world->waiting_count = 0;
    pmi_reset(world);
    for (int number = 0; number < world->plan.size; number++) {
        spawn_note_connected(&world->ranks[number], false);
        admit(&world->ranks[number]);
    }
    hangs_world_added(world);
}

void generation_program_arrived(struct rank *rank) {
    struct world *world = rank->world;
    if (world->doom || fate_is_ending()) /* it is about to be killed */
        return;
    if (rank->phase == PHASE_BEFORE_MPI) {
        admit(rank);
    } else if (rank->phase == PHASE_IN_MPI && world->plan.size == 1) {
        answer(rank, ADMISSION_ALONE);
    } else if (rank->phase == PHASE_IN_MPI || rank->is_waiting) {
        fate_programs_overlap(rank);
    } else {
        pmi_rank_left(rank);
        rank->is_waiting = true;
        world->waiting_count++;
        fate_rank_waits(rank);
        hangs_rank_exited(rank);
        if (world->waiting_count == world->plan.size && !world->doom)
            begin_next(world);
    }
}
