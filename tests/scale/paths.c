/* On two ranks: runs the paths whose instructions test_instructions.py counts in rank 0, each in a function
 * of its own. The ranks take turns outside MPI, so no counted call waits, and none wakes a sleeper. */
#include "check.h"

#include <stdatomic.h>
#include <unistd.h>

#define COUNTED __attribute__((noipa)) static void

enum { CALLS = 100 };

static _Atomic int *turn;
static double word;
static MPI_Win window;

COUNTED counted_init(void) {
    MPI_Init(NULL, NULL);
}

COUNTED counted_send(int other) {
    for (int i = 0; i < CALLS; i++)
        MPI_Send(&word, 1, MPI_DOUBLE, other, 0, MPI_COMM_WORLD);
}

COUNTED counted_receive(int other) {
    for (int i = 0; i < CALLS; i++)
        MPI_Recv(&word, 1, MPI_DOUBLE, other, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

COUNTED counted_put(int other) {
    for (int i = 0; i < CALLS; i++)
        MPI_Put(&word, 1, MPI_DOUBLE, other, 1, 1, MPI_DOUBLE, window);
}

static void await_turn(int number) {
    while (*turn != number)
        usleep(1000);
}

int main(void) {
    int rank, unit;
    MPI_Aint bytes;
    MPI_Win shared;
    double *memory;
    counted_init();
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Win_allocate_shared(sizeof *turn, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &turn, &shared);
    *turn = 0;
    MPI_Win_shared_query(shared, 0, &bytes, &unit, &turn);
    MPI_Win_allocate(2 * sizeof word, sizeof word, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &window);
    MPI_Win_lock_all(0, window);
    MPI_Barrier(MPI_COMM_WORLD);
    atomic_fetch_add(turn, 1);
    /* The first rounds make the rings; the last is the one that counts. */
    for (int round = 1; round <= 3; round++) {
        await_turn(2 * round + !rank);
        if (rank == 0 || round > 1)
            counted_receive(!rank);
        word = round;
        counted_send(!rank);
        counted_put(!rank);
        atomic_fetch_add(turn, 1);
    }
    await_turn(8);
    if (rank == 1)
        counted_receive(0);
    MPI_Win_unlock_all(window);
    MPI_Win_free(&shared);
    CHECK(word == 3 && memory[1] == 3);
    MPI_Win_free(&window);
    return MPI_Finalize();
}
