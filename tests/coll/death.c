/* When a rank dies, every survivor's collectives end with an error: none hangs or returns a wrong sum. */
#include "check.h"

#include <signal.h>

/* Some of their headers would have passed through the dead rank. */
static void long_blocks_go_on(int size) {
    enum { MOST_RANKS = 16, LONG = 50000 };
    static int mine[LONG], all[MOST_RANKS * LONG];
    int counts[MOST_RANKS], places[MOST_RANKS];
    for (int rank = 0; rank < size; rank++) {
        counts[rank] = LONG;
        places[rank] = rank * LONG;
    }
    for (int root = 0; root < size - 1; root++) {
        CHECK(MPI_Gatherv(mine, LONG, MPI_INT, all, counts, places, MPI_INT, root, MPI_COMM_WORLD) !=
              MPI_SUCCESS);
        CHECK(MPI_Scatterv(all, counts, places, MPI_INT, mine, LONG, MPI_INT, root, MPI_COMM_WORLD) !=
              MPI_SUCCESS);
    }
}

int main(int argc, char **argv) {
    int rank, size, sum;
    MPI_Comm cold;
    MPI_Request request, persistent;
    setenv("TERN_GATHERV_ALGORITHM", "binomial", 1);
    setenv("TERN_SCATTERV_ALGORITHM", "binomial", 1);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_dup(MPI_COMM_WORLD, &cold);
    for (int i = 0; i < 40; i++)
        MPI_Barrier(MPI_COMM_WORLD);
    MPI_Allreduce_init(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, MPI_INFO_NULL, &persistent);
    for (int i = 0; i < 3; i++) {
        MPI_Start(&persistent);
        MPI_Wait(&persistent, MPI_STATUS_IGNORE);
    }
    if (rank == size - 1)
        (void)raise(SIGKILL);

    CHECK(MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, cold) != MPI_SUCCESS);
    for (int i = 0; i < 10; i++) {
        CHECK(MPI_Barrier(MPI_COMM_WORLD) != MPI_SUCCESS);
        CHECK(MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD) != MPI_SUCCESS);
        CHECK(MPI_Bcast(&sum, 1, MPI_INT, 0, MPI_COMM_WORLD) != MPI_SUCCESS);
        CHECK_SUCCESS(MPI_Ibcast(&sum, 1, MPI_INT, 0, MPI_COMM_WORLD, &request));
        CHECK(MPI_Wait(&request, MPI_STATUS_IGNORE) != MPI_SUCCESS);
        CHECK_SUCCESS(MPI_Start(&persistent));
        CHECK(MPI_Wait(&persistent, MPI_STATUS_IGNORE) != MPI_SUCCESS);
    }
    MPI_Request_free(&persistent);
    long_blocks_go_on(size);
    CHECK_SUCCESS(MPI_Iallreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, cold, &request));
    CHECK(MPI_Wait(&request, MPI_STATUS_IGNORE) != MPI_SUCCESS);
    CHECK_SUCCESS(MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_SELF));
    puts("survived");
    (void)fflush(stdout);
    return MPI_Finalize();
}
