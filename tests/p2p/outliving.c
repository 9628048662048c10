/* Sends that outlive their communicator, their receiver, or their time limit. test_outliving.py runs each
 * case by name, with a folder through which the two sides take turns outside MPI. */
#include "messages.h"

#include <fcntl.h>
#include <unistd.h>

enum { RECEIVED_TAG = 1, UNRECEIVED_TAG, MANY = 700 };

static char **arguments;

static void leave_mark(const char *name) {
    CHECK_EQUAL(close(creat(name, 0600)), 0);
}

static void await_mark(const char *name) {
    while (access(name, F_OK) != 0)
        sleep_milliseconds(1);
}

struct sends {
    MPI_Request requests[2 * COUNT_OF(sizes) + MANY];
    int count;
};

static void start_sends(struct sends *sends, int tag, int extra, int destination, MPI_Comm comm) {
    static unsigned char data[UNRECEIVED_TAG + 1][LARGE];
    pattern_fill(data[tag], LARGE, tag);
    sends->count = 0;
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        MPI_Isend(data[tag], sizes[i], MPI_BYTE, destination, tag, comm, &sends->requests[sends->count++]);
        MPI_Issend(data[tag], sizes[i], MPI_BYTE, destination, tag, comm, &sends->requests[sends->count++]);
    }
    for (int i = 0; i < extra; i++)
        MPI_Isend(data[tag], 3000, MPI_BYTE, destination, tag, comm, &sends->requests[sends->count++]);
}

static void receive_sends(int source, MPI_Comm comm) {
    for (int i = 0; i < 2 * COUNT_OF(sizes); i++)
        receive_pattern(sizes[i / 2], source, RECEIVED_TAG, comm);
}

static void cancel_all(struct sends *sends, bool expected) {
    for (int i = 0; i < sends->count; i++) {
        MPI_Status status;
        MPI_Cancel(&sends->requests[i]);
        MPI_Wait(&sends->requests[i], &status);
        if (was_cancelled(&status) != expected)
            FAIL("send %d says that it was%s cancelled", i, expected ? " not" : "");
    }
}

/* Some sends are received, some arrive and are not, and some start only once the receiver has gone. */
static void send_and_cancel(int destination, MPI_Comm comm) {
    static struct sends received, early, late;
    start_sends(&received, RECEIVED_TAG, 0, destination, comm);
    start_sends(&early, UNRECEIVED_TAG, MANY, destination, comm);
    while (access("gone", F_OK) != 0)
        is_waiting(destination, 0, comm);
    start_sends(&late, UNRECEIVED_TAG, MANY, destination, comm);
    cancel_all(&late, true);
    cancel_all(&received, false);
    cancel_all(&early, true);
    leave_mark("cancelled");
}

static void cancel_after_free(void) {
    MPI_Comm comm;
    MPI_Init(NULL, NULL);
    learn_ranks();
    MPI_Comm_dup(WORLD, &comm);
    if (rank == 0)
        send_and_cancel(1, comm);
    else
        receive_sends(0, comm);
    MPI_Comm_free(&comm);
    leave_mark("gone");
    MPI_Finalize();
}

static MPI_Comm open_session(MPI_Session *session) {
    MPI_Group group;
    MPI_Comm comm;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, session);
    MPI_Group_from_session_pset(*session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "outliving", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Group_free(&group);
    MPI_Comm_rank(comm, &rank);
    return comm;
}

static void cancel_after_session(void) {
    MPI_Session session;
    MPI_Comm comm = open_session(&session);
    if (rank == 0)
        send_and_cancel(1, comm);
    else
        receive_sends(0, comm);
    MPI_Comm_free(&comm);
    MPI_Session_finalize(&session);
    leave_mark("gone");
}

/* What was left in the rings must not disturb the next session. */
static void cancel_between_sessions(void) {
    MPI_Session session;
    cancel_after_session();
    await_mark("cancelled");
    MPI_Comm comm = open_session(&session);
    for (int i = 0; i < COUNT_OF(sizes); i++)
        (rank == 0 ? send_pattern : receive_pattern)(sizes[i], 1 - rank, 0, comm);
    MPI_Comm_free(&comm);
    MPI_Session_finalize(&session);
}

