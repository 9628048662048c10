/* The allreduce that examples/async_allreduce.h builds from hooks, beside MPI_Iallreduce. Any number of
 * ranks. */
#include "../examples/async_allreduce.h"
#include "timing.h"

enum { LARGEST_COUNT = 4096 };

static double values[LARGEST_COUNT]; /* zeros, so that repeated sums stay finite */

static void built_in(void *count, long rounds) {
    for (MPI_Request request; rounds--; MPI_Wait(&request, MPI_STATUS_IGNORE))
        MPI_Iallreduce(MPI_IN_PLACE, values, *(int *)count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD, &request);
}

static void from_hooks(void *count, long rounds) {
    for (MPI_Request request; rounds--; MPI_Wait(&request, MPI_STATUS_IGNORE))
        if (async_allreduce(values, *(int *)count, 0, MPI_COMM_WORLD, &request) != MPI_SUCCESS)
            MPI_Abort(MPI_COMM_WORLD, 1);
}

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0)
        puts("     bytes  MPI_Iallreduce us  from hooks us   ratio");
    for (int count = 1; count <= LARGEST_COUNT; count *= 8) {
        double theirs = timing_median(built_in, &count), ours = timing_median(from_hooks, &count);
        if (rank == 0)
            printf("%10zu %18.3f %14.3f %7.2f\n", (size_t)count * sizeof(double), theirs * 1e6, ours * 1e6,
                   ours / theirs);
    }
    return MPI_Finalize();
}
