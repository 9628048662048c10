/* Partitioned communication. Two ranks, of which rank 0 sends unless a case says otherwise. */
#include "team.h"

static MPI_Request pair_init(void *data, int partitions, int count, MPI_Datatype type, int tag) {
    MPI_Request request;
    if (rank == 0)
        MPI_Psend_init(data, partitions, count, type, 1, tag, WORLD, MPI_INFO_NULL, &request);
    else
        MPI_Precv_init(data, partitions, count, type, 0, tag, WORLD, MPI_INFO_NULL, &request);
    return request;
}

static bool has_arrived(MPI_Request request, int partition) {
    int flag;
    MPI_Parrived(request, partition, &flag);
    return flag;
}

static void await_partition(MPI_Request request, int partition) {
    while (!has_arrived(request, partition)) {
    }
}

enum { THREADS = 4 };

static struct {
    MPI_Request request;
    int partitions, each, stride, round;
    int *data;
} job;

static void handle_partitions(int number) {
    for (int partition = job.partitions - 1 - number; partition >= 0; partition -= THREADS) {
        if (rank == 1)
            await_partition(job.request, partition);
        for (int i = partition * job.each; i < (partition + 1) * job.each; i++)
            if (rank == 0)
                job.data[i * job.stride] = i + job.round;
            else
                CHECK_EQUAL(job.data[i * job.stride], i + job.round);
        if (rank == 0)
            MPI_Pready(partition, job.request);
    }
}

static void transfer_by_threads(int partitions, int total, int stride) {
    MPI_Datatype type;
    MPI_Type_create_resized(MPI_INT, 0, stride * (MPI_Aint)sizeof(int), &type);
    MPI_Type_commit(&type);
    job.partitions = partitions;
    job.each = total / partitions;
    job.stride = stride;
    job.data = allocate((size_t)total, (size_t)stride * sizeof(int));
    job.request = pair_init(job.data, partitions, job.each, type, 5);
    MPI_Type_free(&type);
    for (job.round = 1; job.round <= 3; job.round++) {
        MPI_Status status;
        MPI_Start(&job.request);
        team_run(THREADS, handle_partitions);
        MPI_Wait(&job.request, &status);
        if (rank == 1)
            CHECK_STATUS(status, 0, 5, total * (int)sizeof(int));
    }
    MPI_Request_free(&job.request);
    free(job.data);
}

static void threads_fill_and_read_unlike_partitions(void) {
    static const struct {
        int partitions[2], total, strides[2];
    } shapes[] = {{{1, 1}, 0, {1, 1}},      {{8, 8}, 64, {1, 1}},      {{17, 33}, 561, {1, 2}},
                  {{33, 17}, 561, {3, 1}},  {{1000, 1}, 2000, {1, 1}}, {{4, 6}, 120000, {1, 1}},
                  {{5, 3}, 120000, {2, 1}}, {{3, 4}, 120000, {1, 2}}};
    for (int i = 0; i < COUNT_OF(shapes); i++)
        transfer_by_threads(shapes[i].partitions[rank], shapes[i].total, shapes[i].strides[rank]);
}

/* The sender has 6 partitions and the receiver 3. */
static void partitions_move_as_they_become_ready(void) {
    for (int i = 1; i < COUNT_OF(sizes); i++) {
        int each = sizes[i];
        unsigned char *data = pattern_new(6 * each, rank ? -1 : i);
        MPI_Request request = pair_init(data, rank ? 3 : 6, rank ? 2 * each : each, MPI_BYTE, 0);
        CHECK(rank == 0 || (has_arrived(request, 1) && has_arrived(MPI_REQUEST_NULL, 0)));
        MPI_Start(&request);
        if (rank == 0) {
            MPI_Pready_list(3, (int[]){2, 1, 0}, request);
            await_partner();
            CHECK(!is_complete(request));
            MPI_Pready_range(3, 5, request);
        } else {
            await_partition(request, 0);
            pattern_check(data, 2 * each, i);
            CHECK(!has_arrived(request, 1) && !has_arrived(request, 2) && !is_complete(request));
            signal_partner();
        }
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        pattern_check(data, 6 * each, i);
        MPI_Request_free(&request);
        free(data);
    }
}

static void run_once(MPI_Request *request) {
    MPI_Start(request);
    if (rank == 0)
        MPI_Pready(0, *request);
    MPI_Wait(request, MPI_STATUS_IGNORE);
    MPI_Request_free(request);
}

