/* The last of three ranks is killed. Run under -disable-auto-cleanup, the others get errors for what involves
 * it, and go on with each other. */
#include "messages.h"

#include <signal.h>

enum { VICTIM = 2 };

static void outlive_the_victim(void) {
    unsigned char *data = allocate(LARGE, 1), byte;
    MPI_Request pending[3];
    MPI_Irecv(&byte, 1, MPI_BYTE, VICTIM, 1, WORLD, &pending[0]);
    MPI_Isend(data, LARGE, MPI_BYTE, VICTIM, 1, WORLD, &pending[1]);
    MPI_Issend(data, 1, MPI_BYTE, VICTIM, 1, WORLD, &pending[2]);
    MPI_Send(NULL, 0, MPI_BYTE, VICTIM, SIGNAL_TAG, WORLD);
    for (int i = 0; i < COUNT_OF(pending); i++) {
        int code = MPI_SUCCESS;
        for (int done = 0; rank == 1 && !done && !code;)
            code = MPI_Test(&pending[i], &done, MPI_STATUS_IGNORE);
        CHECK_CLASS(rank == 1 ? code : MPI_Wait(&pending[i], MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
    }
    receive_pattern(SMALL, VICTIM, 0, WORLD);
    CHECK_CLASS(MPI_Recv(data, 1, MPI_BYTE, VICTIM, 0, WORLD, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
    CHECK_CLASS(MPI_Probe(VICTIM, 0, WORLD, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
    CHECK_CLASS(MPI_Ssend(data, 1, MPI_BYTE, VICTIM, 0, WORLD), MPIX_ERR_PROC_FAILED);
    CHECK_CLASS(MPI_Send(data, LARGE, MPI_BYTE, VICTIM, 0, WORLD), MPIX_ERR_PROC_FAILED);
    CHECK_CLASS(MPI_Barrier(WORLD), MPIX_ERR_PROC_FAILED);
    (rank ? send_pattern : receive_pattern)(LARGE, partner, 0, WORLD);
    free(data);
}

static void send_and_die(void) {
    for (int other = 0; other < VICTIM; other++) {
        MPI_Recv(NULL, 0, MPI_BYTE, other, SIGNAL_TAG, WORLD, MPI_STATUS_IGNORE);
        send_pattern(SMALL, other, 0, WORLD);
    }
    sleep_milliseconds(20); /* so that rank 0 is asleep */
    raise(SIGKILL);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    learn_ranks();
    set_errors_return(true);
    if (rank == VICTIM)
        send_and_die();
    outlive_the_victim();
    MPI_Finalize();
    printf("rank %d survived\n", rank);
    return 0;
}
