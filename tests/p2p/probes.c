/* Probes and matched probes. Two ranks. */
#include "messages.h"

/* Sends one message of each size, tagged with its place. */
struct batch {
    unsigned char *data[COUNT_OF(sizes)];
    MPI_Request requests[COUNT_OF(sizes)];
};

static void batch_start(struct batch *batch, MPI_Comm comm) {
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        batch->data[i] = pattern_new(sizes[i], i);
        MPI_Isend(batch->data[i], sizes[i], MPI_BYTE, partner, i, comm, &batch->requests[i]);
    }
}

static void batch_finish(struct batch *batch) {
    MPI_Waitall(COUNT_OF(sizes), batch->requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < COUNT_OF(sizes); i++)
        free(batch->data[i]);
    MPI_Barrier(WORLD);
}

static void a_probe_describes_and_leaves_the_message(void) {
    struct batch batch;
    batch_start(&batch, WORLD);
    for (int i = COUNT_OF(sizes) - 1; i >= 0; i--) {
        MPI_Status status;
        for (int flag = 0; !flag;)
            MPI_Iprobe(MPI_ANY_SOURCE, i, WORLD, &flag, &status);
        CHECK_STATUS(status, partner, i, sizes[i]);
        MPI_Probe(partner, MPI_ANY_TAG, WORLD, &status);
        CHECK_STATUS(status, partner, 0, sizes[0]);
        MPI_Probe(partner, i, WORLD, &status);
        CHECK_STATUS(status, partner, i, sizes[i]);
        receive_pattern(sizes[i], partner, i, WORLD);
        CHECK(!is_waiting(partner, i, WORLD));
    }
    batch_finish(&batch);
}

static MPI_Message claim(bool polling, int source, MPI_Comm comm, MPI_Status *status) {
    MPI_Message message;
    if (!polling)
        MPI_Mprobe(source, MPI_ANY_TAG, comm, &message, status);
    for (int flag = !polling; !flag;)
        MPI_Improbe(source, MPI_ANY_TAG, comm, &flag, &message, status);
    return message;
}

static void receive_claimed(bool polling, MPI_Message message, unsigned char *data, int bytes,
                            MPI_Status *status) {
    MPI_Request request;
    if (polling) {
        MPI_Imrecv(data, bytes, MPI_BYTE, &message, &request);
        MPI_Wait(&request, status);
    } else {
        MPI_Mrecv(data, bytes, MPI_BYTE, &message, status);
    }
    CHECK_EQUAL(message, MPI_MESSAGE_NULL);
}

static void a_matched_message_is_hidden_and_outlives_its_communicator(void) {
    for (int polling = 0; polling < 2; polling++) {
        struct batch batch;
        MPI_Comm comm;
        MPI_Message messages[COUNT_OF(sizes)];
        MPI_Status status = {.MPI_ERROR = 0};
        MPI_Comm_dup(WORLD, &comm);
        batch_start(&batch, comm);
        for (int i = 0; i < COUNT_OF(sizes); i++) {
            messages[i] = claim(polling, MPI_ANY_SOURCE, comm, &status);
            CHECK_STATUS(status, partner, i, sizes[i]);
            CHECK(!is_waiting(partner, i, comm) && status.MPI_ERROR == 0);
        }
        MPI_Comm_free(&comm);
        for (int i = COUNT_OF(sizes) - 1; i >= 0; i--) {
            unsigned char *data = allocate((size_t)sizes[i], 1);
            receive_claimed(polling, messages[i], data, sizes[i], &status);
            CHECK_STATUS(status, partner, i, sizes[i]);
            pattern_check(data, sizes[i], i);
            free(data);
        }
        batch_finish(&batch);
    }
}

static void a_posted_receive_comes_before_a_probe(void) {
    unsigned char data[SMALL];
    MPI_Request request;
    MPI_Status status;
    MPI_Irecv(data, SMALL, MPI_BYTE, partner, 1, WORLD, &request);
    MPI_Barrier(WORLD);
    send_pattern(SMALL, partner, 1, WORLD);
    send_pattern(1, partner, 1, WORLD);
    MPI_Probe(partner, 1, WORLD, &status);
    CHECK_STATUS(status, partner, 1, 1);
    receive_pattern(1, partner, 1, WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    pattern_check(data, SMALL, 1);
}

static void wildcards_do_not_see_collectives(void) {
    int flag, sum;
    MPI_Message message;
    MPI_Request request;
    MPI_Barrier(WORLD);
    MPI_Iallreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, WORLD, &request);
    do {
        MPI_Improbe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &flag, &message, MPI_STATUS_IGNORE);
        CHECK(!flag && !is_waiting(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD));
    } while (!is_complete(request));
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQUAL(sum, 1);
    MPI_Barrier(WORLD);
}

static void the_null_process_always_has_an_empty_message(void) {
    MPI_Status statuses[6];
    int flag;
    MPI_Probe(MPI_PROC_NULL, 1, WORLD, &statuses[4]);
    MPI_Iprobe(MPI_PROC_NULL, 1, WORLD, &flag, &statuses[5]);
    CHECK(flag);
    for (int polling = 0; polling < 2; polling++) {
        unsigned char data = 3;
        MPI_Message message = claim(polling, MPI_PROC_NULL, WORLD, &statuses[polling]);
        CHECK_EQUAL(message, MPI_MESSAGE_NO_PROC);
        receive_claimed(polling, message, &data, 1, &statuses[2 + polling]);
        CHECK_EQUAL(data, 3);
    }
    for (int i = 0; i < COUNT_OF(statuses); i++)
        CHECK_STATUS(statuses[i], MPI_PROC_NULL, MPI_ANY_TAG, 0);
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {
        CASE(a_probe_describes_and_leaves_the_message),
        CASE(a_matched_message_is_hidden_and_outlives_its_communicator),
        CASE(a_posted_receive_comes_before_a_probe),
        CASE(wildcards_do_not_see_collectives),
        CASE(the_null_process_always_has_an_empty_message),
    };
    return run_at_level(MPI_THREAD_SINGLE, cases, COUNT_OF(cases), argc, argv);
}
