/* What makes the calls one-sided. A broken promise shows as a hang, since the other side goes on only after
 * the calls have returned. */
#include "flavors.h"

#include <dirent.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <unistd.h>

enum { LARGE = 1 << 19, SMALL_PUTS = 3000, SLOTS = 2 * LARGE + SMALL_PUTS + 8 };

static int count_helpers(void) {
    int count = 0;
    DIR *tasks = opendir("/proc/self/task");
    for (struct dirent *task; (task = readdir(tasks));) {
        char path[300], name[32] = "";
        (void)snprintf(path, sizeof path, "/proc/self/task/%s/comm", task->d_name);
        FILE *file = fopen(path, "r");
        count += file && fgets(name, sizeof name, file) && !strcmp(name, "tern-rma\n");
        if (file)
            (void)fclose(file);
    }
    closedir(tasks);
    return count;
}

static void a_helper_runs_only_where_it_is_needed(void) {
    CHECK_EQUAL(count_helpers(), 0);
    struct window shared = window_open(SHARED, 8);
    CHECK_EQUAL(count_helpers(), 0);
    struct window first = window_open(ALLOCATED, 8), second = window_open(ALLOCATED, 8);
    CHECK_EQUAL(count_helpers(), shared.size < first.size);
    window_close(&second);
    window_close(&first);
    window_close(&shared);
}

/* Every kind of call from rank 0 to rank 1, with more data than rings and sockets hold. */
static struct {
    int given[LARGE], fetched[LARGE];
    int old[3];
    MPI_Request request;
} burst;

static void start_burst(const struct window *window) {
    static const int zero = 0, one = 1;
    MPI_Win win = window->win;
    MPI_Aint at = window->starts[1], cell = sizeof(int), small = at + 2 * LARGE * cell;
    for (int i = 0; i < LARGE; i++)
        burst.given[i] = i + 1;
    memset(burst.old, -1, sizeof burst.old);
    MPI_Put(burst.given, LARGE, MPI_INT, 1, at, LARGE, MPI_INT, win);
    for (int i = 0; i < SMALL_PUTS; i++)
        MPI_Put(&burst.given[i], 1, MPI_INT, 1, small + (8 + i) * cell, 1, MPI_INT, win);
    MPI_Accumulate(burst.given, LARGE, MPI_INT, 1, at + LARGE * cell, LARGE, MPI_INT, MPI_SUM, win);
    MPI_Rget_accumulate(burst.given, LARGE, MPI_INT, burst.fetched, LARGE, MPI_INT, 1, at + LARGE * cell,
                        LARGE, MPI_INT, MPI_SUM, win, &burst.request);
    MPI_Compare_and_swap(&one, &zero, &burst.old[0], MPI_INT, 1, small, win);
    MPI_Fetch_and_op(&one, &burst.old[1], MPI_INT, 1, small, MPI_SUM, win);
    MPI_Get(&burst.old[2], 1, MPI_INT, 1, small + cell, 1, MPI_INT, win);
}

static void check_burst_at_origin(int planted) {
    MPI_Wait(&burst.request, MPI_STATUS_IGNORE);
    CHECK(!memcmp(burst.fetched, burst.given, sizeof burst.given));
    CHECK(!memcmp(burst.old, (int[]){0, 1, planted}, sizeof burst.old));
}

static void check_burst_at_target(const struct window *window, bool has_run) {
    const int *cells = (void *)window->memory;
    for (int i = 0; i < LARGE; i++)
        if (cells[i] != has_run * (i + 1) || cells[LARGE + i] != has_run * 2 * (i + 1))
            FAIL("cell %d is wrong", i);
    for (int i = 0; i < SMALL_PUTS; i++)
        CHECK_EQUAL(cells[2 * LARGE + 8 + i], has_run * (i + 1));
    CHECK_EQUAL(cells[2 * LARGE], has_run * 2);
}

static void stop_process(int pid) {
    char path[64], state = 0;
    (void)snprintf(path, sizeof path, "/proc/%d/stat", pid);
    CHECK_EQUAL(kill(pid, SIGSTOP), 0);
    while (state != 'T') {
        sched_yield();
        FILE *file = fopen(path, "r");
        CHECK(file && fscanf(file, "%*d %*s %c", &state) == 1);
        (void)fclose(file);
    }
}

