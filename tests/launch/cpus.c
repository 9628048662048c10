/* Prints what a rank makes of the CPUs once all have started: whether ranks outnumber them, for algorithms
 * and for waits. */
#include "engine/peer/peer.h"

#include <mpi.h>
#include <stdio.h>

int main(void) {
    int found;
    MPI_Init(NULL, NULL);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int polls = 0; polls < 100; polls++)
        MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    printf("%d %d\n", peers_outnumber_cpus(), backoff_is_oversubscribed());
    return MPI_Finalize();
}
