/* Every form of wait, test and get_status, and freeing and cancelling requests. Two ranks. */
#include "messages.h"

/* A null request, an inactive one, and three receives from this rank itself, whose tags are their places. */
enum { INACTIVE = 1, FIRST_ACTIVE = 2, SET_SIZE = 5 };

static MPI_Request set[SET_SIZE];
static MPI_Status statuses[SET_SIZE];
static int values[SET_SIZE], places[SET_SIZE];

static void set_open(void) {
    set[0] = MPI_REQUEST_NULL;
    MPI_Recv_init(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF, &set[INACTIVE]);
    for (int i = FIRST_ACTIVE; i < SET_SIZE; i++)
        MPI_Irecv(&values[i], 1, MPI_INT, 0, i, MPI_COMM_SELF, &set[i]);
    memset(statuses, 0x55, sizeof statuses);
    memset(values, 0, sizeof values);
}

static void deliver(int place) {
    MPI_Ssend(&place, 1, MPI_INT, 0, place, MPI_COMM_SELF);
}

static void check_reported(const MPI_Status *status, int place, bool freed) {
    CHECK_STATUS(*status, 0, place, sizeof(int));
    CHECK_EQUAL(values[place], place);
    CHECK_EQUAL(set[place] == MPI_REQUEST_NULL, freed);
}

static void check_all_reported(bool freed) {
    for (int i = 0; i < FIRST_ACTIVE; i++)
        CHECK_EMPTY(statuses[i]);
    for (int i = FIRST_ACTIVE; i < SET_SIZE; i++)
        check_reported(&statuses[i], i, freed);
    for (int i = 0; i < SET_SIZE; i++)
        CHECK_EQUAL(statuses[i].MPI_ERROR, MPI_SUCCESS);
}

static void set_close(void) {
    for (int i = FIRST_ACTIVE; i < SET_SIZE; i++)
        if (!is_complete(set[i]))
            deliver(i);
    MPI_Waitall(SET_SIZE, set, MPI_STATUSES_IGNORE);
    MPI_Request_free(&set[INACTIVE]);
}

static void single_forms(void) {
    int flag;
    set_open();
    for (int i = 0; i < FIRST_ACTIVE; i++) {
        MPI_Wait(&set[i], &statuses[0]);
        MPI_Test(&set[i], &flag, &statuses[1]);
        CHECK(flag);
        MPI_Request_get_status(set[i], &flag, &statuses[2]);
        CHECK(flag);
        for (int form = 0; form < 3; form++)
            CHECK_EMPTY(statuses[form]);
    }
    MPI_Test(&set[3], &flag, statuses);
    CHECK(!flag && !is_complete(set[3]));
    deliver(3);
    MPI_Request_get_status(set[3], &flag, statuses);
    CHECK(flag);
    check_reported(statuses, 3, false);
    MPI_Test(&set[3], &flag, &statuses[1]);
    CHECK(flag);
    check_reported(&statuses[1], 3, true);
    set_close();
}

static void any_forms(void) {
    int flag, place;
    set_open();
    MPI_Testany(SET_SIZE, set, &place, &flag, statuses);
    CHECK(!flag && place == MPI_UNDEFINED);
    MPI_Request_get_status_any(SET_SIZE, set, &place, &flag, statuses);
    CHECK(!flag && place == MPI_UNDEFINED);
    deliver(3);
    MPI_Request_get_status_any(SET_SIZE, set, &place, &flag, statuses);
    CHECK(flag && place == 3);
    check_reported(statuses, 3, false);
    MPI_Testany(SET_SIZE, set, &place, &flag, &statuses[1]);
    CHECK(flag && place == 3);
    check_reported(&statuses[1], 3, true);
    deliver(4);
    MPI_Waitany(SET_SIZE, set, &place, statuses);
    CHECK_EQUAL(place, 4);
    check_reported(statuses, 4, true);
    set_close();
}

