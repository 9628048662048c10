/* Programs that hang, and twins that only seem to. The argument names one. */
#include "check.h"

#include <pthread.h>
#include <signal.h>
#include <unistd.h>

/* Well past the time that mpiexec needs to find a deadlock. */
enum { LONG_PAUSE_MICROSECONDS = 900000 };

static int rank, size, word;
static char large[1 << 20];

static int receive(int source, int tag, MPI_Comm comm) {
    return MPI_Recv(&word, 1, MPI_INT, source, tag, comm, MPI_STATUS_IGNORE); /* the receive */
}

static void send_word(int destination, int tag, MPI_Comm comm) {
    MPI_Send(&word, 1, MPI_INT, destination, tag, comm);
}

static void ring(void) {
    receive((rank + 1) % size, 0, MPI_COMM_WORLD);
}

static void wrong_tag(void) {
    if (rank == 0)
        send_word(1, 6, MPI_COMM_WORLD);
    if (rank == 1)
        receive(0, 5, MPI_COMM_WORLD);
}

static void wrong_communicator(void) {
    MPI_Comm halo;
    MPI_Comm_dup(MPI_COMM_WORLD, &halo);
    MPI_Comm_set_name(halo, "halo\n\033[1m");
    if (rank == 0)
        send_word(1, 5, MPI_COMM_WORLD);
    else
        receive(0, 5, halo);
}

static void both_send(void) {
    MPI_Send(large, sizeof large, MPI_CHAR, 1 - rank, 3, MPI_COMM_WORLD);
}

static void missing_from_barrier(void) {
    if (rank == 2)
        receive(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void with_own_threads(void) {
    MPI_Win window;
    MPI_Win_create(large, 8, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPIX_Start_progress_thread(MPIX_STREAM_NULL);
    ring();
}

static void *idle(void *unused) {
    pause();
    return unused;
}

static void *join_ring(void *unused) {
    int own;
    MPI_Recv(&own, 1, MPI_INT, (rank + 1) % size, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return unused;
}

static void ring_beside(void *(*other)(void *)) {
    pthread_t thread;
    CHECK_EQUAL(pthread_create(&thread, NULL, other, NULL), 0);
    ring();
}

static void idle_thread(void) {
    ring_beside(idle);
}

static void multiple_all_wait(void) {
    ring_beside(join_ring);
}

/* Each twin ends by itself: rank 0 sends late, for a reason that mpiexec must allow for. */
static void *send_late(void *unused) {
    usleep(LONG_PAUSE_MICROSECONDS);
    send_word(1, 0, MPI_COMM_WORLD);
    return unused;
}

static void answer_rank_0(void) {
    if (rank == 1) {
        receive(0, 0, MPI_COMM_WORLD);
        send_word(0, 0, MPI_COMM_WORLD);
    } else {
        receive(1, 0, MPI_COMM_WORLD);
    }
}

static void computing(void) {
    if (rank == 0)
        send_late(NULL);
    answer_rank_0();
}

static void multiple_late_thread(void) {
    pthread_t thread;
    bool starts = rank == 0 && pthread_create(&thread, NULL, send_late, NULL) == 0;
    answer_rank_0();
    if (starts)
        pthread_join(thread, NULL);
}

static void stopped(void) {
    int pid = getpid();
    MPI_Bcast(&pid, 1, MPI_INT, 1, MPI_COMM_WORLD);
    if (rank == 0) {
        usleep(LONG_PAUSE_MICROSECONDS / 2); /* so that it is stopped after it has stalled */
        kill(pid, SIGSTOP);
        send_word(1, 0, MPI_COMM_WORLD);
        if (fork() == 0) {
            usleep(LONG_PAUSE_MICROSECONDS);
            _exit(kill(pid, SIGCONT));
        }
    }
    answer_rank_0();
}

static int send_when_due(MPIX_Async_thing thing) {
    if (MPI_Wtime() < *(double *)MPIX_Async_get_state(thing))
        return MPIX_ASYNC_NOPROGRESS;
    send_word(1, 0, MPI_COMM_WORLD);
    return MPIX_ASYNC_DONE;
}

static void hook(void) {
    double due = MPI_Wtime() + LONG_PAUSE_MICROSECONDS * 1e-6;
    if (rank == 0)
        MPIX_Async_start(send_when_due, &due, MPIX_STREAM_NULL);
    answer_rank_0();
}

static int query(void *state, MPI_Status *status) {
    (void)state, (void)status;
    return MPI_SUCCESS;
}

static void generalized(void) {
    MPI_Request request;
    MPI_Grequest_start(query, NULL, NULL, NULL, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void one_computes(void) {
    MPI_Barrier(MPI_COMM_WORLD);
    printf("ready\n");
    if (rank == 0)
        pause();
    receive(0, 7, MPI_COMM_WORLD);
}

static void gives_up(void) {
    MPI_Request pending;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Irecv(large, 1, MPI_CHAR, 0, 9, MPI_COMM_WORLD, &pending);
    CHECK_CLASS(receive(0, 4, MPI_COMM_WORLD), MPI_ERR_OTHER);
    send_word(0, 4, MPI_COMM_WORLD);
    CHECK_SUCCESS(receive(0, 4, MPI_COMM_WORLD));
    MPI_Cancel(&pending);
    MPI_Wait(&pending, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv) {
#define PROGRAM(name) \
    { #name, name }
    static const struct {
        const char *name;
        void (*run)(void);
    } programs[] = {
        PROGRAM(ring),
        PROGRAM(wrong_tag),
        PROGRAM(wrong_communicator),
        PROGRAM(both_send),
        PROGRAM(missing_from_barrier),
        PROGRAM(with_own_threads),
        PROGRAM(idle_thread),
        PROGRAM(multiple_all_wait),
        {"multiple_idle_thread", idle_thread},
        PROGRAM(computing),
        PROGRAM(multiple_late_thread),
        PROGRAM(stopped),
        PROGRAM(hook),
        PROGRAM(generalized),
        PROGRAM(one_computes),
        PROGRAM(gives_up),
    };
    int level =
        strncmp(argv[1], "multiple", strlen("multiple")) == 0 ? MPI_THREAD_MULTIPLE : MPI_THREAD_FUNNELED;
    MPI_Init_thread(&argc, &argv, level, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    size_t chosen = 0;
    while (strcmp(programs[chosen].name, argv[1]) != 0)
        CHECK(++chosen < sizeof programs / sizeof *programs);
    programs[chosen].run();
    return MPI_Finalize();
}
