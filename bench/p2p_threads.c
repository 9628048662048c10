/* The rate of 8-byte messages between pairs of threads or of processes. Rank 2i streams to rank 2i + 1, once
 * for each thread, on a communicator for each. So these two compare threads with processes:
 *
 *   mpiexec -n 2 p2p_threads --threads 4
 *   mpiexec -n 8 p2p_threads --single
 *
 * --single asks for MPI_THREAD_SINGLE; --shared puts all threads on one communicator; --parked adds a thread
 * that waits in MPI_Mprobe throughout; --self has each thread send to itself, which needs one core a
 * thread. */
#include "timing.h"

#include <pthread.h>
#include <stdbool.h>

enum { WINDOW = 64, MOST_THREADS = 64 };

static struct {
    long threads;
    bool single, shared, parked, self;
} options = {.threads = 1};

static int rank, size;

static struct worker {
    pthread_t thread;
    MPI_Comm comm;
    int tag;
    long rounds;
} workers[MOST_THREADS];

static void *stream(void *argument) {
    const struct worker *worker = argument;
    bool sends = options.self || rank % 2 == 0, receives = options.self || rank % 2 == 1;
    int other = options.self ? rank : rank ^ 1;
    double out[WINDOW] = {0}, in[WINDOW];
    MPI_Request requests[2 * WINDOW];
    MPI_Status statuses[2 * WINDOW];
    for (long round = 0; round < worker->rounds; round++) {
        int count = 0;
        for (int i = 0; receives && i < WINDOW; i++)
            MPI_Irecv(&in[i], 1, MPI_DOUBLE, other, worker->tag, worker->comm, &requests[count++]);
        for (int i = 0; sends && i < WINDOW; i++)
            MPI_Isend(&out[i], 1, MPI_DOUBLE, other, worker->tag, worker->comm, &requests[count++]);
        MPI_Waitall(count, requests, statuses);
        if (!sends)
            MPI_Send(NULL, 0, MPI_BYTE, other, worker->tag, worker->comm);
        if (!receives)
            MPI_Recv(NULL, 0, MPI_BYTE, other, worker->tag, worker->comm, MPI_STATUS_IGNORE);
    }
    return NULL;
}

static void start_thread(pthread_t *thread, void *(*run)(void *), void *argument) {
    if (pthread_create(thread, NULL, run, argument) != 0) {
        fprintf(stderr, "cannot start a thread\n");
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

/* A round is many windows, so that starting the threads counts for little. */
enum { WINDOWS_A_ROUND = 4000 };

static void stream_on_all_threads(void *state, long rounds) {
    (void)state;
    for (int i = 0; i < options.threads; i++)
        workers[i].rounds = rounds * WINDOWS_A_ROUND;
    for (int i = 1; i < options.threads; i++)
        start_thread(&workers[i].thread, stream, &workers[i]);
    stream(&workers[0]);
    for (int i = 1; i < options.threads; i++)
        pthread_join(workers[i].thread, NULL);
}

static void *park(void *unused) {
    MPI_Message message;
    MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &message, MPI_STATUS_IGNORE);
    MPI_Mrecv(NULL, 0, MPI_BYTE, &message, MPI_STATUS_IGNORE);
    return unused;
}

static void measure(void) {
    pthread_t parked;
    bool is_parked = options.parked;
    for (int i = 0; i < options.threads; i++) {
        workers[i] = (struct worker){.comm = workers[0].comm, .tag = i};
        if (i == 0 || !options.shared)
            MPI_Comm_dup(MPI_COMM_WORLD, &workers[i].comm);
    }
    if (is_parked)
        start_thread(&parked, park, NULL);
    double seconds = timing_median(stream_on_all_threads, NULL);
    long streams = options.threads * (options.self ? size : size / 2);
    if (rank == 0)
        printf("%ld streams in %d processes: %.1f million messages a second\n", streams, size,
               (double)(streams * WINDOW * WINDOWS_A_ROUND) / seconds / 1e6);
    if (is_parked) {
        MPI_Send(NULL, 0, MPI_BYTE, rank, 0, MPI_COMM_WORLD);
        pthread_join(parked, NULL);
    }
    for (int i = 0; i < (options.shared ? 1 : options.threads); i++)
        MPI_Comm_free(&workers[i].comm);
}

static bool parse(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        bool *flag = strcmp(argv[i], "--single") == 0   ? &options.single
                     : strcmp(argv[i], "--shared") == 0 ? &options.shared
                     : strcmp(argv[i], "--parked") == 0 ? &options.parked
                     : strcmp(argv[i], "--self") == 0   ? &options.self
                                                        : NULL;
        if (flag)
            *flag = true;
        else if (strcmp(argv[i], "--threads") == 0 && i + 1 < argc)
            options.threads = timing_parse_count(argv[++i]);
        else
            return false;
    }
    return options.threads >= 1 && options.threads <= MOST_THREADS &&
           !(options.single && (options.threads > 1 || options.parked));
}

int main(int argc, char **argv) {
    bool usable = parse(argc, argv);
    int level = options.single ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE, provided;
    MPI_Init_thread(&argc, &argv, level, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    usable = usable && provided >= level && (options.self || size % 2 == 0);
    if (usable)
        measure();
    else if (rank == 0)
        fprintf(stderr,
                "usage: mpiexec -n EVEN p2p_threads [--single | [--threads 1..%d] [--shared] [--parked]] "
                "[--self]\n",
                MOST_THREADS);
    MPI_Finalize();
    return usable ? 0 : 2;
}
