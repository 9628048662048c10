/* The time of the cheapest calls, on one rank. Run it with and without a tool to see what that adds to a
 * call.
 *
 *   mpiexec [--profile | --check | --trace FILE] -n 1 call_cost */
#include <mpi.h>
#include <stdio.h>

enum { ROUNDS = 20, CALLS = 2000 };

static void ask_twice(void) {
    int answer;
    MPI_Comm_rank(MPI_COMM_WORLD, &answer);
    MPI_Comm_size(MPI_COMM_WORLD, &answer);
}

static void pass_message(void) {
    double sent = 1, received;
    MPI_Request request;
    MPI_Irecv(&received, 1, MPI_DOUBLE, 0, 0, MPI_COMM_SELF, &request);
    MPI_Send(&sent, 1, MPI_DOUBLE, 0, 0, MPI_COMM_SELF);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void report(const char *name, void (*step)(void), int calls_in_step) {
    double best = 1e9;
    for (int round = 0; round < ROUNDS; round++) {
        double start = MPI_Wtime();
        for (int i = 0; i < CALLS; i++)
            step();
        double seconds = MPI_Wtime() - start;
        best = seconds < best ? seconds : best;
    }
    printf("%-24s %8.1f ns a call\n", name, best * 1e9 / CALLS / calls_in_step);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    report("rank, size", ask_twice, 2);
    report("irecv, send, wait", pass_message, 3);
    return MPI_Finalize();
}
