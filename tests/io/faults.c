/* A system that interrupts, cuts short, stalls and fails. This program's functions take the place of the C
 * library's, also for the calls that Tern makes. */
#undef _FORTIFY_SOURCE
#include "common.h"

#include <errno.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#define REPLACEMENT __attribute__((visibility("default")))

enum { COUNT = 4096 };

static struct {
    _Atomic bool stutters, stalls;
    _Atomic int open_failure, transfer_failure, sync_failure, close_failure; /* each an errno, or 0 */
    _Atomic int64_t calls, bytes, syncs;
} fake;

static int data[COUNT], back[COUNT];

static int fail_with(int failure) {
    errno = failure;
    return -1;
}

static ssize_t transfer(long call, int descriptor, const struct iovec *runs, int count, off_t offset) {
    struct iovec few = {runs->iov_base, runs->iov_len < 1001 ? runs->iov_len : 1001};
    while (fake.stalls)
        sched_yield();
    if (fake.transfer_failure)
        return fail_with(fake.transfer_failure);
    if (++fake.calls % 2 && fake.stutters)
        return fail_with(EINTR);
    ssize_t moved =
        syscall(call, descriptor, fake.stutters ? &few : runs, fake.stutters ? 1 : count, offset, 0);
    fake.bytes += moved > 0 ? moved : 0;
    return moved;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's names are reserved */
REPLACEMENT ssize_t pwritev(int descriptor, const struct iovec *runs, int count, off_t offset) {
    return transfer(SYS_pwritev, descriptor, runs, count, offset);
}

REPLACEMENT ssize_t preadv(int descriptor, const struct iovec *runs, int count, off_t offset) {
    return transfer(SYS_preadv, descriptor, runs, count, offset);
}

REPLACEMENT ssize_t pwrite(int descriptor, const void *buffer, size_t bytes, off_t offset) {
    return pwritev(descriptor, &(struct iovec){(void *)buffer, bytes}, 1, offset);
}

REPLACEMENT ssize_t pread(int descriptor, void *buffer, size_t bytes, off_t offset) {
    return preadv(descriptor, &(struct iovec){buffer, bytes}, 1, offset);
}

REPLACEMENT int fdatasync(int descriptor) {
    (void)descriptor;
    fake.syncs++;
    return fake.sync_failure ? fail_with(fake.sync_failure) : 0;
}

REPLACEMENT int close(int descriptor) {
    bool is_named = fake.close_failure && lseek(descriptor, 0, SEEK_CUR) >= 0;
    int result = (int)syscall(SYS_close, descriptor);
    return is_named ? fail_with(fake.close_failure) : result;
}

REPLACEMENT int open(const char *path, int flags, ...) {
    if (fake.open_failure && strcmp(path, "kept") == 0)
        return fail_with(fake.open_failure);
    return (int)syscall(SYS_openat, AT_FDCWD, path, flags, 0600);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

static MPI_File open_interleaved(const char *hints) {
    MPI_File file = open_scratch(hints);
    interleave_ints(file);
    fake.calls = fake.bytes = 0;
    return file;
}

static int64_t total(int64_t own) {
    MPI_Allreduce(MPI_IN_PLACE, &own, 1, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
    return own;
}

static void short_and_interrupted_calls_are_repeated(void) {
    MPI_File file = open_interleaved("romio_cb_read=enable");
    MPI_Datatype halves;
    MPI_Status status;
    fake.stutters = true;
    CHECK_SUCCESS(MPI_File_write_at_all(file, 0, data, COUNT, MPI_INT, &status));
    for (int is_collective = 0; is_collective < 2; is_collective++) {
        memset(back, 0, sizeof back);
        (is_collective ? MPI_File_read_at_all : MPI_File_read_at)(file, 0, back, COUNT, MPI_INT, &status);
        CHECK(count_in(&status, MPI_INT) == COUNT && memcmp(data, back, sizeof data) == 0);
    }
    MPI_File_set_view(file, rank * (MPI_Offset)sizeof data, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
    MPI_Type_create_indexed_block(2, COUNT / 2, (int[]){COUNT / 2, 0}, MPI_INT, &halves);
    CHECK_SUCCESS(MPI_File_write_at(file, 0, data, 1, committed(halves), &status));
    CHECK_SUCCESS(MPI_File_read_at(file, 0, memset(back, 0, sizeof back), 1, halves, &status));
    CHECK(memcmp(data, back, sizeof data) == 0);
    fake.stutters = false;
    MPI_Type_free(&halves);
    MPI_File_close(&file);
}

/* Rank 1 stays out, so its ints are gaps that it could be writing at the same time. */
static void gaps_are_neither_read_nor_written(void) {
    MPI_File file = open_interleaved("romio_cb_write=enable");
    MPI_File_write_all(file, data, rank == 1 ? 0 : COUNT, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_write(file, data, rank == 1 ? 0 : COUNT, MPI_INT, MPI_STATUS_IGNORE);
    CHECK_EQUAL(total(fake.bytes), 2 * (size - 1) * (int64_t)sizeof data);
    MPI_File_close(&file);
}

static void small_runs_take_few_calls(void) {
    MPI_File file = open_interleaved("cb_nodes=1");
    MPI_File_write_all(file, data, COUNT, MPI_INT, MPI_STATUS_IGNORE);
    CHECK_EQUAL(fake.calls, rank == 0);
    MPI_File_read_at(file, 0, back, COUNT, MPI_INT, MPI_STATUS_IGNORE);
    CHECK_EQUAL(fake.calls, 1 + (rank == 0));

    /* Regions that do not interleave skip the aggregator. */
    MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
    fake.calls = 0;
    MPI_File_write_at_all(file, size - rank, data, 1, MPI_INT, MPI_STATUS_IGNORE);
    CHECK_EQUAL(fake.calls, 1);
    MPI_File_close(&file);
}

/* Starting returns although the disk stalls, and then the data arrives with no further call. */
static void nonblocking_calls_run_in_the_background(void) {
    MPI_File file = open_interleaved("cb_nodes=1");
    MPI_Request requests[2];
    fake.stalls = true;
    MPI_File_iwrite_all(file, data, COUNT, MPI_INT, &requests[0]);
    MPI_File_iwrite(file, data, 1, MPI_INT, &requests[1]);
    fake.stalls = false;
    while (fake.bytes < (rank ? 0 : size * (int64_t)sizeof data) + (int64_t)sizeof(int))
        sched_yield();
    CHECK_SUCCESS(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
    MPI_File_close(&file);
}

static void an_aggregators_failure_reaches_every_rank(void) {
    const struct {
        int failure, error_class;
    } kinds[] = {{ENOSPC, MPI_ERR_NO_SPACE}, {EDQUOT, MPI_ERR_QUOTA}, {EIO, MPI_ERR_IO}};
    MPI_File file = open_interleaved("cb_nodes=2 cb_buffer_size=4096 romio_cb_read=enable");
    MPI_Request request;
    MPI_Status status;
    MPI_Offset position;
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        const char *reason = strerror(kinds[i].failure);
        fake.transfer_failure = rank ? kinds[i].failure : 0;
        check_failure(MPI_File_write_all(file, data, COUNT, MPI_INT, &status), kinds[i].error_class, reason);
        CHECK_EQUAL(count_in(&status, MPI_INT), 0);
        MPI_File_iread_at_all(file, 0, back, COUNT, MPI_INT, &request);
        check_failure(MPI_Wait(&request, &status), kinds[i].error_class, "\"scratch\"");
        CHECK_CLASS(MPI_File_read_at(file, 0, back, 9, MPI_INT, &status), rank ? kinds[i].error_class : 0);
    }
    fake.transfer_failure = 0;
    MPI_File_get_position(file, &position);
    CHECK_EQUAL(position, 0);
    CHECK_SUCCESS(MPI_File_write_all(file, data, COUNT, MPI_INT, &status));
    MPI_File_close(&file);
}

static MPI_File open_and_write(const char *hints) {
    MPI_File file = open_with("kept", MPI_MODE_WRONLY | MPI_MODE_CREATE, hints);
    MPI_File_write_at(file, rank, "x", 1, MPI_CHAR, MPI_STATUS_IGNORE);
    fake.syncs = 0;
    return file;
}

static void syncing_closing_and_opening_fail_on_every_rank(void) {
    MPI_File file = open_and_write("sync_on_close=false");
    CHECK_SUCCESS(MPI_File_close(&file));
    CHECK_EQUAL(fake.syncs, 0);
    file = open_and_write("");
    CHECK_SUCCESS(MPI_File_close(&file));
    CHECK_EQUAL(fake.syncs, 1);

    file = open_and_write("");
    fake.sync_failure = rank == 1 ? EIO : 0;
    check_failure(MPI_File_sync(file), MPI_ERR_IO, "cannot sync \"kept\": Input/output error");
    fake.sync_failure = 0;
    check_failure(MPI_File_close(&file), MPI_ERR_IO, "cannot sync");
    CHECK(file == MPI_FILE_NULL);

    file = open_and_write("");
    fake.close_failure = rank == 1 ? EDQUOT : 0;
    check_failure(MPI_File_close(&file), MPI_ERR_QUOTA, "cannot close \"kept\"");
    fake.close_failure = 0;

    fake.open_failure = rank == 1 ? EACCES : 0;
    check_failure(MPI_File_open(MPI_COMM_WORLD, "kept", MPI_MODE_RDONLY, MPI_INFO_NULL, &file),
                  MPI_ERR_ACCESS, "\"kept\": Permission denied");
    CHECK(rank || unlink("kept") == 0);
}

static void a_full_device(void) {
    MPI_File file = open_with("/dev/full", MPI_MODE_WRONLY, "");
    interleave_ints(file);
    check_failure(MPI_File_write_all(file, data, COUNT, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_NO_SPACE,
                  "\"/dev/full\": No space left on device");
    CHECK_CLASS(MPI_File_write_shared(file, data, 1, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_NO_SPACE);
    MPI_File_close(&file);
}

/* The system moves at most 2 GiB in a call. This device does not look at the bytes, so it takes no time. */
static void one_call_moves_more_than_4_gib(void) {
    const MPI_Count bytes = ((MPI_Count)1 << 32) + 5;
    void *memory = mmap(NULL, (size_t)bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    MPI_File file = open_with("/dev/null", MPI_MODE_WRONLY, "");
    MPI_Status status;
    MPI_Count count;
    fake.bytes = 0;
    CHECK_SUCCESS(MPI_File_write_at_all_c(file, rank * bytes, memory, bytes, MPI_BYTE, &status));
    MPI_Get_count_c(&status, MPI_BYTE, &count);
    CHECK(count == bytes && fake.bytes == bytes);
    CHECK_SUCCESS(MPI_File_close(&file));
    munmap(memory, (size_t)bytes);
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {
        CASE(short_and_interrupted_calls_are_repeated),
        CASE(gaps_are_neither_read_nor_written),
        CASE(small_runs_take_few_calls),
        CASE(nonblocking_calls_run_in_the_background),
        CASE(an_aggregators_failure_reaches_every_rank),
        CASE(syncing_closing_and_opening_fail_on_every_rank),
        CASE(a_full_device),
        CASE(one_call_moves_more_than_4_gib),
    };
    MPI_Init(&argc, &argv);
    enter_folder();
    for (int i = 0; i < COUNT; i++)
        data[i] = i * size + rank;
    RUN_CASES(cases, argc, argv);
    leave_folder();
    return MPI_Finalize();
}
