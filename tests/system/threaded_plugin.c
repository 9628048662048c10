/* For late_loader: threads trade messages on one communicator, and each keeps its own thread-local state. */
#include "check.h"

#include <pthread.h>

enum { THREADS = 3, ROUNDS = 700 };

static void *trade(void *argument) {
    int tag = *(int *)argument, rank, got;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Sendrecv(&(int){round * THREADS + tag}, 1, MPI_INT, 1 - rank, tag, &got, 1, MPI_INT, 1 - rank,
                     tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK_EQUAL(got, round * THREADS + tag);
    }
    return NULL;
}

int run(void) {
    pthread_t threads[THREADS];
    int tags[THREADS];
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &(int){0});
    for (int i = 0; i < THREADS; i++) {
        tags[i] = i;
        CHECK_EQUAL(pthread_create(&threads[i], NULL, trade, &tags[i]), 0);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    return MPI_Finalize();
}
