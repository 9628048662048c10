/* Runs several of async_allreduce.h's sums at once, and checks them against MPI_Allreduce.
 *
 *   mpicc async_allreduce.c -o async_allreduce && mpiexec -n 5 ./async_allreduce */
#include "async_allreduce.h"

#include <stdio.h>

enum { SUMS = 4, COUNT = 1000 };

int main(int argc, char **argv) {
    static double values[SUMS][COUNT], expected[SUMS][COUNT];
    MPI_Request requests[SUMS];
    MPI_Status statuses[SUMS];
    int rank, size, wrong = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int i = 0; i < SUMS * COUNT; i++)
        values[i / COUNT][i % COUNT] = (rank + 1) * i;
    MPI_Allreduce(values, expected, SUMS * COUNT, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);

    for (int sum = 0; sum < SUMS; sum++)
        if (async_allreduce(values[sum], COUNT, sum, MPI_COMM_WORLD, &requests[sum]) != MPI_SUCCESS)
            MPI_Abort(MPI_COMM_WORLD, 1);
    MPI_Waitall(SUMS, requests, statuses);

    for (int i = 0; i < SUMS * COUNT; i++)
        wrong += values[i / COUNT][i % COUNT] != expected[i / COUNT][i % COUNT];
    if (rank == 0 || wrong)
        printf("%d sums over %d ranks: %d wrong values on rank %d\n", SUMS, size, wrong, rank);
    MPI_Finalize();
    return wrong != 0;
}
