/* Collectives that the standard forbids and MPICH takes. Run with MPIR_CVAR_COLL_ALIAS_CHECK=0. */
#include "any_call.h"

static int rank, size, serial;
static MPI_Comm ring;

static void run_all_kinds(struct any_call call, int forms) {
    static char label[80];
    for (int i = 0; i < forms * ANY_KIND_COUNT; i++) {
        call.kind = (enum any_kind)(i % ANY_KIND_COUNT);
        call.form = call.spoils_input ? ANY_NONBLOCKING : (enum any_form)(i / ANY_KIND_COUNT);
        call.serial = ++serial;
        call.root = serial / 3 % size;
        (void)snprintf(label, sizeof label, "kind %d, form %d, %d words", (int)call.kind, (int)call.form,
                       call.words);
        check_current_case = label;
        bool has_blocks = call.kind != ANY_BCAST && (call.kind < ANY_REDUCE || call.kind > ANY_EXSCAN);
        if (!call.more_room || (has_blocks && (call.kind != ANY_SCATTER || size <= 8)))
            CHECK_SUCCESS(any_call_run(ring, call));
    }
}

static void small_inputs_are_read_at_the_start(void) {
    const int sizes[] = {1, 40, 1024 / size};
    for (size_t i = 0; i < 2 * (sizeof sizes / sizeof *sizes); i++)
        run_all_kinds((struct any_call){.words = sizes[i / 2], .spoils_input = true, .is_strided = i % 2}, 2);
}

static void more_room_than_is_sent(void) {
    for (int words = 1; words < 30000; words *= 12)
        run_all_kinds((struct any_call){.words = words, .more_room = 3}, ANY_FORM_COUNT);
}

static void buffers_may_be_aliased(void) {
    for (int words = 1; words < 30000; words *= 12)
        run_all_kinds((struct any_call){.words = words, .is_aliased = true}, ANY_FORM_COUNT);
}

static void empty_blocks_need_no_datatype(void) {
    int counts[ANY_MOST_RANKS] = {0}, places[ANY_MOST_RANKS] = {0}, got = -1;
    MPI_Datatype types[ANY_MOST_RANKS], raw;
    MPI_Type_contiguous(2, MPI_INT, &raw);
    for (int i = 0; i < size; i++)
        types[i] = i == rank ? MPI_INT : i % 2 ? raw : MPI_DATATYPE_NULL;
    counts[rank] = 1;
    CHECK_SUCCESS(MPI_Alltoallw(&rank, counts, places, types, &got, counts, places, types, ring));
    CHECK_EQUAL(got, rank);
    CHECK_SUCCESS(MPI_Bcast(MPI_IN_PLACE, 0, raw, 0, ring));
    MPI_Type_free(&raw);
}

/* Rank 0 frees them, and comes to MPI_Finalize with the last still to do. */
static void freed_requests_run_to_their_end(void) {
    enum { WORDS = 50000 };
    static int ones[WORDS], sums[2][WORDS];
    MPI_Request requests[2];
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    for (int i = 0; i < WORDS; i++)
        ones[i] = 1;
    MPI_Allreduce_init(ones, sums[0], WORDS, MPI_INT, MPI_SUM, comm, MPI_INFO_NULL, &requests[0]);
    MPI_Start(&requests[0]);
    MPI_Iallreduce(ones, sums[1], WORDS, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &requests[1]);
    MPI_Comm_free(&comm);
    for (int i = 0; i < 2; i++) {
        if (rank != 0) {
            CHECK_SUCCESS(MPI_Wait(&requests[i], MPI_STATUS_IGNORE));
            CHECK_EQUAL(sums[i][WORDS - 1], size);
        }
        if (requests[i] != MPI_REQUEST_NULL)
            CHECK_SUCCESS(MPI_Request_free(&requests[i]));
    }
    MPI_Comm_free(&ring);
    CHECK_SUCCESS(MPI_Finalize());
    CHECK(sums[0][WORDS - 1] == size && sums[1][WORDS - 1] == size);
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {CASE(small_inputs_are_read_at_the_start),
                                             CASE(more_room_than_is_sent), CASE(buffers_may_be_aliased),
                                             CASE(empty_blocks_need_no_datatype)};
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    CHECK(size >= 2 && size <= ANY_MOST_RANKS);
    MPI_Cart_create(MPI_COMM_WORLD, 1, &size, &(int){1}, 0, &ring);
    RUN_CASES(cases, argc, argv);
    freed_requests_run_to_their_end();
    return 0;
}
