/* Extremes of number, size and patience. test_limits.py runs each case by name. */
#include "messages.h"

#include <sys/mman.h>
#include <sys/resource.h>

enum { FLOOD = 2000000, FLOOD_BYTES = 1024, MILESTONE = 1000, MILESTONE_TAG = 1 };

/* Accepts all that the sender can send, but receives none of it. Returns how many milestones that took. */
static int let_the_flood_rise(void) {
    int milestones = 0;
    for (double heard = MPI_Wtime(); MPI_Wtime() - heard < 0.1 && milestones < FLOOD / MILESTONE;) {
        if (is_waiting(0, MILESTONE_TAG, WORLD)) {
            receive_pattern(0, 0, MILESTONE_TAG, WORLD);
            milestones++;
            heard = MPI_Wtime();
        }
    }
    return milestones;
}

static void flood(void) {
    int data[FLOOD_BYTES / sizeof(int)] = {0};
    meet_partner();
    int milestones = rank == 1 ? let_the_flood_rise() : 0;
    for (int i = 0; i < FLOOD; i++) {
        if (rank == 0) {
            data[0] = data[COUNT_OF(data) - 1] = i;
            MPI_Send(data, FLOOD_BYTES, MPI_BYTE, 1, 0, WORLD);
            if (i % MILESTONE == 0)
                send_pattern(0, 1, MILESTONE_TAG, WORLD);
        } else {
            MPI_Recv(data, FLOOD_BYTES, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
            CHECK(data[0] == i && data[COUNT_OF(data) - 1] == i);
        }
    }
    for (; rank == 1 && milestones < FLOOD / MILESTONE; milestones++)
        receive_pattern(0, 0, MILESTONE_TAG, WORLD);
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    if (usage.ru_maxrss >= 256 * 1024)
        FAIL("the process grew to %ld MiB", usage.ru_maxrss / 1024);
}

/* Both ranks send far more than the bound on unexpected messages before either receives. */
static void flood_each_other(bool polls) {
    enum { RECORDS = 24000, RECORD_BYTES = 500 };
    unsigned char record[RECORD_BYTES];
    for (int i = 0; i < RECORDS; i++) {
        MPI_Request request;
        MPI_Isend(pattern_fill(record, RECORD_BYTES, i), RECORD_BYTES, MPI_BYTE, partner, 0, WORLD, &request);
        while (polls && !is_complete(request)) {
        }
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    for (int i = 0; i < RECORDS; i++) {
        MPI_Recv(record, RECORD_BYTES, MPI_BYTE, partner, 0, WORLD, MPI_STATUS_IGNORE);
        pattern_check(record, RECORD_BYTES, i);
    }
}

static void mutual_flood(void) {
    flood_each_other(false);
}

static void mutual_flood_while_polling(void) {
    flood_each_other(true);
}

/* More than there are handles. */
static void forgotten_requests(void) {
    enum { SENDS = 4300000 };
    for (int i = 0, got; i < SENDS; i++) {
        MPI_Request request;
        MPI_Isend(&i, 1, MPI_INT, 0, 0, WORLD, &request);
        MPI_Recv(&got, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK_EQUAL(got, i);
    }
    MPI_Request requests[2];
    for (int i = 0; i < 2; i++)
        MPI_Isend(NULL, 0, MPI_INT, 0, 0, WORLD, &requests[i]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    CHECK(requests[0] == MPI_REQUEST_NULL && requests[1] == MPI_REQUEST_NULL);
}

/* Together they exceed the bound on unexpected data. Receiving backwards is quadratic unless matching is
 * O(1). */
static void pending_sends(void) {
    enum { PENDING = 100000, INTS = 128 };
    int *data = allocate(PENDING + INTS, sizeof(int));
    MPI_Request *requests = allocate(PENDING, sizeof(MPI_Request));
    for (int i = 0; rank == 0 && i < PENDING + INTS; i++)
        data[i] = i;
    for (int i = 0; rank == 0 && i < PENDING; i++)
        MPI_Isend(&data[i], INTS, MPI_INT, 1, i, WORLD, &requests[i]);
    if (rank == 0)
        MPI_Waitall(PENDING, requests, MPI_STATUSES_IGNORE);
    for (int i = PENDING - 1; rank == 1 && i >= 0; i--) {
        MPI_Status status;
        MPI_Probe(0, i, WORLD, &status);
        CHECK_STATUS(status, 0, i, INTS * sizeof(int));
        MPI_Recv(data, INTS, MPI_INT, 0, i, WORLD, MPI_STATUS_IGNORE);
        CHECK(data[0] == i && data[INTS - 1] == i + INTS - 1);
    }
    free(requests);
    free(data);
}

/* Rank 0 is late, and each other rank waits for it in another way. */
static void idle_waits(void) {
    enum { RECEIVER = 1, LARGE_SENDER, PROBER, FLOODER, FLOODED = 3000 };
    MPI_Barrier(WORLD);
    double before = seconds_on(CLOCK_PROCESS_CPUTIME_ID);
    if (rank == 0) {
        sleep_milliseconds(1000);
        for (int other = 1; other < size; other++)
            if (other == RECEIVER || other == PROBER)
                send_pattern(SMALL, other, 0, WORLD);
            else if (other == LARGE_SENDER)
                receive_pattern(LARGE, other, 0, WORLD);
        for (int i = 0; size > FLOODER && i < FLOODED; i++)
            receive_pattern(200, FLOODER, 0, WORLD);
    }
    if (rank == PROBER)
        MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, MPI_STATUS_IGNORE);
    if (rank == RECEIVER || rank == PROBER)
        receive_pattern(SMALL, 0, 0, WORLD);
    if (rank == LARGE_SENDER)
        send_pattern(LARGE, 0, 0, WORLD);
    for (int i = 0; rank == FLOODER && i < FLOODED; i++)
        send_pattern(200, 0, 0, WORLD);
    MPI_Barrier(WORLD);
    double used = seconds_on(CLOCK_PROCESS_CPUTIME_ID) - before;
    if (rank != 0 && used >= 0.05)
        FAIL("a second's wait used %.3f s of CPU time", used);
}

/* The sender writes only a mark here and there, so that its side costs no memory. */
static void past_four_gibibytes(void) {
    const MPI_Count words = ((MPI_Count)1 << 29) + 1000, step = (words - 1) / 999;
    size_t bytes = (size_t)words * sizeof(MPI_Count);
    MPI_Count *data = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), count;
    CHECK(data != MAP_FAILED);
    for (MPI_Count i = words - 1; rank == 0 && i >= 0; i -= step)
        data[i] = i + 1;
    madvise(data, bytes, MADV_HUGEPAGE);
    if (rank == 0) {
        MPI_Send_c(data, (MPI_Count)bytes, MPI_BYTE, 1, 0, WORLD);
    } else {
        MPI_Status status;
        MPI_Probe(0, 0, WORLD, &status);
        CHECK_EQUAL(bytes_in(&status), MPI_UNDEFINED);
        MPI_Recv_c(data, (MPI_Count)bytes, MPI_BYTE, 0, 0, WORLD, &status);
        MPI_Get_count_c(&status, MPI_BYTE, &count);
        CHECK_EQUAL(count, bytes);
        for (MPI_Count i = words - 1; i > 0; i -= step)
            CHECK(data[i] == i + 1 && data[i - 1] == 0);
    }
    munmap(data, bytes);
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {CASE(flood),
                                             CASE(forgotten_requests),
                                             CASE(mutual_flood),
                                             CASE(mutual_flood_while_polling),
                                             CASE(pending_sends),
                                             CASE(idle_waits),
                                             CASE(past_four_gibibytes)};
    return run_at_level(MPI_THREAD_SINGLE, cases, COUNT_OF(cases), argc, argv);
}