static void some_forms(void) {
    int count;
    set_open();
    MPI_Testsome(SET_SIZE, set, &count, places, statuses);
    CHECK_EQUAL(count, 0);
    MPI_Request_get_status_some(SET_SIZE, set, &count, places, statuses);
    CHECK_EQUAL(count, 0);
    deliver(4);
    deliver(2);
    for (int freed = 0; freed < 2; freed++) {
        if (freed)
            MPI_Testsome(SET_SIZE, set, &count, places, statuses);
        else
            MPI_Request_get_status_some(SET_SIZE, set, &count, places, statuses);
        CHECK(count == 2 && places[0] * places[1] == 8);
        check_reported(&statuses[0], places[0], freed);
        check_reported(&statuses[1], places[1], freed);
    }
    deliver(3);
    MPI_Waitsome(SET_SIZE, set, &count, places, statuses);
    CHECK(count == 1 && places[0] == 3);
    check_reported(statuses, 3, true);
    set_close();
}

static void all_forms(void) {
    int flag;
    set_open();
    deliver(2);
    deliver(4);
    MPI_Testall(SET_SIZE, set, &flag, statuses);
    CHECK(!flag && set[2] != MPI_REQUEST_NULL && set[4] != MPI_REQUEST_NULL);
    MPI_Request_get_status_all(SET_SIZE, set, &flag, statuses);
    CHECK(!flag);
    deliver(3);
    MPI_Request_get_status_all(SET_SIZE, set, &flag, statuses);
    CHECK(flag);
    check_all_reported(false);
    memset(statuses, 0x55, sizeof statuses);
    MPI_Testall(SET_SIZE, set, &flag, statuses);
    CHECK(flag);
    check_all_reported(true);
    set_close();
    set_open();
    for (int i = FIRST_ACTIVE; i < SET_SIZE; i++)
        deliver(i);
    MPI_Waitall(SET_SIZE, set, statuses);
    check_all_reported(true);
    set_close();
}

static void sets_with_nothing_active(void) {
    set_open();
    for (int count = 0; count <= FIRST_ACTIVE; count++) {
        int flags[4] = {0}, answers[6] = {0};
        MPI_Waitany(count, set, &answers[0], &statuses[0]);
        MPI_Testany(count, set, &answers[1], &flags[0], &statuses[1]);
        MPI_Request_get_status_any(count, set, &answers[2], &flags[1], &statuses[2]);
        for (int form = 0; form < 3; form++)
            CHECK_EMPTY(statuses[form]);
        MPI_Waitsome(count, set, &answers[3], places, statuses);
        MPI_Testsome(count, set, &answers[4], places, statuses);
        MPI_Request_get_status_some(count, set, &answers[5], places, statuses);
        MPI_Testall(count, set, &flags[2], statuses);
        MPI_Request_get_status_all(count, set, &flags[3], statuses);
        for (int i = 0; i < COUNT_OF(answers); i++)
            CHECK_EQUAL(answers[i], MPI_UNDEFINED);
        CHECK(flags[0] && flags[1] && flags[2] && flags[3]);
    }
    set_close();
}

enum { POLLING_FORMS = 8 };

static bool poll_in_form(int form, MPI_Request *request) {
    int found = 0, place;
    switch (form) {
    case 0:
        MPI_Test(request, &found, statuses);
        break;
    case 1:
        MPI_Testany(1, request, &place, &found, statuses);
        break;
    case 2:
        MPI_Testsome(1, request, &found, places, statuses);
        break;
    case 3:
        MPI_Testall(1, request, &found, statuses);
        break;
    case 4:
        MPI_Request_get_status(*request, &found, statuses);
        break;
    case 5:
        MPI_Request_get_status_any(1, request, &place, &found, statuses);
        break;
    case 6:
        MPI_Request_get_status_some(1, request, &found, places, statuses);
        break;
    default:
        MPI_Request_get_status_all(1, request, &found, statuses);
    }
    return found;
}

static void polling_alone_makes_progress(void) {
    for (int form = 0; form < POLLING_FORMS; form++) {
        unsigned char *data = pattern_new(LARGE, rank ? -1 : form);
        MPI_Request request;
        if (rank == 0)
            MPI_Isend(data, LARGE, MPI_BYTE, partner, 0, WORLD, &request);
        else
            MPI_Irecv(data, LARGE, MPI_BYTE, partner, 0, WORLD, &request);
        while (!poll_in_form(form, &request)) {
        }
        pattern_check(data, LARGE, form);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        free(data);
    }
}

