/* A collective call on a file fails on one of three ranks, or signals interrupt it. Every rank returns, and
 * the next call is sound. */
#include "common.h"
#include "scarcity.h"

#include <signal.h>
#include <sys/stat.h>
#include <sys/time.h>

#define IGNORE MPI_STATUS_IGNORE

enum { COUNT = 1 << 16 };

static int data[COUNT], back[COUNT];

/* The culprit `size` stands for all. */
static bool is_culprit(int culprit) {
    return culprit == rank || culprit == size;
}

static void check_written(MPI_File file, int count) {
    MPI_Status status;
    CHECK_SUCCESS(MPI_File_read_at_all(file, 0, memset(back, -1, sizeof back), count, MPI_INT, &status));
    CHECK(count_in(&status, MPI_INT) == count && memcmp(data, back, (size_t)count * sizeof(int)) == 0);
}

static void check_sound(MPI_File file) {
    CHECK_SUCCESS(MPI_File_set_size(file, 0));
    CHECK_SUCCESS(MPI_File_write_at_all(file, 0, data, COUNT, MPI_INT, IGNORE));
    check_written(file, COUNT);
}

static MPI_File open_interleaved(const char *hints) {
    MPI_File file = open_scratch(hints);
    interleave_ints(file);
    return file;
}

static void opening_views_and_hints_fail_everywhere(void) {
    MPI_File file = open_interleaved(""), other;
    MPI_Info stale = info_of("");
    MPI_Info_free(&(MPI_Info){stale});
    for (int culprit = 0; culprit <= size; culprit++) {
        bool is_bad = is_culprit(culprit);
        CHECK_CLASS(MPI_File_open(MPI_COMM_WORLD, is_bad ? NULL : "other", MPI_MODE_CREATE | MPI_MODE_RDWR,
                                  MPI_INFO_NULL, &other),
                    MPI_ERR_BAD_FILE);
        CHECK_CLASS(MPI_File_set_view(file, 0, is_bad ? MPI_DATATYPE_NULL : MPI_INT, MPI_INT, "native",
                                      MPI_INFO_NULL),
                    MPI_ERR_TYPE);
        CHECK_CLASS(MPI_File_set_info(file, is_bad ? stale : MPI_INFO_NULL), MPI_ERR_INFO);
        check_sound(file);
    }
    MPI_File_close(&file);
}

static int write_blocking(MPI_File file, int count) {
    return MPI_File_write_at_all(file, 0, data, count, MPI_INT, IGNORE);
}

static int write_nonblocking(MPI_File file, int count) {
    MPI_Request request;
    int code = MPI_File_iwrite_at_all(file, 0, data, count, MPI_INT, &request);
    return code ? code : MPI_Wait(&request, IGNORE);
}

static int write_split(MPI_File file, int count) {
    int code = MPI_File_write_at_all_begin(file, 0, data, count, MPI_INT);
    return code ? code : MPI_File_write_at_all_end(file, data, IGNORE);
}

static void the_others_write_all_the_same(void) {
    int (*const forms[])(MPI_File, int) = {write_blocking, write_nonblocking, write_split};
    MPI_File file = open_interleaved("");
    for (size_t i = 0; i < sizeof forms / sizeof *forms; i++)
        for (int culprit = 0; culprit <= size; culprit++) {
            bool is_bad = is_culprit(culprit);
            MPI_File_set_size(file, 0);
            CHECK_CLASS(forms[i](file, is_bad ? -1 : 100), is_bad ? MPI_ERR_COUNT : MPI_SUCCESS);
            check_written(file, is_bad ? 0 : 100);
        }
    check_sound(file);
    MPI_File_close(&file);
}

/* Each rank's place depends on the counts of the others. */
static void ordered_accesses_fail_everywhere(void) {
    MPI_File file = open_scratch("");
    MPI_Offset position;
    for (int culprit = 0; culprit <= size; culprit++) {
        int count = is_culprit(culprit) ? -1 : 1, expected = count < 0 ? MPI_ERR_COUNT : MPI_ERR_IO;
        CHECK_CLASS(MPI_File_write_ordered(file, data, count, MPI_INT, IGNORE), expected);
        int code = MPI_File_read_ordered_begin(file, back, count, MPI_INT);
        CHECK_CLASS(code ? code : MPI_File_read_ordered_end(file, back, IGNORE), expected);
    }
    MPI_File_get_position_shared(file, &position);
    CHECK_EQUAL(position, 0);
    CHECK_SUCCESS(MPI_File_write_ordered(file, &rank, 1, MPI_INT, IGNORE));
    MPI_File_read_at(file, rank * (MPI_Offset)sizeof(int), back, 1, MPI_INT, IGNORE);
    CHECK_EQUAL(back[0], rank);
    MPI_File_close(&file);
}

static void a_second_begin_takes_part(void) {
    MPI_File file = open_interleaved("");
    MPI_File_write_at_all_begin(file, 0, data, 100, MPI_INT);
    if (rank != 1)
        MPI_File_write_at_all_end(file, data, IGNORE);
    CHECK_CLASS(write_split(file, 100), rank == 1 ? MPI_ERR_IO : MPI_SUCCESS);
    if (rank == 1)
        CHECK_SUCCESS(MPI_File_write_at_all_end(file, data, IGNORE));
    check_written(file, 100);
    MPI_File_close(&file);
}

