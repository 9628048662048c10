/* Collectives outside the standard that MPICH takes. Errors are fatal. */
#include "check.h"

#define WORLD MPI_COMM_WORLD
#define NONE MPI_DATATYPE_NULL

enum { RANKS = 3, LENGTH = 2 * RANKS };

static const int zeros[RANKS], ones[] = {1, 1, 1}, twos[] = {2, 2, 2}, each[] = {0, 1, 2}, even[] = {0, 2, 4};
static int rank, sent[LENGTH], got[LENGTH];

static void fill(void) {
    for (int i = 0; i < LENGTH; i++) {
        sent[i] = 100 * rank + i;
        got[i] = -1;
    }
}

/* The calls before it have left nothing behind. */
static void check_next_collective(void) {
    int sum = 0;
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, WORLD);
    CHECK_EQUAL(sum, 3);
}

/* Each rank's element `index`, `step` apart. */
static void check_gathered(const int *values, int step, int index) {
    for (int i = 0; i < RANKS * step; i++)
        CHECK_EQUAL(values[i], i % step ? -1 : 100 * (i / step) + index);
}

static void null_type(void) {
    MPI_Request request;
    MPI_Comm ring;
    MPI_Bcast(NULL, 0, NONE, 1, WORLD);
    MPI_Ibcast(NULL, 0, NONE, 2, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Cart_create(WORLD, 1, (int[]){RANKS}, (int[]){1}, 0, &ring);
    MPI_Neighbor_allgather(NULL, 0, NONE, NULL, 0, NONE, ring);
    MPI_Neighbor_alltoall(NULL, 0, NONE, NULL, 0, NONE, ring);
    MPI_Comm_free(&ring);
    fill();
    /* MPICH refuses this one. */
    MPI_Allgatherv(sent, rank == 2, rank == 2 ? MPI_INT : NONE, got, (int[]){0, 0, 1}, zeros, MPI_INT, WORLD);
    CHECK_EQUAL(got[0], 200);
}

static void null_types_of_empty_blocks(void) {
    MPI_Datatype types[] = {NONE, NONE, NONE};
    MPI_Type_contiguous(2, MPI_INT, &types[1]);
    MPI_Alltoallw(NULL, zeros, zeros, types, NULL, zeros, zeros, types, WORLD);
    MPI_Type_free(&types[1]);
    check_next_collective();
}

/* The standard allows these. */
static void ignored_types(void) {
    bool is_root = rank == 0;
    fill();
    MPI_Gather(sent, 1, MPI_INT, got, is_root, is_root ? MPI_INT : NONE, 0, WORLD);
    MPI_Scatter(got, is_root, is_root ? MPI_INT : NONE, is_root ? MPI_IN_PLACE : &got[rank], !is_root,
                is_root ? NONE : MPI_INT, 0, WORLD);
    MPI_Allgather(MPI_IN_PLACE, 0, NONE, got, 1, MPI_INT, WORLD);
    check_gathered(got, 1, 0);
}

static void in_place_for_nothing(void) {
    fill();
    MPI_Bcast(MPI_IN_PLACE, 0, MPI_INT, 0, WORLD);
    MPI_Gather(MPI_IN_PLACE, 0, MPI_INT, got, 0, MPI_INT, 0, WORLD);
    MPI_Alltoall(sent, 0, MPI_INT, MPI_IN_PLACE, 0, MPI_INT, WORLD);
    MPI_Reduce(MPI_IN_PLACE, NULL, 0, MPI_INT, MPI_SUM, 0, WORLD);
    MPI_Allreduce(MPI_IN_PLACE, MPI_IN_PLACE, 0, MPI_INT, MPI_SUM, WORLD);
    MPI_Reduce_scatter(sent, rank == 1 ? got : MPI_IN_PLACE, (int[]){0, 1, 0}, MPI_INT, MPI_SUM, WORLD);
    CHECK_EQUAL(got[0], rank == 1 ? 300 : -1);
}

static void more_room(void) {
    fill();
    MPI_Gather(sent, 1, MPI_INT, got, 2, MPI_INT, 0, WORLD);
    if (rank == 0)
        check_gathered(got, 2, 0);
    fill();
    MPI_Scatter(sent, 1, MPI_INT, got, 2, MPI_INT, 0, WORLD);
    CHECK(got[0] == rank && got[1] == -1);
    fill();
    MPI_Allgather(sent, 1, MPI_INT, got, 2, MPI_INT, WORLD);
    for (int i = 0; i < LENGTH; i += 2)
        CHECK_EQUAL(got[i], 50 * i);
    fill();
    MPI_Allgatherv(sent, 1, MPI_INT, got, twos, even, MPI_INT, WORLD);
    for (int i = 0; i < LENGTH; i += 2)
        CHECK_EQUAL(got[i], 50 * i);
    fill();
    MPI_Alltoall(sent, 1, MPI_INT, got, 2, MPI_INT, WORLD);
    check_gathered(got, 2, rank);
    check_next_collective();
}

/* MPICH's check for aliases sees only equal counts and types. */
static void own_block_as_another_type(void) {
    fill();
    MPI_Gather(sent, sizeof(int), MPI_BYTE, sent, 1, MPI_INT, 0, WORLD);
    if (rank == 0)
        check_gathered(sent, 1, 0);
    got[rank] = 100 * rank;
    MPI_Allgatherv(&got[rank], sizeof(int), MPI_BYTE, got, ones, each, MPI_INT, WORLD);
    check_gathered(got, 1, 0);
    fill();
    MPI_Scatter(sent, 1, MPI_INT, sent, sizeof(int), MPI_BYTE, 0, WORLD);
    CHECK_EQUAL(sent[0], rank);
}

static void freed_request(void) {
    MPI_Request request;
    MPI_Ibarrier(WORLD, &request);
    MPI_Request_free(&request);
    CHECK(request == MPI_REQUEST_NULL);
    check_next_collective();
}

static void negative_color(void) {
    MPI_Comm part;
    int size = 0;
    MPI_Comm_split(WORLD, rank ? -7 : 0, 0, &part);
    MPI_Comm_size(part, &size);
    CHECK_EQUAL(size, rank ? 2 : 1);
    MPI_Comm_free(&part);
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {
        CASE(null_type), CASE(null_types_of_empty_blocks), CASE(ignored_types), CASE(in_place_for_nothing),
        CASE(more_room), CASE(own_block_as_another_type),  CASE(freed_request), CASE(negative_color),
    };
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    RUN_CASES(cases, argc, argv);
    return MPI_Finalize();
}