/* Rank 1 is stopped while rank 0 makes its calls, so not even its helper can take anything. */
static void burst_into_a_stopped_target(const struct window *window, MPI_Group target) {
    int pid;
    MPI_Recv(&pid, 1, MPI_INT, 1, 0, window->comm, MPI_STATUS_IGNORE);
    stop_process(pid);
    if (target == MPI_GROUP_NULL)
        MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, window->win);
    else
        MPI_Win_start(target, 0, window->win);
    start_burst(window);
    CHECK_EQUAL(kill(pid, SIGCONT), 0);
    MPI_Send(NULL, 0, MPI_INT, 1, 0, window->comm);
}

static void let_the_burst_queue_up(const struct window *window) {
    int pid = getpid();
    MPI_Send(&pid, 1, MPI_INT, 0, 0, window->comm);
    MPI_Recv(NULL, 0, MPI_INT, 0, 0, window->comm, MPI_STATUS_IGNORE);
    check_burst_at_target(window, false);
    ((int *)(void *)window->memory)[2 * LARGE + 1] = 42;
}

static void burst_before_the_post(struct window *window) {
    MPI_Group other = window_group_of(window, !window->rank);
    if (window->rank == 0) {
        burst_into_a_stopped_target(window, other);
        /* The work runs once the post arrives, not only in the closing call. */
        MPI_Wait(&burst.request, MPI_STATUS_IGNORE);
        MPI_Win_complete(window->win);
        check_burst_at_origin(42);
    } else if (window->rank == 1) {
        let_the_burst_queue_up(window);
        MPI_Win_post(other, 0, window->win);
        MPI_Win_wait(window->win);
        check_burst_at_target(window, true);
    }
    MPI_Group_free(&other);
}

static void calls_return_before_the_post(void) {
    on_every_flavor(SLOTS * sizeof(int), burst_before_the_post);
}

static void burst_before_the_lock(struct window *window) {
    if (window->flavor == SHARED) /* where a lock also covers loads and stores, and so has to wait */
        return;
    if (window->rank == 0) {
        burst_into_a_stopped_target(window, MPI_GROUP_NULL);
        MPI_Win_unlock(1, window->win);
        check_burst_at_origin(42);
    } else if (window->rank == 1) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, window->win);
        let_the_burst_queue_up(window);
        MPI_Win_unlock(1, window->win);
    }
    window_refresh(window);
    if (window->rank == 1)
        check_burst_at_target(window, true);
}

static void calls_return_before_the_lock_is_free(void) {
    on_every_flavor(SLOTS * sizeof(int), burst_before_the_lock);
}

static const sigset_t *wake_up_signal(void) {
    static sigset_t signals;
    sigaddset(&signals, SIGUSR1);
    return &signals;
}

/* Rank 1 calls nothing of MPI between telling its pid and the signal. */
static void burst_into_a_sleeper(struct window *window) {
    int pid = getpid();
    if (window->rank == 0) {
        MPI_Recv(&pid, 1, MPI_INT, 1, 0, window->comm, MPI_STATUS_IGNORE);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, window->win);
        start_burst(window);
        MPI_Win_flush(1, window->win);
        check_burst_at_origin(0);
        MPI_Win_unlock(1, window->win);
        MPI_Win_lock_all(0, window->win);
        MPI_Get(burst.fetched, LARGE, MPI_INT, 1, window->starts[1], LARGE, MPI_INT, window->win);
        MPI_Win_unlock_all(window->win);
        check_burst_at_origin(0);
        CHECK_EQUAL(kill(pid, SIGUSR1), 0);
    } else if (window->rank == 1) {
        MPI_Ssend(&pid, 1, MPI_INT, 0, 0, window->comm);
        CHECK_EQUAL(sigwaitinfo(wake_up_signal(), NULL), SIGUSR1);
    }
    window_refresh(window);
    if (window->rank == 1)
        check_burst_at_target(window, true);
}

