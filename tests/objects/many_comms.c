/* 100,000 live communicators, each of which carries its own message. */
#include "objects/common.h"

enum { COUNT = 100000 };

int main(void) {
    static MPI_Comm comms[COUNT];
    MPI_Init(NULL, NULL);
    int me = rank_in(MPI_COMM_WORLD), value;
    for (int i = 0; i < COUNT; i++)
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
    for (int i = 0; me == 0 && i < COUNT; i++)
        MPI_Send(&i, 1, MPI_INT, 1, 0, comms[i]);
    for (int i = COUNT - 1; me == 1 && i >= 0; i--) {
        MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comms[i], MPI_STATUS_IGNORE);
        CHECK_EQUAL(value, i);
    }
    for (int i = 0; i < COUNT; i++)
        MPI_Comm_free(&comms[i]);
    return MPI_Finalize();
}
