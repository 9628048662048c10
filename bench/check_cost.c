/* The time of loops that do nothing but communicate a few bytes, on which a tool weighs most. Run it with and
 * without the tool, on an even number of ranks.
 *
 *   mpiexec [--check] -n 2 check_cost */
#include "timing.h"

enum { WINDOW = 64, MOST_RANKS = 64 };

static int rank, size, partner;
static double sent[WINDOW], received[WINDOW];

static void ping_pong(void *unused, long rounds) {
    (void)unused;
    for (long i = 0; i < 2 * rounds; i++)
        if ((i + rank) % 2)
            MPI_Send(sent, 1, MPI_DOUBLE, partner, 0, MPI_COMM_WORLD);
        else
            MPI_Recv(received, 1, MPI_DOUBLE, partner, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void window(void *unused, long rounds) {
    MPI_Request requests[WINDOW];
    MPI_Status statuses[WINDOW];
    for (long round = 0; round < rounds; round++) {
        for (int i = 0; i < WINDOW; i++)
            if (rank % 2)
                MPI_Irecv(&received[i], 1, MPI_DOUBLE, partner, 0, MPI_COMM_WORLD, &requests[i]);
            else
                MPI_Isend(&sent[i], 1, MPI_DOUBLE, partner, 0, MPI_COMM_WORLD, &requests[i]);
        MPI_Waitall(WINDOW, requests, statuses);
        ping_pong(unused, 1);
    }
}

static void exchange(void *unused, long rounds) {
    (void)unused;
    for (long i = 0; i < rounds; i++) {
        MPI_Request request;
        MPI_Irecv(received, 1, MPI_DOUBLE, partner, 0, MPI_COMM_WORLD, &request);
        MPI_Send(sent, 1, MPI_DOUBLE, partner, 0, MPI_COMM_WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
}

static void barrier(void *unused, long rounds) {
    (void)unused;
    for (long i = 0; i < rounds; i++)
        MPI_Barrier(MPI_COMM_WORLD);
}

static void allreduce(void *unused, long rounds) {
    (void)unused;
    for (long i = 0; i < rounds; i++)
        MPI_Allreduce(sent, received, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

static void broadcast(void *unused, long rounds) {
    (void)unused;
    for (long i = 0; i < rounds; i++)
        MPI_Bcast(received, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
}

static void alltoallv(void *unused, long rounds) {
    (void)unused;
    int counts[MOST_RANKS], places[MOST_RANKS];
    for (int i = 0; i < size; i++)
        counts[i] = 1, places[i] = i;
    for (long i = 0; i < rounds; i++)
        MPI_Alltoallv(sent, counts, places, MPI_DOUBLE, received, counts, places, MPI_DOUBLE, MPI_COMM_WORLD);
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        timed_loop *loop;
    } loops[] = {{"ping-pong", ping_pong}, {"window of 64", window}, {"exchange", exchange},
                 {"barrier", barrier},     {"allreduce", allreduce}, {"broadcast", broadcast},
                 {"alltoallv", alltoallv}};
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    partner = rank ^ 1;
    if (size % 2 || size > MOST_RANKS) {
        fprintf(stderr, "check_cost needs an even number of ranks, up to %d\n", MOST_RANKS);
        MPI_Abort(MPI_COMM_WORLD, 2);
    }
    for (size_t i = 0; i < sizeof loops / sizeof *loops; i++) {
        double seconds = timing_median(loops[i].loop, NULL);
        if (rank == 0)
            printf("%-14s %9.1f ns a round\n", loops[i].name, seconds * 1e9);
    }
    return MPI_Finalize();
}