static void passive_target_needs_nothing_from_the_target(void) {
    on_every_flavor(SLOTS * sizeof(int), burst_into_a_sleeper);
}

static void check_same_everywhere(MPI_Win win, MPI_Comm comm) {
    MPI_Win first = win;
    MPI_Bcast(&first, sizeof first, MPI_BYTE, 0, comm);
    CHECK(first == win);
}

static void *make_windows(void *argument) {
    enum { ROUNDS = 12 };
    MPI_Comm comm = *(MPI_Comm *)argument;
    MPI_Win wins[ROUNDS];
    for (int i = 0; i < ROUNDS; i++) {
        MPI_Win_create_dynamic(MPI_INFO_NULL, comm, &wins[i]);
        check_same_everywhere(wins[i], comm);
        if (i % 2)
            MPI_Win_free(&wins[i - 1]);
    }
    for (int i = 1; i < ROUNDS; i += 2)
        MPI_Win_free(&wins[i]);
    return NULL;
}

static void handles_agree_whatever_the_history(void) {
    enum { THREADS = 3, PRIVATE = 9 };
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Win own[PRIVATE];
    for (int i = 0; i < PRIVATE; i++)
        MPI_Win_create(NULL, 0, 1, MPI_INFO_NULL, MPI_COMM_SELF, &own[i]);
    for (int i = rank % 3; i < PRIVATE; i += 3)
        MPI_Win_free(&own[i]);
    pthread_t threads[THREADS];
    MPI_Comm comms[THREADS];
    for (int i = 0; i < THREADS; i++)
        MPI_Comm_split(MPI_COMM_WORLD, i == 2 ? rank / 2 : 0, i ? -rank : rank, &comms[i]);
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, make_windows, &comms[i]);
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        MPI_Comm_free(&comms[i]);
    }
    for (int i = 0; i < PRIVATE; i++)
        if (own[i] != MPI_WIN_NULL)
            MPI_Win_free(&own[i]);
}

enum { SENT_HANDLES = 10 };

/* Uses another rank's handle, perhaps while this rank is still making the window. */
static void *answer_with_bases(void *comm) {
    for (int i = 0; i < SENT_HANDLES; i++) {
        MPI_Win win;
        MPI_Status status;
        long *base;
        int found;
        MPI_Recv(&win, sizeof win, MPI_BYTE, MPI_ANY_SOURCE, 0, *(MPI_Comm *)comm, &status);
        MPI_Win_get_attr(win, MPI_WIN_BASE, &base, &found);
        CHECK(found);
        MPI_Send(&base, sizeof base, MPI_BYTE, status.MPI_SOURCE, 1, *(MPI_Comm *)comm);
    }
    return NULL;
}

static void a_handle_works_everywhere_once_it_exists_anywhere(void) {
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    int rank, size;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    pthread_t thread;
    pthread_create(&thread, NULL, answer_with_bases, &comm);
    for (int i = 0; i < SENT_HANDLES; i++) {
        MPI_Win win;
        long *base, *reported;
        MPI_Win_allocate(8, 8, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win);
        MPI_Sendrecv(&win, sizeof win, MPI_BYTE, (rank + 1) % size, 0, &reported, sizeof reported, MPI_BYTE,
                     (rank + 1) % size, 1, comm, MPI_STATUS_IGNORE);
        MPI_Sendrecv_replace(&reported, sizeof reported, MPI_BYTE, (rank + 1) % size, 0, MPI_ANY_SOURCE, 0,
                             MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK(reported == base);
        MPI_Win_free(&win);
    }
    pthread_join(thread, NULL);
    MPI_Comm_free(&comm);
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {
        CASE(a_helper_runs_only_where_it_is_needed), CASE(calls_return_before_the_post),
        CASE(calls_return_before_the_lock_is_free),  CASE(passive_target_needs_nothing_from_the_target),
        CASE(handles_agree_whatever_the_history),    CASE(a_handle_works_everywhere_once_it_exists_anywhere)};
    int level;
    pthread_sigmask(SIG_BLOCK, wake_up_signal(), NULL);
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    RUN_CASES(cases, argc, argv);
    return MPI_Finalize();
}
