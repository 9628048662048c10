/* On three nodes, with a TERN_NETWORK_TIMEOUT of 2 s. Rank 1 calls rank 2, which is stopped, and is then
 * stopped itself for longer than that. It continues first, so no answer is waiting for it. Rank 0 directs. */
#include "check.h"

#include <signal.h>
#include <unistd.h>

static void stop(int process) {
    char path[64], state = 0;
    kill(process, SIGSTOP);
    (void)snprintf(path, sizeof path, "/proc/%d/stat", process);
    while (state != 'T') {
        FILE *file = fopen(path, "r");
        CHECK(file && fscanf(file, "%*d %*s %c", &state) == 1);
        (void)fclose(file);
    }
}

static void direct(void) {
    int caller, callee;
    MPI_Recv(&caller, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Recv(&callee, 1, MPI_INT, 2, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    stop(callee);
    MPI_Sendrecv(NULL, 0, MPI_INT, 1, 0, NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    usleep(50000); /* for the launcher to give it the address, which starts its time limit */
    stop(caller);
    usleep(2200000);
    kill(caller, SIGCONT);
    usleep(50000);
    kill(callee, SIGCONT);
}

int main(int argc, char **argv) {
    int rank, value = getpid();
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0)
        direct();
    else
        MPI_Send(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    if (rank == 1) {
        MPI_Request request;
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Issend(&rank, 1, MPI_INT, 2, 0, MPI_COMM_WORLD, &request);
        MPI_Send(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else if (rank == 2) {
        MPI_Recv(&value, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK_EQUAL(value, 1);
    }
    return MPI_Finalize();
}
