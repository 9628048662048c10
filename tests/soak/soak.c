/* mpiexec -n RANKS soak SECONDS [SEED]
 *
 * Runs laps of random steps in several threads, on one machine, while ranks are stopped and resumed at
 * random. Fails on a wrong byte, on a lap that does not end, and if a rank holds more at the end than in the
 * middle. */
#include "soak.h"
#include "footprint.h"

#include <malloc.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 3, STEPS_PER_LAP = 40, LONGEST_LAP_SECONDS = 100, MOST_RANKS = 64, REPORT_SECONDS = 60 };

/* Until the pipe is closed. A few pauses are long enough for the others to tell mpiexec that they are
 * stuck. */
static void stop_and_resume(int pipe, struct random random) {
    int pids[MOST_RANKS];
    int count = (int)(read(pipe, pids, sizeof pids) / (ssize_t)sizeof *pids);
    struct pollfd end = {.fd = pipe, .events = POLLIN};
    while (count > 0 && poll(&end, 1, random_below(&random, 100)) == 0) {
        int pid = pids[random_below(&random, count)];
        kill(pid, SIGSTOP);
        poll(&end, 1, random_below(&random, random_below(&random, 50) ? 20 : 800));
        kill(pid, SIGCONT);
    }
}

/* A process of its own, so that it can stop any rank. Gives the pipe that takes their ids. */
static int start_disturber(uint64_t seed) {
    int ends[2];
    CHECK_EQUAL(pipe(ends), 0);
    pid_t child = fork();
    CHECK(child >= 0);
    close(ends[child == 0]);
    if (child == 0) {
        stop_and_resume(ends[0], (struct random){seed});
        _exit(0);
    }
    return ends[1];
}

static _Atomic int lap_seconds;

/* Counts its own wakings, so that time for which the whole job is suspended is no hang. */
static void *watch_laps(void *unused) {
    while (lap_seconds++ < LONGEST_LAP_SECONDS)
        sleep(1);
    FAIL("a lap has not ended in %d seconds", LONGEST_LAP_SECONDS);
    return unused;
}

/* Tern's threads touch a window in an order that other processes enforce, which ThreadSanitizer cannot
 * see. */
#ifdef __SANITIZE_THREAD__
#define step_one_sided step_messages
#endif

static void *run_lap(void *argument) {
    struct worker *worker = argument;
    for (int i = 0; i < STEPS_PER_LAP; i++, worker->step_count++) {
        struct random random = {random_next(&worker->steps)};
        int kind = random_below(&random, 16);
        (kind < 6    ? step_messages
         : kind < 12 ? step_collective
         : kind < 15 ? step_one_sided
                     : step_new_communicator)(worker, &random);
    }
    worker_go_home(worker);
    return NULL;
}