/* Each rank is an aggregator, with a block of about 256 KiB. */
static void buffers_that_cannot_be_had(void) {
    MPI_File file = open_interleaved("cb_nodes=3 romio_cb_read=enable romio_ds_read=enable");
    check_sound(file);
    for (int culprit = 0; culprit <= size; culprit++) {
        scarcity_most_bytes = is_culprit(culprit) ? 200000 : 0;
        check_failure(write_blocking(file, COUNT), MPI_ERR_NO_MEM, "cb_buffer_size");
        check_failure(write_nonblocking(file, COUNT), MPI_ERR_NO_MEM, "cb_buffer_size");
        check_failure(MPI_File_read_at_all(file, 0, back, COUNT, MPI_INT, IGNORE), MPI_ERR_NO_MEM,
                      "cb_buffer_size");
        CHECK_CLASS(MPI_File_read_at(file, 0, back, COUNT, MPI_INT, IGNORE),
                    is_culprit(culprit) ? MPI_ERR_NO_MEM : MPI_SUCCESS);
        scarcity_most_bytes = 0;
        check_written(file, COUNT);
    }
    MPI_File_close(&file);
}

/* The token shows that no rank waits for another as it starts. */
static void nonblocking_calls_need_no_thread(void) {
    for (int culprit = 0; culprit <= size; culprit++) {
        MPI_File file = open_interleaved("romio_cb_write=enable");
        MPI_Request request;
        scarcity_of_threads = is_culprit(culprit);
        MPI_Recv(NULL, 0, MPI_INT, rank ? rank - 1 : MPI_PROC_NULL, 0, MPI_COMM_WORLD, IGNORE);
        CHECK_SUCCESS(MPI_File_iwrite_at_all(file, 0, data, 100, MPI_INT, &request));
        MPI_Send(NULL, 0, MPI_INT, rank + 1 < size ? rank + 1 : MPI_PROC_NULL, 0, MPI_COMM_WORLD);
        CHECK_SUCCESS(MPI_Wait(&request, IGNORE));
        check_written(file, 100);
        CHECK_SUCCESS(MPI_File_iwrite_at(file, 100, &data[100], 100, MPI_INT, &request));
        CHECK_SUCCESS(MPI_Wait(&request, IGNORE));
        check_written(file, 200);
        CHECK_CLASS(write_nonblocking(file, -1), MPI_ERR_COUNT);
        scarcity_of_threads = false;
        CHECK_SUCCESS(write_split(file, 300));
        check_written(file, 300);
        MPI_File_close(&file);
    }
}

static volatile sig_atomic_t ticks;

static void tick(int signal) {
    (void)signal;
    ticks = ticks + 1;
}

/* Opening a pipe, filling it, emptying it and waiting for a lock all block, and so are interrupted. */
static void a_timer_breaks_nothing(void) {
    MPI_File file = open_interleaved("romio_cb_write=disable");
    MPI_Status status;
    CHECK(rank || mkfifo("pipe", 0600) == 0);
    MPI_Barrier(MPI_COMM_WORLD);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = tick}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
    CHECK_SUCCESS(MPI_File_preallocate(file, 8 << 20));
    MPI_File_set_atomicity(file, true);
    CHECK_SUCCESS(write_blocking(file, 4000));
    CHECK_SUCCESS(MPI_File_sync(file));
    check_written(file, 4000);
    CHECK_SUCCESS(MPI_File_close(&file));
    for (int until = ticks + 20; rank == 1 && ticks < until;)
        pause();
    if (rank < 2) {
        int mode =
            MPI_MODE_SEQUENTIAL | (rank ? MPI_MODE_RDONLY | MPI_MODE_DELETE_ON_CLOSE : MPI_MODE_WRONLY);
        CHECK_SUCCESS(MPI_File_open(MPI_COMM_SELF, "pipe", mode, MPI_INFO_NULL, &file));
        for (int until = ticks + 20; rank == 1 && ticks < until;)
            pause();
        CHECK_SUCCESS(rank ? MPI_File_read_shared(file, back, COUNT, MPI_INT, &status)
                           : MPI_File_write_shared(file, data, COUNT, MPI_INT, &status));
        CHECK_EQUAL(count_in(&status, MPI_INT), COUNT);
        for (int i = 0; rank && i < COUNT; i++)
            CHECK_EQUAL(back[i], i * size);
        CHECK_SUCCESS(MPI_File_close(&file));
    }
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {CASE(opening_views_and_hints_fail_everywhere),
                                             CASE(the_others_write_all_the_same),
                                             CASE(ordered_accesses_fail_everywhere),
                                             CASE(a_second_begin_takes_part),
                                             CASE(buffers_that_cannot_be_had),
                                             CASE(nonblocking_calls_need_no_thread),
                                             CASE(a_timer_breaks_nothing)};
    MPI_Init(&argc, &argv);
    enter_folder();
    for (int i = 0; i < COUNT; i++)
        data[i] = i * size + rank;
    RUN_CASES(cases, argc, argv);
    leave_folder();
    return MPI_Finalize();
}
