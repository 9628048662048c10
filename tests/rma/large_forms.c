/* The _c twins of the one-sided calls, each on the other rank's window. Sizes past 2^31 are in huge.c. */
#include "check.h"

enum { LENGTH = 3, BYTES = LENGTH * sizeof(int) };

static int rank, other;

static void check_multiples(const int *values, int factor) {
    for (int i = 0; i < LENGTH; i++)
        CHECK_EQUAL(values[i], factor * (i + 1));
}

static void access_in_every_way(MPI_Win win, const int *own) {
    const int once[LENGTH] = {1, 2, 3}, twice[LENGTH] = {2, 4, 6};
    int got[LENGTH];
    MPI_Request request;
    MPI_Win_lock_all(0, win);
    MPI_Put_c(twice, LENGTH, MPI_INT, other, 0, LENGTH, MPI_INT, win);
    MPI_Win_flush(other, win);
    MPI_Get_c(got, LENGTH, MPI_INT, other, 0, LENGTH, MPI_INT, win);
    MPI_Win_flush_local_all(win);
    check_multiples(got, 2);

    MPI_Rput_c(once, LENGTH, MPI_INT, other, 0, LENGTH, MPI_INT, win, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Win_flush(other, win);
    MPI_Rget_c(got, LENGTH, MPI_INT, other, 0, LENGTH, MPI_INT, win, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    check_multiples(got, 1);

    MPI_Accumulate_c(twice, LENGTH, MPI_INT, other, 0, LENGTH, MPI_INT, MPI_SUM, win);
    MPI_Get_accumulate_c(once, LENGTH, MPI_INT, got, LENGTH, MPI_INT, other, 0, LENGTH, MPI_INT, MPI_SUM,
                         win);
    MPI_Win_flush_local_all(win);
    check_multiples(got, 3);

    MPI_Raccumulate_c(twice, LENGTH, MPI_INT, other, 0, LENGTH, MPI_INT, MPI_SUM, win, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Rget_accumulate_c(once, LENGTH, MPI_INT, got, LENGTH, MPI_INT, other, 0, LENGTH, MPI_INT, MPI_SUM,
                          win, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    check_multiples(got, 6);

    MPI_Win_flush_all(win);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_sync(win);
    check_multiples(own, 7);
    MPI_Win_unlock_all(win);
}

static void a_created_window(void) {
    MPI_Win win;
    int own[LENGTH];
    MPI_Win_create_c(own, BYTES, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    access_in_every_way(win, own);
    MPI_Win_free(&win);
}

static void an_allocated_window(void) {
    MPI_Win win;
    int *own;
    MPI_Win_allocate_c(BYTES, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &own, &win);
    access_in_every_way(win, own);
    MPI_Win_free(&win);
}

static void a_shared_window_keeps_a_unit_past_32_bits(void) {
    const MPI_Aint unit = ((MPI_Aint)1 << 32) + 4;
    MPI_Comm node;
    MPI_Win win;
    MPI_Aint bytes, found_unit;
    int *own, *first;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Win_allocate_shared_c(BYTES, unit, MPI_INFO_NULL, node, &own, &win);
    *own = 77;
    MPI_Win_fence(0, win);
    MPI_Win_shared_query_c(win, 0, &bytes, &found_unit, &first);
    CHECK_EQUAL(bytes, BYTES);
    CHECK_EQUAL(found_unit, unit);
    CHECK_EQUAL(*first, 77);
    MPI_Win_free(&win);
    MPI_Comm_free(&node);
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {CASE(a_created_window), CASE(an_allocated_window),
                                             CASE(a_shared_window_keeps_a_unit_past_32_bits)};
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    other = 1 - rank;
    RUN_CASES(cases, argc, argv);
    return MPI_Finalize();
}
