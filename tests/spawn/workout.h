/* Traffic of every kind on a communicator, whichever jobs its members belong to. */
#pragma once

#include "check.h"

static inline int rank_in(MPI_Comm comm) {
    int rank;
    MPI_Comm_rank(comm, &rank);
    return rank;
}

static inline int size_of(MPI_Comm comm) {
    int size;
    MPI_Comm_size(comm, &size);
    return size;
}

static inline int remote_size_of(MPI_Comm comm) {
    int size;
    MPI_Comm_remote_size(comm, &size);
    return size;
}

/* The pairs end with NULL. */
static inline MPI_Info info_of(const char *const *pairs) {
    MPI_Info info;
    MPI_Info_create(&info);
    for (; *pairs; pairs += 2)
        MPI_Info_set(info, pairs[0], pairs[1]);
    return info;
}

#define INFO(...) info_of((const char *const[]){__VA_ARGS__, NULL})

static inline void check_error(int code, int error_class, const char *part) {
    char text[MPI_MAX_ERROR_STRING];
    int length;
    CHECK_CLASS(code, error_class);
    MPI_Error_string(code, text, &length);
    CHECK_CONTAINS(text, part);
}

/* Enough messages for each pair to get a ring, and then one of `last_count` ints. */
static inline void greet_remote_group(MPI_Comm inter, int last_count) {
    enum { SMALL_MESSAGES = 20 };
    int rank = rank_in(inter), others = remote_size_of(inter);
    int *mine = calloc(2 * (size_t)last_count, sizeof(int)), *theirs = mine + last_count;
    MPI_Request *sends = calloc((size_t)others, sizeof(MPI_Request));
    for (int round = 0; round <= SMALL_MESSAGES; round++) {
        int count = round < SMALL_MESSAGES ? 1 : last_count;
        mine[count - 1] = 1000 * rank + round;
        for (int other = 0; other < others; other++)
            CHECK_SUCCESS(MPI_Isend(mine, count, MPI_INT, other, round, inter, &sends[other]));
        for (int other = 0; other < others; other++) {
            CHECK_SUCCESS(MPI_Recv(theirs, count, MPI_INT, other, round, inter, MPI_STATUS_IGNORE));
            CHECK_EQUAL(theirs[count - 1], 1000 * other + round);
        }
        for (int other = 0; other < others; other++)
            CHECK_SUCCESS(MPI_Wait(&sends[other], MPI_STATUS_IGNORE));
    }
    free(sends);
    free(mine);
}

static inline void pass_through_window(MPI_Comm comm, MPI_Win window, const int *memory) {
    int rank = rank_in(comm), size = size_of(comm);
    MPI_Win_fence(0, window);
    MPI_Put(&rank, 1, MPI_INT, (rank + 1) % size, 0, 1, MPI_INT, window);
    MPI_Win_fence(0, window);
    CHECK_EQUAL(*memory, (rank + size - 1) % size);
    MPI_Win_free(&window);
}

/* Returns how many members share this one's node. */
static inline int work_out(MPI_Comm comm) {
    int rank = rank_in(comm), size = size_of(comm), own = -1, *allocated;
    for (int round = 0, sum; round < 20; round++) { /* the later ones go through shared memory */
        CHECK_SUCCESS(MPI_Allreduce(&(int){rank + round}, &sum, 1, MPI_INT, MPI_SUM, comm));
        CHECK_EQUAL(sum, size * (size - 1) / 2 + size * round);
    }
    MPI_Win window;
    MPI_Win_create(&own, sizeof own, 1, MPI_INFO_NULL, comm, &window);
    pass_through_window(comm, window, &own);
    MPI_Win_allocate(sizeof(int), 1, MPI_INFO_NULL, comm, &allocated, &window);
    pass_through_window(comm, window, allocated);

    MPI_Comm node;
    MPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    CHECK_SUCCESS(MPI_Win_allocate_shared(sizeof(int), 1, MPI_INFO_NULL, node, &allocated, &window));
    pass_through_window(node, window, allocated);
    int neighbors = size_of(node);
    MPI_Comm_free(&node);
    return neighbors;
}

static inline int work_out_merged(MPI_Comm inter) {
    MPI_Comm merged;
    greet_remote_group(inter, 1 << 18);
    MPI_Intercomm_merge(inter, 0, &merged);
    int neighbors = work_out(merged);
    MPI_Comm_free(&merged);
    return neighbors;
}
