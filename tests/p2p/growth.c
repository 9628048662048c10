/* Work on many requests at once. The arguments name the work and its size; test_growth.py counts it. */
#include "messages.h"

static int count, *words;
static MPI_Request *requests;

static void start_sends(MPI_Request *sends) {
    for (int i = 0; i < count; i++)
        MPI_Issend(&count, 1, MPI_INT, 0, 0, WORLD, &sends[i]);
}

static void cancel_oldest_first(void) {
    start_sends(requests);
    MPI_Sendrecv(NULL, 0, MPI_INT, 0, 1, NULL, 0, MPI_INT, 0, 1, WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < count; i++)
        MPI_Cancel(&requests[i]);
    MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
    CHECK(!is_waiting(0, 0, WORLD));
}

static void test_all(void) {
    for (int i = 0; i < count; i++)
        MPI_Irecv(&words[i], 1, MPI_INT, 0, 0, WORLD, &requests[i]);
    start_sends(requests + count);
    for (int are_done = false; !are_done;)
        MPI_Testall(2 * count, requests, &are_done, MPI_STATUSES_IGNORE);
    CHECK_EQUAL(words[count - 1], count);
}

static void wildcards(void) {
    for (int i = 0; i < count; i++)
        MPI_Irecv(&words[i], 1, MPI_INT, MPI_ANY_SOURCE, i, WORLD, &requests[i]);
    for (int i = count - 1; i >= 0; i--)
        MPI_Send(&i, 1, MPI_INT, 0, i, WORLD);
    MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < count; i++)
        CHECK_EQUAL(words[i], i);
}

static void wildcards_behind_a_backlog(void) {
    for (int i = 0; i < 2 * count; i++)
        MPI_Send(&i, 1, MPI_INT, 0, i / count, WORLD);
    for (int tag = 1; tag >= 0; tag--)
        for (int i = 0; i < count; i++) {
            MPI_Recv(words, 1, MPI_INT, MPI_ANY_SOURCE, tag, WORLD, MPI_STATUS_IGNORE);
            CHECK_EQUAL(words[0], tag * count + i);
        }
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {CASE(cancel_oldest_first), CASE(test_all), CASE(wildcards),
                                             CASE(wildcards_behind_a_backlog)};
    count = (int)strtol(argv[2], NULL, 10);
    words = allocate((size_t)count, sizeof *words);
    requests = allocate(2 * (size_t)count, sizeof(MPI_Request));
    return run_at_level(MPI_THREAD_SINGLE, cases, COUNT_OF(cases), argc - 1, argv);
}
