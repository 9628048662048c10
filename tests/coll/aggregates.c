/* The v forms' logarithmic algorithms take some steps after the call has returned, and send short and long
 * blocks by different ways. */
#include "check.h"

enum { MOST_RANKS = 8, LONG = 20000, ODD_ONE = 3 };

static int rank, size;
static int mine[LONG], all[MOST_RANKS][LONG], counts[MOST_RANKS], places[MOST_RANKS];

static void prepare(int count_of_odd_one) {
    memset(all, 0, sizeof all);
    for (int i = 0; i < LONG; i++)
        mine[i] = rank + 1;
    for (int i = 0; i < size; i++) {
        counts[i] = i == ODD_ONE ? count_of_odd_one : 1;
        places[i] = i * LONG;
    }
}

static int gather_with_lengths(int sent, int expected) {
    prepare(expected);
    return MPI_Gatherv(mine, rank == ODD_ONE ? sent : 1, MPI_INT, all, counts, places, MPI_INT, 0,
                       MPI_COMM_WORLD);
}

static void a_short_block_fits_a_long_place(void) {
    CHECK_SUCCESS(gather_with_lengths(2, LONG));
    CHECK(rank != 0 || (all[ODD_ONE][1] == ODD_ONE + 1 && all[ODD_ONE][2] == 0));
}

static void a_block_that_is_too_long_is_an_error_at_its_target(void) {
    for (int sent = 3; sent <= LONG; sent += LONG - 3) {
        CHECK_CLASS(gather_with_lengths(sent, 2), rank == 0 ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
        CHECK(rank != 0 || (all[ODD_ONE][2] == 0 && all[size - 1][0] == size));
        prepare(sent);
        CHECK_CLASS(MPI_Scatterv(all, counts, places, MPI_INT, mine, 1, MPI_INT, 0, MPI_COMM_WORLD),
                    rank == ODD_ONE ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
        CHECK_EQUAL(mine[1], rank + 1);
    }
}

static void objects_may_be_freed_before_the_start(void) {
    MPI_Comm comm;
    MPI_Datatype spaced;
    MPI_Request request;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced);
    MPI_Type_commit(&spaced);
    prepare(LONG / 2);
    for (int i = 0; i < size; i++)
        places[i] /= 2;
    MPI_Gatherv_init(mine, counts[rank], MPI_INT, all, counts, places, spaced, 1, comm, MPI_INFO_NULL,
                     &request);
    MPI_Type_free(&spaced);
    MPI_Comm_free(&comm);
    for (int run = 0; run < 3; run++) {
        prepare(0);
        MPI_Start(&request);
        CHECK_SUCCESS(MPI_Wait(&request, MPI_STATUS_IGNORE));
        for (int i = 0; i < size && rank == 1; i++)
            CHECK(all[i][0] == i + 1 && all[i][1] == 0 && all[i][LONG - 2] == (i == ODD_ONE ? i + 1 : 0));
    }
    MPI_Request_free(&request);
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {CASE(a_short_block_fits_a_long_place),
                                             CASE(a_block_that_is_too_long_is_an_error_at_its_target),
                                             CASE(objects_may_be_freed_before_the_start)};
    setenv("TERN_GATHERV_ALGORITHM", "binomial", 1);
    setenv("TERN_SCATTERV_ALGORITHM", "binomial", 1);
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    CHECK(size > ODD_ONE + 1 && size <= MOST_RANKS);
    RUN_CASES(cases, argc, argv);
    return MPI_Finalize();
}
