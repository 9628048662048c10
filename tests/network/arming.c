/* One thread arms a lane and sleeps, and another reads all that comes before the keeper gets a CPU. */
#include "bare.h"
#include "transport/keeper.h"

enum { TURNS = 100 };

static enum { KEEPER_RUNS, KEEPER_IS_HELD, KEEPER_MAY_GO } _Atomic keeper_state;

static void stand_still(struct chore *unused) {
    (void)unused;
    keeper_state = KEEPER_IS_HELD;
    while (keeper_state == KEEPER_IS_HELD)
        sched_yield();
}

static void hold_keeper(void) {
    static struct chore hold = {.run = stand_still};
    keeper_schedule(&hold, 0);
    while (keeper_state != KEEPER_IS_HELD)
        sched_yield();
}

int main(void) {
    start_bare_network();
    call_from_rank_0();
    there_and_back(0);
    boot_barrier();
    if (job.rank == 0) {
        hold_keeper();
        wakes = 0;
        network_arm(0);
    }
    for (int turn = 1; turn < TURNS; turn++)
        there_and_back(turn);
    CHECK(job.rank != 0 || wakes > 0);
    keeper_state = KEEPER_MAY_GO;
    part();
    stop_bare_network();
    return 0;
}
