/* For the profile and the trace: a ring of messages in which rank 1 is always late. With an argument it
 * ends in a deadlock, so that all ranks are killed. Rank 0 runs the command in $AFTERWARDS at its end. */
#include <mpi.h>
#include <stdlib.h>
#include <unistd.h>

enum { STEPS = 10, POLLS = 20 };

int main(int argc, char **argv) {
    static char outgoing[1024], incoming[1024];
    int rank, size, found;
    MPI_Comm ring;
    MPI_Request request;
    MPI_Init(&argc, &argv);
    double started = MPI_Wtime(), longest_start = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_dup(MPI_COMM_WORLD, &ring);
    MPI_Comm_set_name(ring, "<b>\"ring\" & \\ \xc3\xa9\n\xff</b>");
    MPI_Send_init(outgoing, sizeof outgoing, MPI_CHAR, (rank + 1) % size, 0, ring, &request);
    /* Rank 1 outdoes any delay of another's start, however busy the machine is. */
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Reduce(&(double){MPI_Wtime() - started}, &longest_start, 1, MPI_DOUBLE, MPI_MAX, 1, MPI_COMM_WORLD);
    for (int step = 0; step < STEPS; step++) {
        if (rank == 1)
            usleep(10000 + (useconds_t)(longest_start * 4e6 / STEPS));
        MPI_Start(&request);
        MPI_Recv(incoming, sizeof incoming, MPI_CHAR, (rank + size - 1) % size, 0, ring, MPI_STATUS_IGNORE);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Allreduce(MPI_IN_PLACE, incoming, 2, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    }
    for (int i = 0; i < POLLS; i++)
        MPI_Iprobe(0, 1, ring, &found, MPI_STATUS_IGNORE);
    if (rank == 0)
        MPI_Send(outgoing, 100, MPI_CHAR, size - 1, 2, ring);
    if (rank == size - 1)
        MPI_Recv(incoming, 100, MPI_CHAR, 0, 2, ring, MPI_STATUS_IGNORE);
    if (argc > 1)
        MPI_Recv(incoming, 1, MPI_CHAR, 0, 3, ring, MPI_STATUS_IGNORE);
    MPI_Request_free(&request);
    MPI_Comm_free(&ring);
    MPI_Finalize();
    // NOLINTNEXTLINE(cert-env33-c): as users' programs do
    return rank == 0 && getenv("AFTERWARDS") && system(getenv("AFTERWARDS")) != 0;
}
