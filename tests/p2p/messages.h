/* What the tests of messages and of threads share: who is who, and data that tells where it came from. */
#pragma once

#include "check.h"

#include <time.h>

#define WORLD MPI_COMM_WORLD
#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

enum {
    SMALL = 8,
    LARGE = 300 * 1024, /* waits for its receive, under any default */
    SIGNAL_TAG = 32000,
};

/* One size for each way that a message can travel. */
static const int sizes[] = {0, SMALL, 1000, 20000, LARGE};

static int rank, size;
static int partner; /* in tests for two ranks */

static inline void learn_ranks(void) {
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    partner = rank ^ 1;
}

/* All of main, for a test that is a list of cases. */
static inline int run_at_level(int level, const struct test_case *cases, int count, int argc, char **argv) {
    int provided;
    MPI_Init_thread(&argc, &argv, level, &provided);
    CHECK(provided >= level);
    learn_ranks();
    check_run_cases(cases, (size_t)count, argc, argv);
    return MPI_Finalize();
}

static inline void *allocate(size_t count, size_t each) {
    void *memory = calloc(count + 1, each);
    CHECK(memory);
    return memory;
}

static inline unsigned char pattern_at(int position, int seed) {
    return (unsigned char)(position + (position >> 8) * 7 + (position >> 16) + seed * 37 + 1);
}

static inline unsigned char *pattern_fill(unsigned char *data, int bytes, int seed) {
    for (int i = 0; i < bytes; i++)
        data[i] = pattern_at(i, seed);
    return data;
}

static inline unsigned char *pattern_new(int bytes, int seed) {
    return pattern_fill(allocate((size_t)bytes, 1), bytes, seed);
}

static inline void pattern_check(const unsigned char *data, int bytes, int seed) {
    for (int i = 0; i < bytes; i++)
        if (data[i] != pattern_at(i, seed))
            FAIL("byte %d of %d with seed %d is %d, not %d", i, bytes, seed, data[i], pattern_at(i, seed));
}

static inline int bytes_in(const MPI_Status *status) {
    int bytes;
    MPI_Get_count(status, MPI_BYTE, &bytes);
    return bytes;
}

static inline bool was_cancelled(const MPI_Status *status) {
    int cancelled;
    MPI_Test_cancelled(status, &cancelled);
    return cancelled;
}

#define CHECK_STATUS(status, source, tag, bytes)                                   \
    (CHECK_EQUAL((status).MPI_SOURCE, source), CHECK_EQUAL((status).MPI_TAG, tag), \
     CHECK_EQUAL(bytes_in(&(status)), bytes), CHECK(!was_cancelled(&(status))))
#define CHECK_EMPTY(status) CHECK_STATUS(status, MPI_ANY_SOURCE, MPI_ANY_TAG, 0)

/* The seed of these two is the tag. */
static inline void send_pattern(int bytes, int destination, int tag, MPI_Comm comm) {
    unsigned char *data = pattern_new(bytes, tag);
    MPI_Send(data, bytes, MPI_BYTE, destination, tag, comm);
    free(data);
}

static inline void receive_pattern(int bytes, int source, int tag, MPI_Comm comm) {
    MPI_Status status;
    unsigned char *data = allocate((size_t)bytes, 1);
    MPI_Recv(data, bytes, MPI_BYTE, source, tag, comm, &status);
    CHECK_STATUS(status, source, tag, bytes);
    pattern_check(data, bytes, tag);
    free(data);
}

static inline void signal_partner(void) {
    MPI_Send(NULL, 0, MPI_BYTE, partner, SIGNAL_TAG, WORLD);
}

static inline void await_partner(void) {
    MPI_Recv(NULL, 0, MPI_BYTE, partner, SIGNAL_TAG, WORLD, MPI_STATUS_IGNORE);
}

/* Afterwards, each has seen what the other sent before. */
static inline void meet_partner(void) {
    signal_partner();
    await_partner();
}

/* Leaves the request as it is. */
static inline bool is_complete(MPI_Request request) {
    int flag;
    MPI_Request_get_status(request, &flag, MPI_STATUS_IGNORE);
    return flag;
}

static inline bool is_waiting(int source, int tag, MPI_Comm comm) {
    int flag;
    MPI_Iprobe(source, tag, comm, &flag, MPI_STATUS_IGNORE);
    return flag;
}

static inline void set_errors_return(bool they_return) {
    MPI_Comm_set_errhandler(WORLD, they_return ? MPI_ERRORS_RETURN : MPI_ERRORS_ARE_FATAL);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, they_return ? MPI_ERRORS_RETURN : MPI_ERRORS_ARE_FATAL);
}

static inline void sleep_milliseconds(int milliseconds) {
    struct timespec left = {milliseconds / 1000, milliseconds % 1000 * 1000000L};
    while (nanosleep(&left, &left)) {
    }
}

static inline double seconds_on(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}
