/* Threads on different communicators share no lock and no ring. One thread is stopped in the middle of a
 * send, by a fault on its buffer, and meanwhile another uses the other lanes. Two ranks. */
#include "team.h"

#include <signal.h>
#include <sys/mman.h>

enum { LANES = 8 }; /* the default of TERN_LANES */

static MPI_Comm comms[LANES];
static unsigned char *trap;
static atomic_bool is_trapped, may_go_on;

static void hold_thread(int signal_number) {
    is_trapped = true;
    while (!may_go_on)
        sleep_milliseconds(1);
    mprotect(trap, 1, PROT_READ);
    signal(signal_number, SIG_DFL);
}

static int trapped_lane;

static void send_from_trap(int tag) {
    MPI_Send(trap, 1000, MPI_BYTE, partner, tag, comms[trapped_lane]);
}

static void use_other_lanes(void) {
    for (int lane = 0; lane < LANES; lane++)
        for (int i = 0; lane != trapped_lane && i < COUNT_OF(sizes); i++)
            ping_pong(comms[lane], 0, sizes[i], 1);
}

static void use_other_lanes_beside_a_stopped_thread(void) {
    struct team team;
    trap = mmap(NULL, 1000, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(trap != MAP_FAILED);
    pattern_fill(trap, 1000, 0);
    mprotect(trap, 1, PROT_NONE);
    is_trapped = may_go_on = false;
    signal(SIGSEGV, hold_thread);
    team_start(&team, 1, send_from_trap);
    while (!is_trapped)
        sched_yield();
    use_other_lanes();
    may_go_on = true;
    team_join(&team);
    munmap(trap, 1000);
}

static void a_stopped_thread_holds_up_no_other_lane(void) {
    comms_new(comms, LANES);
    for (trapped_lane = 0; trapped_lane < LANES; trapped_lane++) {
        ping_pong(comms[trapped_lane], 0, SMALL, 50); /* past first contact, so that it has its ring */
        if (rank == 0) {
            use_other_lanes_beside_a_stopped_thread();
        } else {
            use_other_lanes();
            receive_pattern(1000, partner, 0, comms[trapped_lane]);
        }
    }
    comms_free(comms, LANES);
}

/* The send needs its lane to make progress, but the only thread waits on another. */
static void a_wait_advances_lanes_that_nobody_attends(void) {
    unsigned char *data = pattern_new(LARGE, 0);
    comms_new(comms, 2);
    for (int polling = 0; polling < 2; polling++) {
        MPI_Request request = MPI_REQUEST_NULL;
        if (rank == 0) {
            MPI_Irecv(data, LARGE, MPI_BYTE, 1, 0, comms[0], &request);
            while (polling && !is_waiting(1, 0, comms[1])) {
            }
            receive_pattern(SMALL, 1, 0, comms[1]);
        } else {
            let_waiters_sleep();
            MPI_Ssend(data, LARGE, MPI_BYTE, 0, 0, comms[0]);
            send_pattern(SMALL, 0, 0, comms[1]);
        }
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    comms_free(comms, 2);
    free(data);
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {CASE(a_stopped_thread_holds_up_no_other_lane),
                                             CASE(a_wait_advances_lanes_that_nobody_attends)};
    return run_at_level(MPI_THREAD_MULTIPLE, cases, COUNT_OF(cases), argc, argv);
}
