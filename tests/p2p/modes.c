/* The send modes in their blocking, nonblocking and persistent forms, send-receive, and matching. Two
 * ranks. */
#include "messages.h"

typedef int blocking_send(const void *, int, MPI_Datatype, int, int, MPI_Comm);
typedef int request_send(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);

static const struct mode {
    blocking_send *blocking;
    request_send *nonblocking, *persistent;
} modes[] = {{MPI_Send, MPI_Isend, MPI_Send_init},
             {MPI_Ssend, MPI_Issend, MPI_Ssend_init},
             {MPI_Bsend, MPI_Ibsend, MPI_Bsend_init},
             {MPI_Rsend, MPI_Irsend, MPI_Rsend_init}};

enum form { BLOCKING, NONBLOCKING, PERSISTENT, FORM_COUNT };

static void send_in_form(const struct mode *mode, enum form form, int bytes, int destination, int tag) {
    unsigned char *data = pattern_new(bytes, tag);
    MPI_Request request = MPI_REQUEST_NULL;
    if (form == BLOCKING) {
        mode->blocking(data, bytes, MPI_BYTE, destination, tag, WORLD);
    } else if (form == NONBLOCKING) {
        mode->nonblocking(data, bytes, MPI_BYTE, destination, tag, WORLD, &request);
    } else {
        mode->persistent(data, bytes, MPI_BYTE, destination, tag, WORLD, &request);
        MPI_Start(&request);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (form == PERSISTENT)
        MPI_Request_free(&request);
    CHECK_EQUAL(request, MPI_REQUEST_NULL);
    memset(data, 0, (size_t)bytes);
    free(data);
}

static void detach(void) {
    void *buffer;
    int bytes;
    MPI_Buffer_detach(&buffer, &bytes);
}

static void exchange_in_every_way(int other) {
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    for (int tag = 0; tag < COUNT_OF(modes) * FORM_COUNT * COUNT_OF(sizes); tag++) {
        int bytes = sizes[tag % COUNT_OF(sizes)], way = tag / COUNT_OF(sizes);
        unsigned char *data = allocate((size_t)bytes + 1, 1);
        MPI_Request request;
        MPI_Status status;
        MPI_Irecv(data, bytes + 1, MPI_BYTE, other, tag, WORLD, &request);
        meet_partner();
        send_in_form(&modes[way / FORM_COUNT], (enum form)(way % FORM_COUNT), bytes, other, tag);
        MPI_Wait(&request, &status);
        CHECK_STATUS(status, other, tag, bytes);
        pattern_check(data, bytes, tag);
        CHECK_EQUAL(data[bytes], 0);
        free(data);
    }
    detach();
}

static void every_mode_and_form_delivers(void) {
    exchange_in_every_way(partner);
}

static void a_rank_can_send_to_itself(void) {
    exchange_in_every_way(rank);
}

static void a_synchronous_send_waits_for_its_receive(void) {
    for (int i = 0; i < 2 * COUNT_OF(sizes); i++) {
        int bytes = sizes[i / 2];
        unsigned char *data = pattern_new(bytes, i);
        MPI_Request request;
        (i % 2 ? MPI_Ssend_init : MPI_Issend)(data, bytes, MPI_BYTE, partner, i, WORLD, &request);
        if (i % 2)
            MPI_Start(&request);
        MPI_Probe(partner, i, WORLD, MPI_STATUS_IGNORE);
        meet_partner();
        CHECK(!is_complete(request));
        meet_partner();
        receive_pattern(bytes, partner, i, WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        if (i % 2)
            MPI_Request_free(&request);
        free(data);
    }
}

static void persistent_requests_start_many_times(void) {
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        unsigned char *out = allocate((size_t)sizes[i], 1), *in = allocate((size_t)sizes[i], 1);
        MPI_Request pair[2];
        MPI_Status statuses[2];
        MPI_Recv_init(in, sizes[i], MPI_BYTE, partner, 1, WORLD, &pair[0]);
        MPI_Send_init(out, sizes[i], MPI_BYTE, partner, 1, WORLD, &pair[1]);
        for (int round = 0; round < 4; round++) {
            pattern_fill(out, sizes[i], round);
            MPI_Startall(2, pair);
            MPI_Waitall(2, pair, statuses);
            CHECK_STATUS(statuses[0], partner, 1, sizes[i]);
            pattern_check(in, sizes[i], round);
        }
        MPI_Wait(&pair[0], &statuses[0]);
        CHECK_EMPTY(statuses[0]);
        MPI_Request_free(&pair[0]);
        MPI_Request_free(&pair[1]);
        free(out);
        free(in);
    }
}

enum exchange { SENDRECV, ISENDRECV, REPLACE, IREPLACE, EXCHANGE_COUNT };

static MPI_Status exchange(enum exchange how, const unsigned char *out, unsigned char *in, int bytes, int to,
                           int from) {
    MPI_Status status;
    MPI_Request request;
    if (how == REPLACE || how == IREPLACE)
        memcpy(in, out, (size_t)bytes);
    if (how == SENDRECV)
        MPI_Sendrecv(out, bytes, MPI_BYTE, to, rank, in, bytes, MPI_BYTE, from, MPI_ANY_TAG, WORLD, &status);
    else if (how == ISENDRECV)
        MPI_Isendrecv(out, bytes, MPI_BYTE, to, rank, in, bytes, MPI_BYTE, from, MPI_ANY_TAG, WORLD,
                      &request);
    else if (how == REPLACE)
        MPI_Sendrecv_replace(in, bytes, MPI_BYTE, to, rank, from, MPI_ANY_TAG, WORLD, &status);
    else
        MPI_Isendrecv_replace(in, bytes, MPI_BYTE, to, rank, from, MPI_ANY_TAG, WORLD, &request);
    if (how == ISENDRECV || how == IREPLACE)
        MPI_Wait(&request, &status);
    return status;
}

static void send_receive_swaps_data(void) {
    for (int i = 0; i < 2 * EXCHANGE_COUNT * COUNT_OF(sizes); i++) {
        int bytes = sizes[i / 2 / EXCHANGE_COUNT], other = i % 2 ? rank : partner;
        unsigned char *out = pattern_new(bytes, rank), *in = allocate((size_t)bytes, 1);
        MPI_Status status = exchange((enum exchange)(i / 2 % EXCHANGE_COUNT), out, in, bytes, other, other);
        CHECK_STATUS(status, other, other, bytes);
        pattern_check(in, bytes, other);
        free(out);
        free(in);
    }
}

static void send_receive_shifts_along_a_line(void) {
    for (enum exchange how = SENDRECV; how < EXCHANGE_COUNT; how++) {
        unsigned char *out = pattern_new(LARGE, rank), *in = pattern_new(LARGE, rank);
        MPI_Status status = exchange(how, out, in, LARGE, rank ? MPI_PROC_NULL : 1, rank ? 0 : MPI_PROC_NULL);
        CHECK_STATUS(status, rank ? 0 : MPI_PROC_NULL, rank ? 0 : MPI_ANY_TAG, rank ? LARGE : 0);
        pattern_check(in, LARGE, 0);
        free(out);
        free(in);
    }
}

static void the_null_process_takes_and_gives_nothing(void) {
    for (int way = 0; way < COUNT_OF(modes) * FORM_COUNT; way++)
        send_in_form(&modes[way / FORM_COUNT], (enum form)(way % FORM_COUNT), LARGE, MPI_PROC_NULL, 0);
    int value = 5;
    MPI_Status statuses[3];
    MPI_Request requests[2];
    MPI_Irecv(&value, 1, MPI_INT, MPI_PROC_NULL, 3, WORLD, &requests[0]);
    MPI_Recv_init(&value, 1, MPI_INT, MPI_PROC_NULL, 3, WORLD, &requests[1]);
    MPI_Start(&requests[1]);
    MPI_Waitall(2, requests, statuses);
    MPI_Request_free(&requests[1]);
    MPI_Recv(&value, 1, MPI_INT, MPI_PROC_NULL, 3, WORLD, &statuses[2]);
    for (int i = 0; i < 3; i++)
        CHECK_STATUS(statuses[i], MPI_PROC_NULL, MPI_ANY_TAG, 0);
    CHECK_EQUAL(value, 5);
}

static void the_oldest_matching_receive_wins(void) {
    const int sources[] = {partner, MPI_ANY_SOURCE, partner, MPI_ANY_SOURCE};
    const int tags[] = {7, 7, MPI_ANY_TAG, MPI_ANY_TAG};
    for (int first = 0; first < 8; first++) {
        int values[4], step = first < 4 ? 1 : 3;
        MPI_Request requests[4];
        for (int i = 0, kind = first % 4; i < 4; i++, kind = (kind + step) % 4)
            MPI_Irecv(&values[i], 1, MPI_INT, sources[kind], tags[kind], WORLD, &requests[i]);
        MPI_Barrier(WORLD);
        for (int i = 0; i < 4; i++)
            MPI_Send(&i, 1, MPI_INT, partner, 7, WORLD);
        MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
        for (int i = 0; i < 4; i++)
            CHECK_EQUAL(values[i], i);
    }
}

static void communicators_keep_messages_apart(void) {
    MPI_Comm twin, reversed;
    MPI_Comm_dup(WORLD, &twin);
    MPI_Comm_split(WORLD, 0, -rank, &reversed);
    send_pattern(1, partner, 4, twin);
    send_pattern(2, rank, 4, reversed);
    send_pattern(3, partner, 4, WORLD);
    send_pattern(4, 0, 4, MPI_COMM_SELF);
    receive_pattern(4, 0, 4, MPI_COMM_SELF);
    receive_pattern(3, partner, 4, WORLD);
    receive_pattern(2, rank, 4, reversed);
    receive_pattern(1, partner, 4, twin);
    MPI_Comm_free(&twin);
    MPI_Comm_free(&reversed);
}

static void operations_outlive_their_communicator_and_type(void) {
    int out[3] = {1, 2, 3}, in[3] = {0};
    MPI_Comm twin;
    MPI_Datatype ends;
    MPI_Request requests[2];
    MPI_Comm_dup(WORLD, &twin);
    MPI_Type_vector(2, 1, 2, MPI_INT, &ends);
    MPI_Type_commit(&ends);
    MPI_Recv_init(in, 1, ends, partner, 0, twin, &requests[0]);
    MPI_Ssend_init(out, 1, ends, partner, 0, twin, &requests[1]);
    MPI_Type_free(&ends);
    MPI_Comm_free(&twin);
    MPI_Startall(2, requests);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    CHECK(in[0] == 1 && in[1] == 0 && in[2] == 3);
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

static void the_largest_tag_works(void) {
    int *largest, flag, value = rank;
    MPI_Status status;
    MPI_Comm_get_attr(WORLD, MPI_TAG_UB, &largest, &flag);
    CHECK(flag && *largest >= 32767);
    MPI_Sendrecv_replace(&value, 1, MPI_INT, partner, *largest, partner, MPI_ANY_TAG, WORLD, &status);
    CHECK_STATUS(status, partner, *largest, sizeof value);
    CHECK_EQUAL(value, partner);
}

static void a_status_counts_whole_elements(void) {
    short out[3] = {1, 2, 3}, in[4];
    int count;
    MPI_Status status = {.MPI_ERROR = 12345};
    MPI_Sendrecv_c(out, 3, MPI_SHORT, partner, 0, in, 4, MPI_SHORT, partner, 0, WORLD, &status);
    MPI_Get_count(&status, MPI_SHORT, &count);
    CHECK_EQUAL(count, 3);
    MPI_Get_count(&status, MPI_INT, &count);
    CHECK_EQUAL(count, MPI_UNDEFINED);
    CHECK_EQUAL(status.MPI_ERROR, 12345);
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {
        CASE(every_mode_and_form_delivers),
        CASE(a_rank_can_send_to_itself),
        CASE(a_synchronous_send_waits_for_its_receive),
        CASE(persistent_requests_start_many_times),
        CASE(send_receive_swaps_data),
        CASE(send_receive_shifts_along_a_line),
        CASE(the_null_process_takes_and_gives_nothing),
        CASE(the_oldest_matching_receive_wins),
        CASE(communicators_keep_messages_apart),
        CASE(operations_outlive_their_communicator_and_type),
        CASE(the_largest_tag_works),
        CASE(a_status_counts_whole_elements),
    };
    return run_at_level(MPI_THREAD_SINGLE, cases, COUNT_OF(cases), argc, argv);
}
