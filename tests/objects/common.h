/* What the tests of objects share. */
#pragma once

#include "check.h"

static inline int rank_in(MPI_Comm comm) {
    int rank;
    CHECK_SUCCESS(MPI_Comm_rank(comm, &rank));
    return rank;
}

static inline int size_of(MPI_Comm comm) {
    int size;
    CHECK_SUCCESS(MPI_Comm_size(comm, &size));
    return size;
}

static inline void start_returning_errors(void) {
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
}

static inline MPI_Info info_with(const char *key, const char *value) {
    MPI_Info info;
    CHECK_SUCCESS(MPI_Info_create(&info));
    CHECK_SUCCESS(MPI_Info_set(info, key, value));
    return info;
}

/* "(absent)" for a missing key. The next call overwrites the text. */
static inline const char *value_of(MPI_Info info, const char *key) {
    static _Thread_local char value[MPI_MAX_INFO_VAL + 1];
    int capacity = sizeof value, found;
    CHECK_SUCCESS(MPI_Info_get_string(info, key, &capacity, value, &found));
    return found ? value : "(absent)";
}

static inline const char *hint_of(MPI_Comm comm, const char *key) {
    MPI_Info info;
    CHECK_SUCCESS(MPI_Comm_get_info(comm, &info));
    const char *value = value_of(info, key);
    MPI_Info_free(&info);
    return value;
}

static inline const char *text_of(int code) {
    static char text[MPI_MAX_ERROR_STRING];
    int length;
    CHECK_SUCCESS(MPI_Error_string(code, text, &length));
    CHECK_EQUAL(length, strlen(text));
    return text;
}

/* A destructor whose state is a counter. */
static inline void count_call(void *counter) {
    ++*(int *)counter;
}

/* Sends `label` to every target, and checks that target i has the label labels[i]. */
static inline void check_members(MPI_Comm comm, int label, int count, const int *labels) {
    enum { MOST = 16 };
    int is_inter, targets, got[MOST];
    MPI_Request requests[2 * MOST];
    CHECK_SUCCESS(MPI_Comm_test_inter(comm, &is_inter));
    CHECK_SUCCESS(is_inter ? MPI_Comm_remote_size(comm, &targets) : MPI_Comm_size(comm, &targets));
    CHECK_EQUAL(targets, count);
    for (int i = 0; i < count; i++) {
        MPI_Irecv(&got[i], 1, MPI_INT, i, 0, comm, &requests[i]);
        MPI_Isend(&label, 1, MPI_INT, i, 0, comm, &requests[count + i]);
    }
    for (int i = 0; i < 2 * count; i++)
        CHECK_SUCCESS(MPI_Wait(&requests[i], MPI_STATUS_IGNORE));
    for (int i = 0; i < count; i++)
        CHECK_EQUAL(got[i], labels[i]);
    CHECK_SUCCESS(MPI_Barrier(comm));
}

#define LIST(...) (int)(sizeof((int[]){__VA_ARGS__}) / sizeof(int)), ((int[]){__VA_ARGS__})