/* Returns whether this is the parent. */
static bool meet_child(MPI_Comm *other) {
    MPI_Init(NULL, NULL);
    MPI_Comm_get_parent(other);
    if (*other != MPI_COMM_NULL)
        return false;
    MPI_Comm_spawn(arguments[0], arguments + 1, 1, MPI_INFO_NULL, 0, WORLD, other, MPI_ERRCODES_IGNORE);
    return true;
}

static void cancel_after_child_finalized(void) {
    MPI_Comm other;
    if (meet_child(&other))
        send_and_cancel(0, other);
    else
        receive_sends(0, other);
    MPI_Finalize();
    leave_mark("gone");
}

static void cancel_after_child_freed(void) {
    MPI_Comm other;
    if (meet_child(&other))
        send_and_cancel(0, other);
    else
        receive_sends(0, other);
    MPI_Comm_free(&other);
    leave_mark("gone");
    await_mark("cancelled");
    MPI_Finalize();
}

/* The last buffered message is never received, which must not keep the parent from ending. */
static void buffered_after_free(void) {
    MPI_Comm other;
    if (meet_child(&other)) {
        unsigned char *data = pattern_new(LARGE, RECEIVED_TAG);
        MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
        for (int i = 0; i < COUNT_OF(sizes); i++)
            MPI_Bsend(data, sizes[i], MPI_BYTE, 0, RECEIVED_TAG, other);
        MPI_Bsend(data, LARGE, MPI_BYTE, 0, UNRECEIVED_TAG, other);
        free(data);
        MPI_Comm_free(&other);
        leave_mark("freed");
    } else {
        await_mark("freed");
        for (int i = 0; i < COUNT_OF(sizes); i++)
            receive_pattern(sizes[i], 0, RECEIVED_TAG, other);
    }
    MPI_Finalize();
}

/* Needs TERN_PROGRESS_TIMEOUT. One send has been offered, one is cut off by a full ring, and some have not
 * begun. Each that arrives holds the data of its call, and later messages are not disturbed. */
static void time_limit(void) {
    enum { SENDS = 200, BYTES = 60000 };
    MPI_Request requests[SENDS];
    MPI_Init(NULL, NULL);
    learn_ranks();
    set_errors_return(true);
    unsigned char *data = pattern_new(LARGE, RECEIVED_TAG);
    meet_partner();
    if (rank == 0) {
        await_mark("away");
        for (int i = 0; i < SENDS; i++)
            MPI_Isend(data, i ? BYTES : LARGE, MPI_BYTE, 1, RECEIVED_TAG, WORLD, &requests[i]);
        CHECK_CLASS(MPI_Waitall(SENDS, requests, MPI_STATUSES_IGNORE), MPI_ERR_IN_STATUS);
        memset(data, 0, LARGE);
        leave_mark("failed");
        signal_partner();
        send_pattern(LARGE, 1, 0, WORLD);
    } else {
        MPI_Status status;
        leave_mark("away");
        await_mark("failed");
        do {
            CHECK_SUCCESS(MPI_Recv(data, LARGE, MPI_BYTE, 0, MPI_ANY_TAG, WORLD, &status));
            pattern_check(data, bytes_in(&status), RECEIVED_TAG);
        } while (status.MPI_TAG != SIGNAL_TAG);
        receive_pattern(LARGE, 0, 0, WORLD);
    }
    free(data);
    MPI_Finalize();
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {CASE(cancel_after_free),
                                             CASE(cancel_after_session),
                                             CASE(cancel_between_sessions),
                                             CASE(cancel_after_child_finalized),
                                             CASE(cancel_after_child_freed),
                                             CASE(buffered_after_free),
                                             CASE(time_limit)};
    arguments = argv;
    RUN_CASES(cases, argc, argv);
}
