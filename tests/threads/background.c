/* Progress threads, started by a call or by a setting, in a program that asked for no threads. Two ranks. */
#include "team.h"

#include <dirent.h>

static int count_progress_threads(void) {
    int count = 0;
    DIR *threads = opendir("/proc/self/task");
    CHECK(threads);
    for (const struct dirent *entry; (entry = readdir(threads));) {
        char path[300], name[32] = "";
        snprintf(path, sizeof path, "/proc/self/task/%s/comm", entry->d_name);
        FILE *file = entry->d_name[0] == '.' ? NULL : fopen(path, "r");
        if (file) {
            count += fgets(name, sizeof name, file) && strcmp(name, "tern-progress\n") == 0;
            fclose(file);
        }
    }
    closedir(threads);
    return count;
}

/* A thread that has been joined may stay listed for a moment. */
static void await_no_progress_thread(void) {
    while (count_progress_threads())
        sched_yield();
}

/* This thread makes no progress, so another must. */
static void check_moves_by_itself(MPI_Comm comm) {
    unsigned char *out = pattern_new(LARGE, 0), *in = allocate(LARGE, 1);
    int sum;
    MPI_Request requests[3];
    let_waiters_sleep();
    MPI_Irecv(in, LARGE, MPI_BYTE, partner, 0, comm, &requests[0]);
    MPI_Isend(out, LARGE, MPI_BYTE, partner, 0, comm, &requests[1]);
    MPI_Iallreduce(&size, &sum, 1, MPI_INT, MPI_SUM, comm, &requests[2]);
    for (int i = 0; i < COUNT_OF(requests); i++)
        while (!MPIX_Request_is_complete(requests[i]))
            sched_yield();
    pattern_check(in, LARGE, 0);
    CHECK_EQUAL(sum, size * size);
    MPI_Waitall(COUNT_OF(requests), requests, MPI_STATUSES_IGNORE);
    ping_pong(comm, 0, SMALL, 100);
    free(out);
    free(in);
}

static void check_thread_of_the_null_stream(void) {
    MPI_Comm comm;
    CHECK_EQUAL(count_progress_threads(), 1);
    check_moves_by_itself(WORLD);
    comms_new(&comm, 1);
    check_moves_by_itself(comm);
    comms_free(&comm, 1);
    let_waiters_sleep();
    double before = seconds_on(CLOCK_PROCESS_CPUTIME_ID);
    sleep_milliseconds(200);
    CHECK(seconds_on(CLOCK_PROCESS_CPUTIME_ID) - before < 0.01);
}

static void a_thread_runs_until_its_last_stop(void) {
    CHECK_EQUAL(count_progress_threads(), 0);
    MPIX_Start_progress_thread(MPIX_STREAM_NULL);
    MPIX_Start_progress_thread(MPIX_STREAM_NULL);
    MPIX_Stop_progress_thread(MPIX_STREAM_NULL);
    check_thread_of_the_null_stream();
    MPIX_Stop_progress_thread(MPIX_STREAM_NULL);
    await_no_progress_thread();
}

static int note_poll(MPIX_Async_thing thing) {
    *(atomic_bool *)MPIX_Async_get_state(thing) = true;
    return MPIX_ASYNC_DONE;
}

/* Leaves the thread for finalization to end. */
static void a_stream_has_a_thread_of_its_own(void) {
    static atomic_bool was_polled;
    MPIX_Stream stream;
    MPI_Comm comm;
    MPIX_Stream_create(MPI_INFO_NULL, &stream);
    MPIX_Stream_comm_create(WORLD, stream, &comm);
    MPIX_Start_progress_thread(stream);
    check_moves_by_itself(comm);
    let_waiters_sleep();
    MPIX_Async_start(note_poll, &was_polled, stream);
    while (!was_polled)
        sched_yield();
    MPI_Comm_free(&comm);
    MPIX_Stream_free(&stream);
}

int main(int argc, char **argv) {
    static const struct test_case by_call[] = {CASE(a_thread_runs_until_its_last_stop),
                                               CASE(a_stream_has_a_thread_of_its_own)};
    static const struct test_case by_setting[] = {CASE(check_thread_of_the_null_stream)};
    if (getenv("MPIR_CVAR_ASYNC_PROGRESS"))
        run_at_level(MPI_THREAD_SINGLE, by_setting, COUNT_OF(by_setting), argc, argv);
    else
        run_at_level(MPI_THREAD_SINGLE, by_call, COUNT_OF(by_call), argc, argv);
    await_no_progress_thread();
    return 0;
}