static void run_lap_in_threads(struct worker *workers) {
    pthread_t threads[THREADS];
    lap_seconds = 0;
    for (int i = 1; i < THREADS; i++)
        CHECK_EQUAL(pthread_create(&threads[i], NULL, run_lap, &workers[i]), 0);
    run_lap(&workers[0]);
    for (int i = 1; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

enum gauge { HEAP, PRIVATE, SHARED, MAPPINGS, DESCRIPTORS, GAUGES };

/* Pools and rings fill as they are used, up to their bounds, which a short run has not reached by its
 * middle. */
static const struct {
    const char *name;
    int64_t slack, slack_while_filling;
} gauges[GAUGES] = {
    [HEAP] = {"heap bytes", 512 << 10, 16 << 20},   [PRIVATE] = {"private bytes", 4 << 20, 32 << 20},
    [SHARED] = {"shared bytes", 4 << 20, 64 << 20}, [MAPPINGS] = {"mappings", 32, 512},
    [DESCRIPTORS] = {"descriptors", 8, 256},
};

enum { LAPS_OF_FILLING = 100 };

/* The most that any rank holds. */
static void read_gauges(int64_t *readings) {
    malloc_trim(0);
    struct mallinfo2 heap = mallinfo2();
    struct descriptors descriptors = footprint_descriptors();
    readings[HEAP] = (int64_t)(heap.uordblks + heap.hblkhd);
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    readings[PRIVATE] = readings[MAPPINGS] = 0; /* most of them would be the sanitizer's */
#else
    readings[PRIVATE] = footprint_bytes("/proc/self/status", "RssAnon:");
    readings[MAPPINGS] = footprint_mappings();
#endif
    readings[SHARED] = descriptors.memory_file_bytes;
    readings[DESCRIPTORS] = descriptors.count;
    MPI_Allreduce(MPI_IN_PLACE, readings, GAUGES, MPI_INT64_T, MPI_MAX, MPI_COMM_WORLD);
}

static void report(const struct worker *workers, double seconds, const int64_t *readings) {
    int64_t bytes = 0;
    for (int i = 0; i < THREADS; i++)
        bytes += workers[i].bytes_checked;
    MPI_Allreduce(MPI_IN_PLACE, &bytes, 1, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
    if (workers->base.rank != 0)
        return;
    printf("%4.0f s: %lld steps, %lld MiB checked", seconds, (long long)workers->step_count * THREADS,
           (long long)bytes >> 20);
    for (int i = 0; i < GAUGES; i++)
        printf(", %lld %s", (long long)readings[i], gauges[i].name);
    printf("\n");
    (void)fflush(stdout);
}

static void soak(struct worker *workers, double duration) {
    int64_t readings[GAUGES], early_peaks[GAUGES] = {0}, early_laps = 0;
    double start = MPI_Wtime(), seconds = 0, reported = 0;
    while (seconds < duration || early_laps == 0) {
        bool is_early = seconds <= duration / 2;
        run_lap_in_threads(workers);
        seconds = MPI_Wtime() - start;
        MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
        read_gauges(readings);
        early_laps += is_early;
        for (int i = 0; i < GAUGES && is_early; i++)
            early_peaks[i] = readings[i] > early_peaks[i] ? readings[i] : early_peaks[i];
        if (seconds >= reported + REPORT_SECONDS || seconds >= duration)
            report(workers, reported = seconds, readings);
    }
    for (int i = 0; i < GAUGES; i++)
        if (readings[i] >
            early_peaks[i] + (early_laps < LAPS_OF_FILLING ? gauges[i].slack_while_filling : gauges[i].slack))
            FAIL("%s grew from %lld to %lld", gauges[i].name, (long long)early_peaks[i],
                 (long long)readings[i]);
}

int main(int argc, char **argv) {
    char *end = NULL;
    double duration = argc > 1 ? strtod(argv[1], &end) : 0;
    if (!end || !(duration > 0) || *end || argc > 3)
        FAIL("usage: soak SECONDS [SEED]");
    uint64_t seed = argc > 2 ? strtoull(argv[2], NULL, 0) : 1;
    int disturber = start_disturber(seed), level, pids[MOST_RANKS];
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    struct team world = team_of(MPI_COMM_WORLD);
    CHECK(level == MPI_THREAD_MULTIPLE && world.size <= MOST_RANKS);
    MPI_Gather(&(int){getpid()}, 1, MPI_INT, pids, 1, MPI_INT, 0, world.comm);
    if (world.rank == 0)
        CHECK(write(disturber, pids, (size_t)world.size * sizeof *pids) > 0);

    struct worker workers[THREADS];
    for (int i = 0; i < THREADS; i++) {
        MPI_Comm own;
        MPI_Comm_dup(world.comm, &own);
        workers[i] = (struct worker){
            .number = i, .steps = {key_for(seed, i, 0)}, .base = team_of(own), .window = MPI_WIN_NULL};
        workers[i].team = workers[i].base;
    }
    pthread_t watchdog;
    CHECK_EQUAL(pthread_create(&watchdog, NULL, watch_laps, NULL), 0);
    pthread_detach(watchdog);
    soak(workers, duration);
    for (int i = 0; i < THREADS; i++)
        MPI_Comm_free(&workers[i].base.comm);
    close(disturber);
    wait(NULL);
    return MPI_Finalize();
}
