/* The _c twins of the point-to-point calls. Each rank sends to the other. Counts past 2^31 are in
 * limits.c. */
#include "check.h"

enum { LENGTH = 5, TAG = 3 };

typedef int blocking_send(const void *, MPI_Count, MPI_Datatype, int, int, MPI_Comm);
typedef int starting_send(const void *, MPI_Count, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);

static int rank, other, round_number;
static int sent[LENGTH], received[LENGTH + 1];
static char space[sizeof sent + MPI_BSEND_OVERHEAD];

static void next_round(void) {
    round_number++;
    for (int i = 0; i < LENGTH; i++)
        sent[i] = 100 * round_number + 10 * rank + i;
    memset(received, 0, sizeof received);
}

static void check_arrival(const MPI_Status *status) {
    MPI_Count count;
    MPI_Get_count_c(status, MPI_INT, &count);
    CHECK_EQUAL(count, LENGTH);
    CHECK_EQUAL(status->MPI_SOURCE, other);
    for (int i = 0; i < LENGTH; i++)
        CHECK_EQUAL(received[i], 100 * round_number + 10 * other + i);
    CHECK_EQUAL(received[LENGTH], 0);
}

/* When it returns, the other rank's receive is posted too, as the ready mode needs. */
static MPI_Request post_receive(void) {
    MPI_Request request;
    next_round();
    MPI_Irecv_c(received, LENGTH + 1, MPI_INT, other, TAG, MPI_COMM_WORLD, &request);
    MPI_Barrier(MPI_COMM_WORLD);
    return request;
}

static void await_arrival(MPI_Request *request) {
    MPI_Status status;
    MPI_Wait(request, &status);
    check_arrival(&status);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void check_detached(void *address, MPI_Count size) {
    CHECK_EQUAL(address, space);
    CHECK_EQUAL(size, sizeof space);
}

static void every_mode_delivers(void) {
    static blocking_send *const blocking[] = {MPI_Send_c, MPI_Bsend_c, MPI_Ssend_c, MPI_Rsend_c};
    static starting_send *const immediate[] = {MPI_Isend_c, MPI_Ibsend_c, MPI_Issend_c, MPI_Irsend_c};
    static starting_send *const persistent[] = {MPI_Send_init_c, MPI_Bsend_init_c, MPI_Ssend_init_c,
                                                MPI_Rsend_init_c};
    MPI_Buffer_attach_c(space, sizeof space);
    for (int mode = 0; mode < 4; mode++) {
        MPI_Request send, receive = post_receive();
        blocking[mode](sent, LENGTH, MPI_INT, other, TAG, MPI_COMM_WORLD);
        await_arrival(&receive);

        receive = post_receive();
        immediate[mode](sent, LENGTH, MPI_INT, other, TAG, MPI_COMM_WORLD, &send);
        MPI_Wait(&send, MPI_STATUS_IGNORE);
        await_arrival(&receive);

        persistent[mode](sent, LENGTH, MPI_INT, other, TAG, MPI_COMM_WORLD, &send);
        receive = post_receive();
        MPI_Start(&send);
        MPI_Wait(&send, MPI_STATUS_IGNORE);
        MPI_Request_free(&send);
        await_arrival(&receive);
    }
    void *address;
    MPI_Count size;
    MPI_Buffer_detach_c(&address, &size);
    check_detached(address, size);
}

static void a_synchronous_send_waits_for_a_persistent_receive(void) {
    MPI_Request send, receive;
    int done;
    next_round();
    MPI_Recv_init_c(received, LENGTH + 1, MPI_INT, other, TAG, MPI_COMM_WORLD, &receive);
    MPI_Issend_c(sent, LENGTH, MPI_INT, other, TAG, MPI_COMM_WORLD, &send);
    MPI_Probe(other, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Test(&send, &done, MPI_STATUS_IGNORE);
    CHECK(!done);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Start(&receive);
    MPI_Wait(&send, MPI_STATUS_IGNORE);
    await_arrival(&receive);
    MPI_Request_free(&receive);
}

static void exchanges_deliver(void) {
    MPI_Request request;
    MPI_Status status;
    next_round();
    MPI_Isendrecv_c(sent, LENGTH, MPI_INT, other, TAG, received, LENGTH + 1, MPI_INT, other, TAG,
                    MPI_COMM_WORLD, &request);
    await_arrival(&request);

    next_round();
    memcpy(received, sent, sizeof sent);
    MPI_Sendrecv_replace_c(received, LENGTH, MPI_INT, other, TAG, other, TAG, MPI_COMM_WORLD, &status);
    check_arrival(&status);

    next_round();
    memcpy(received, sent, sizeof sent);
    MPI_Isendrecv_replace_c(received, LENGTH, MPI_INT, other, TAG, other, TAG, MPI_COMM_WORLD, &request);
    await_arrival(&request);
}

static MPI_Message send_buffered_and_probe(MPI_Comm comm) {
    MPI_Message message;
    next_round();
    MPI_Bsend_c(sent, LENGTH, MPI_INT, other, TAG, comm);
    MPI_Mprobe(other, TAG, comm, &message, MPI_STATUS_IGNORE);
    return message;
}

static void a_communicator_has_a_buffer(void) {
    MPI_Status status;
    void *address;
    MPI_Count size;
    MPI_Comm_attach_buffer_c(MPI_COMM_WORLD, space, sizeof space);
    MPI_Message message = send_buffered_and_probe(MPI_COMM_WORLD);
    MPI_Mrecv_c(received, LENGTH + 1, MPI_INT, &message, &status);
    check_arrival(&status);
    MPI_Comm_detach_buffer_c(MPI_COMM_WORLD, &address, &size);
    check_detached(address, size);
}

static void a_session_has_a_buffer(void) {
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Request request;
    void *address;
    MPI_Count size;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "large forms", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Session_attach_buffer_c(session, space, sizeof space);
    MPI_Message message = send_buffered_and_probe(comm);
    MPI_Imrecv_c(received, LENGTH + 1, MPI_INT, &message, &request);
    await_arrival(&request);
    MPI_Session_detach_buffer_c(session, &address, &size);
    check_detached(address, size);
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    MPI_Session_finalize(&session);
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {
        CASE(every_mode_delivers),    CASE(a_synchronous_send_waits_for_a_persistent_receive),
        CASE(exchanges_deliver),      CASE(a_communicator_has_a_buffer),
        CASE(a_session_has_a_buffer),
    };
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    other = 1 - rank;
    RUN_CASES(cases, argc, argv);
    return MPI_Finalize();
}