static void pairs_match_in_the_order_of_their_making(void) {
    for (int late = 0; late < 2; late++) {
        int values[4];
        MPI_Request requests[4];
        if (rank == late)
            await_partner();
        for (int i = 0; i < 4; i++) {
            values[i] = rank ? -1 : i;
            requests[i] = pair_init(&values[i], 1, 1, MPI_INT, 0);
            if (i % 2 == 0)
                MPI_Request_free(&requests[i]);
        }
        if (rank != late)
            signal_partner();
        run_once(&requests[3]);
        run_once(&requests[1]);
        CHECK(rank == 0 || (values[0] == -1 && values[1] == 1 && values[2] == -1 && values[3] == 3));
    }
}

static void a_send_may_be_ready_before_its_receive_exists(void) {
    int value = rank ? 0 : 42;
    if (rank == 1) {
        await_partner();
        CHECK(!is_waiting(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD));
    }
    MPI_Request request = pair_init(&value, 1, 1, MPI_INT, 0);
    MPI_Start(&request);
    if (rank == 0) {
        MPI_Pready(0, request);
        signal_partner();
        await_partner();
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQUAL(value, 42);
    MPI_Request_free(&request);
    if (rank == 1)
        signal_partner();
}

static void both_directions_itself_and_nobody(void) {
    const int others[] = {partner, rank, MPI_PROC_NULL};
    for (int i = 0; i < COUNT_OF(others); i++) {
        int in = MPI_PROC_NULL;
        MPI_Comm comm;
        MPI_Request pair[2];
        MPI_Status statuses[2];
        MPI_Comm_dup(WORLD, &comm);
        MPI_Psend_init(&rank, 1, 1, MPI_INT, others[i], 0, comm, MPI_INFO_NULL, &pair[0]);
        MPI_Precv_init(&in, 1, 1, MPI_INT, others[i], 0, comm, MPI_INFO_NULL, &pair[1]);
        MPI_Comm_free(&comm);
        for (int round = 0; round < 2; round++) {
            MPI_Startall(2, pair);
            MPI_Pready(0, pair[0]);
            MPI_Waitall(2, pair, statuses);
            CHECK(in == others[i] && statuses[1].MPI_SOURCE == others[i]);
        }
        MPI_Request_free(&pair[0]);
        MPI_Request_free(&pair[1]);
    }
}

static void misuse_is_refused(void) {
    int data[4] = {0}, flag;
    MPI_Request request;
    set_errors_return(true);
    CHECK_CLASS(MPI_Psend_init(data, 0, 1, MPI_INT, 0, 0, WORLD, MPI_INFO_NULL, &request), MPI_ERR_ARG);
#ifdef MPI_ABI // there the count of the plain form is an int
    int too_large = MPI_Psend_init_c(data, 8, INT64_MAX / 9, MPI_INT, 0, 0, WORLD, MPI_INFO_NULL, &request);
#else
    int too_large = MPI_Psend_init(data, 8, INT64_MAX / 9, MPI_INT, 0, 0, WORLD, MPI_INFO_NULL, &request);
#endif
    CHECK_CLASS(too_large, MPI_ERR_COUNT);
    CHECK_CLASS(MPI_Precv_init(data, 1, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, MPI_INFO_NULL, &request),
                MPI_ERR_RANK);
    CHECK_CLASS(MPI_Precv_init(data, 1, 1, MPI_INT, 0, MPI_ANY_TAG, WORLD, MPI_INFO_NULL, &request),
                MPI_ERR_TAG);
    request = pair_init(data, 2, rank ? 1 : 2, MPI_INT, 0);
    CHECK_CLASS(MPI_Pready(0, request), MPI_ERR_REQUEST);
    MPI_Start(&request);
    CHECK_CLASS(MPI_Parrived(request, 2, &flag), rank ? MPI_ERR_ARG : MPI_ERR_REQUEST);
    if (rank == 0) {
        CHECK_CLASS(MPI_Request_free(&request), MPI_ERR_REQUEST);
        CHECK_CLASS(MPI_Pready_range(0, 2, request), MPI_ERR_ARG);
        CHECK_CLASS(MPI_Pready_list(2, (int[]){0, -1}, request), MPI_ERR_ARG);
        CHECK_SUCCESS(MPI_Pready(0, request));
        CHECK_CLASS(MPI_Pready(0, request), MPI_ERR_ARG);
        CHECK_SUCCESS(MPI_Pready(1, request));
    }
    CHECK_CLASS(MPI_Wait(&request, MPI_STATUS_IGNORE), rank ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    CHECK_SUCCESS(MPI_Request_free(&request));
    set_errors_return(false);
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {
        CASE(threads_fill_and_read_unlike_partitions),  CASE(partitions_move_as_they_become_ready),
        CASE(pairs_match_in_the_order_of_their_making), CASE(a_send_may_be_ready_before_its_receive_exists),
        CASE(both_directions_itself_and_nobody),        CASE(misuse_is_refused),
    };
    return run_at_level(MPI_THREAD_MULTIPLE, cases, COUNT_OF(cases), argc, argv);
}