static void freed_requests_still_finish(void) {
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        unsigned char *data = pattern_new(sizes[i], i);
        MPI_Request request;
        MPI_Isend(data, sizes[i], MPI_BYTE, partner, i, WORLD, &request);
        MPI_Request_free(&request);
        CHECK_EQUAL(request, MPI_REQUEST_NULL);
        receive_pattern(sizes[i], partner, i, WORLD);
        meet_partner();
        free(data);
    }
}

static bool cancel(MPI_Request *request) {
    MPI_Status status;
    MPI_Cancel(request);
    MPI_Wait(request, &status);
    return was_cancelled(&status);
}

static void a_cancelled_receive_leaves_the_message(void) {
    for (int wild = 0; wild < 4; wild++) {
        MPI_Request request;
        int value = 9;
        MPI_Irecv(&value, 1, MPI_INT, wild & 1 ? MPI_ANY_SOURCE : partner, wild & 2 ? MPI_ANY_TAG : 0, WORLD,
                  &request);
        CHECK(cancel(&request));
        MPI_Barrier(WORLD);
        send_pattern(SMALL, partner, 0, WORLD);
        receive_pattern(SMALL, partner, 0, WORLD);
        CHECK_EQUAL(value, 9);
    }
}

static void a_persistent_receive_starts_again_after_a_cancel(void) {
    unsigned char data[SMALL];
    MPI_Request request;
    MPI_Recv_init(data, SMALL, MPI_BYTE, partner, 0, WORLD, &request);
    MPI_Start(&request);
    CHECK(cancel(&request));
    MPI_Start(&request);
    meet_partner();
    send_pattern(SMALL, partner, 0, WORLD);
    meet_partner();
    CHECK(!cancel(&request));
    pattern_check(data, SMALL, 0);
    MPI_Request_free(&request);
}

/* The standard lets a cancel fail only if the send completes. One that waits for a receive cannot. */
static void a_send_is_cancelled_or_delivered(void) {
    for (int i = 0; i < 4 * COUNT_OF(sizes); i++) {
        int bytes = sizes[i / 4], other = i & 2 ? rank : partner;
        bool synchronous = i & 1;
        unsigned char *data = pattern_new(bytes, i);
        MPI_Request request;
        (synchronous ? MPI_Issend : MPI_Isend)(data, bytes, MPI_BYTE, other, i, WORLD, &request);
        int cancelled = cancel(&request);
        CHECK(cancelled || (!synchronous && bytes < LARGE));
        MPI_Sendrecv_replace(&cancelled, 1, MPI_INT, other, SIGNAL_TAG, other, SIGNAL_TAG, WORLD,
                             MPI_STATUS_IGNORE);
        if (!cancelled)
            receive_pattern(bytes, other, i, WORLD);
        CHECK(!is_waiting(other, i, WORLD));
        free(data);
    }
}

static void a_cancel_races_with_the_receive(void) {
    for (int round = 0; round < 200; round++) {
        int bytes = sizes[round % COUNT_OF(sizes)], cancelled;
        unsigned char *data = pattern_new(bytes, rank ? -1 : round);
        MPI_Request request;
        if (rank == 0) {
            MPI_Issend(data, bytes, MPI_BYTE, 1, round, WORLD, &request);
            cancelled = cancel(&request);
            MPI_Send(&cancelled, 1, MPI_INT, 1, SIGNAL_TAG, WORLD);
        } else {
            if (round % 3)
                is_waiting(0, round, WORLD);
            MPI_Irecv(data, bytes, MPI_BYTE, 0, round, WORLD, &request);
            MPI_Recv(&cancelled, 1, MPI_INT, 0, SIGNAL_TAG, WORLD, MPI_STATUS_IGNORE);
            CHECK_EQUAL(cancel(&request), cancelled);
            pattern_check(data, bytes, cancelled ? -1 : round);
        }
        free(data);
    }
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {
        CASE(single_forms),
        CASE(any_forms),
        CASE(some_forms),
        CASE(all_forms),
        CASE(sets_with_nothing_active),
        CASE(polling_alone_makes_progress),
        CASE(freed_requests_still_finish),
        CASE(a_cancelled_receive_leaves_the_message),
        CASE(a_persistent_receive_starts_again_after_a_cancel),
        CASE(a_send_is_cancelled_or_delivered),
        CASE(a_cancel_races_with_the_receive),
    };
    return run_at_level(MPI_THREAD_SINGLE, cases, COUNT_OF(cases), argc, argv);
}
