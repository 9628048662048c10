/* Rings follow the traffic. Rank 0 has fewer to give than it has senders, who take turns in pairs. */
#include "engine/conn/poll.h"
#include "engine/engine.h"
#include "p2p/messages.h"

enum { ROUNDS = 1000 };

static bool has_ring(int peer) {
    const struct lane *lane = lane_first();
    for (int i = 1; i < lane->ring_count; i++)
        if (lane->rings[i].conn->peer == peer)
            return true;
    return false;
}

static void take_turn(int first) {
    for (int round = 0; round < ROUNDS && rank == 0; round++)
        for (int other = first, got; other < first + 2; other++) {
            MPI_Recv(&got, 1, MPI_INT, other, 0, WORLD, MPI_STATUS_IGNORE);
            CHECK_EQUAL(got, round);
            if (round % 10 == 0) /* so that the others get their turns on the CPUs */
                MPI_Ssend(NULL, 0, MPI_INT, other, 0, WORLD);
        }
    for (int round = 0; round < ROUNDS && (rank == first || rank == first + 1); round++) {
        MPI_Send(&round, 1, MPI_INT, 0, 0, WORLD);
        if (round % 10 == 0)
            MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    }
}

/* A rank gives its ring back only once it runs, so a turn lasts until that has happened. */
static void the_busy_senders_get_them(void) {
    for (int turn = 0; turn < 4; turn++) {
        int first = 1 + turn % 2 * 2;
        for (int have_them = false, tries = 0; !have_them; tries++) {
            CHECK(tries < 100);
            take_turn(first);
            have_them = has_ring(first) && has_ring(first + 1);
            if (rank == 0)
                for (int other = 1; other < size; other++)
                    MPI_Send(&have_them, 1, MPI_INT, other, 1, WORLD);
            else
                MPI_Recv(&have_them, 1, MPI_INT, 0, 1, WORLD, MPI_STATUS_IGNORE);
        }
    }
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {CASE(the_busy_senders_get_them)};
    return run_at_level(MPI_THREAD_SINGLE, cases, COUNT_OF(cases), argc, argv);
}
