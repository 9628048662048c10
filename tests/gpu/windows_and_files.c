/* One-sided calls and file access, beside the same calls on the host. */
#include "gpu.h"

#include <unistd.h>

enum { PART = 96 * 1024, BYTES = 3 * PART, ROWS = 100 };

static MPI_Datatype gaps;

/* The last part of either buffer takes the small calls. */
static void access_window(MPI_Win win, int target, MPI_Aint start, char *origin) {
    char *small = origin + 2 * (size_t)PART;
    MPI_Aint there = start + 2 * (MPI_Aint)PART;
    MPI_Request request;
    MPI_Win_fence(0, win);
    MPI_Put(origin, PART, MPI_BYTE, target, start, PART, MPI_BYTE, win);
    MPI_Get(origin + PART, PART / 8, MPI_DOUBLE, target, start + PART, PART / 8, MPI_DOUBLE, win);
    MPI_Put(small, 1, MPI_DOUBLE, target, there, 1, MPI_DOUBLE, win);
    MPI_Accumulate(small + 8, 1, MPI_DOUBLE, target, there + 8, 1, MPI_DOUBLE, MPI_SUM, win);
    MPI_Put(small + 8000, ROWS, gaps, target, there + 8000, ROWS, gaps, win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, win);
    MPI_Accumulate(origin, 5000, MPI_DOUBLE, target, start + PART, 5000, MPI_DOUBLE, MPI_SUM, win);
    MPI_Get_accumulate(small + 16000, 4 * ROWS, MPI_DOUBLE, small + 24000, ROWS, gaps, target, there + 16000,
                       ROWS, gaps, MPI_MAX, win);
    MPI_Fetch_and_op(small + 16, small + 24, MPI_INT64_T, target, there + 16, MPI_SUM, win);
    MPI_Rget(small + 32, 1, MPI_INT, target, there + 32, 1, MPI_INT, win, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Compare_and_swap(small + 40, small + 32, small + 48, MPI_INT, target, there + 32, win);
    MPI_Compare_and_swap(small + 56, small + 32, small + 64, MPI_INT, target, there + 32, win);
    MPI_Win_unlock(target, win);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void use_window(char *memory, char *origin, int distance, bool is_dynamic) {
    int target = (rank + distance) % size;
    MPI_Aint start = 0;
    MPI_Win win;
    if (is_dynamic) {
        MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
        MPI_Win_attach(win, memory, BYTES);
        MPI_Sendrecv(&memory, 1, MPI_AINT, (rank + size - distance) % size, 0, &start, 1, MPI_AINT, target, 0,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else {
        MPI_Win_create(memory, BYTES, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    }
    access_window(win, target, start, origin);
    MPI_Win_free(&win);
}

static void compare_windows(enum memory of_window, enum memory of_origin, int distance, bool is_dynamic) {
    struct pair memory = pair_new(of_window, BYTES, rank), origin = pair_new(of_origin, BYTES, 10 + rank);
    use_window(memory.data, origin.data, distance, is_dynamic);
    use_window(memory.host, origin.host, distance, false);
    PAIR_END(memory), PAIR_END(origin);
}

static void either_side_of_an_access_may_be_on_the_device(void) {
    int64_t opened = COUNT(handles_opened);
    compare_windows(DEVICE, DEVICE, 1, false);
    CHECK_COUNT(getenv("TERN_NO_LOCAL") || controls->handles_opened - opened == 2);
    compare_windows(DEVICE, DEVICE, 0, false);
    compare_windows(DEVICE, HOST, 0, true);
    compare_windows(HOST, DEVICE, 1, false);
    compare_windows(rank ? POOL : HOST, rank ? HOST : MANAGED, 1, true);
    compare_windows(rank ? PINNED : SECOND_DEVICE, DEVICE, 1, false);
}

static void an_allocated_window_takes_device_origins(void) {
    struct pair origin = pair_new(DEVICE, BYTES, rank);
    char *memories[2];
    MPI_Win wins[2];
    for (int i = 0; i < 2; i++) {
        MPI_Win_allocate(BYTES, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &memories[i], &wins[i]);
        memset(memories[i], 1 + rank, BYTES);
        access_window(wins[i], (rank + 1) % size, 0, i ? origin.host : origin.data);
    }
    CHECK(memcmp(memories[0], memories[1], BYTES) == 0);
    PAIR_END(origin);
    MPI_Win_free(&wins[0]);
    MPI_Win_free(&wins[1]);
}

static void a_failure_at_the_target_reaches_the_origin(void) {
    if (!controls)
        return;
    struct buffer memory = buffer_new(DEVICE, 8);
    MPI_Win win;
    MPI_Win_create(memory.data, 8, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    controls->failing = "cuMemcpyAsync";
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_lock_all(0, win);
    MPI_Win_flush_all(win); /* accesses are queued until it has its locks */
    CHECK_DRIVER_ERROR(MPI_Put(&rank, 1, MPI_INT, rank, 0, 1, MPI_INT, win), "cuMemcpyAsync");
    CHECK_SUCCESS(MPI_Put(&rank, 1, MPI_INT, (rank + 1) % size, 4, 1, MPI_INT, win));
    CHECK_CLASS(MPI_Win_flush((rank + 1) % size, win), MPI_ERR_OTHER);
    CHECK_SUCCESS(MPI_Get(&(int){0}, 1, MPI_INT, (rank + 1) % size, 4, 1, MPI_INT, win));
    CHECK_CLASS(MPI_Win_flush((rank + 1) % size, win), MPI_ERR_OTHER);
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
    controls->failing = NULL;
    buffer_free(memory);
}

/* The query gives no address of a device's memory, but the rank has its own all the same. */
static void a_lock_on_oneself_waits_after_a_query(void) {
    struct buffer memory = buffer_new(DEVICE, sizeof(int));
    const int put = 7;
    int found = 0;
    MPI_Win win;
    gpu_copy(memory.data, &found, sizeof found);
    MPI_Win_create(memory.data, sizeof(int), 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_shared_query(win, rank, &(MPI_Aint){0}, &(int){0}, &(void *){NULL});
    if (rank == 1) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
        MPI_Win_flush(0, win);
        MPI_Sendrecv(NULL, 0, MPI_INT, 0, 0, NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Put(&put, 1, MPI_INT, 0, 0, 1, MPI_INT, win);
        MPI_Win_unlock(0, win);
    } else if (rank == 0) {
        MPI_Recv(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Send(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
        gpu_copy(&found, memory.data, sizeof found);
        MPI_Win_unlock(0, win);
        CHECK_EQUAL(found, put);
    }
    MPI_Win_free(&win);
    buffer_free(memory);
}

static MPI_File scratch_file(const char *representation) {
    int process = getpid();
    char name[64];
    MPI_File file;
    MPI_Info info;
    MPI_Datatype block, interleaved;
    MPI_Bcast(&process, 1, MPI_INT, 0, MPI_COMM_WORLD);
    (void)snprintf(name, sizeof name, "gpu-file-%d", process);
    MPI_Info_create(&info);
    MPI_Info_set(info, "romio_cb_write", "enable");
    MPI_Info_set(info, "romio_cb_read", "enable");
    CHECK_SUCCESS(MPI_File_open(MPI_COMM_WORLD, name,
                                MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, info, &file));
    MPI_Info_free(&info);
    MPI_Type_contiguous(100, MPI_DOUBLE, &block);
    MPI_Type_create_resized(block, 0, 800 * (MPI_Aint)size, &interleaved);
    MPI_Type_commit(&interleaved);
    CHECK_SUCCESS(MPI_File_set_view(file, 800 * (MPI_Offset)rank, MPI_DOUBLE, interleaved, representation,
                                    MPI_INFO_NULL));
    MPI_Type_free(&block);
    MPI_Type_free(&interleaved);
    return file;
}

/* The last read meets the end of the file. */
static void use_file(const char *representation, char *out, char *in) {
    MPI_File file = scratch_file(representation);
    MPI_Request request;
    MPI_Status status;
    int count;
    CHECK_SUCCESS(MPI_File_write_all(file, out, PART / 8, MPI_DOUBLE, MPI_STATUS_IGNORE));
    MPI_File_iwrite_at(file, 12300, out + PART, ROWS, gaps, &request);
    CHECK_SUCCESS(MPI_Wait(&request, MPI_STATUS_IGNORE));
    MPI_File_sync(file);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_File_iread_at_all(file, 0, in, PART / 8, MPI_DOUBLE, &request);
    CHECK_SUCCESS(MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK_SUCCESS(MPI_File_read_at(file, 12300, in + PART, 2 * ROWS, gaps, &status));
    MPI_Get_count(&status, gaps, &count);
    CHECK_EQUAL(count, ROWS);
    MPI_File_close(&file);
}

static int flip_bits(void *buffer, MPI_Datatype type, int count, void *stored, MPI_Offset position,
                     bool writes) {
    for (int i = 0; i < count; i++) {
        MPI_Offset element = position + i;
        uint64_t *word = (uint64_t *)buffer + (type == gaps ? element / 4 * 6 + element % 4 : element);
        *(writes ? (uint64_t *)stored + i : word) = ~*(writes ? word : (uint64_t *)stored + i);
    }
    return MPI_SUCCESS;
}

static int flip_to_read(void *buffer, MPI_Datatype type, int count, void *stored, MPI_Offset position,
                        void *state) {
    (void)state;
    return flip_bits(buffer, type, count, stored, position, false);
}

static int flip_to_write(void *buffer, MPI_Datatype type, int count, void *stored, MPI_Offset position,
                         void *state) {
    (void)state;
    return flip_bits(buffer, type, count, stored, position, true);
}

static int extent_in_file(MPI_Datatype type, MPI_Aint *extent, void *state) {
    (void)type, (void)state;
    *extent = sizeof(double);
    return MPI_SUCCESS;
}

static void files_take_device_buffers(void) {
    static const char *const representations[] = {"native", "external32", "flipped"};
    MPI_Register_datarep("flipped", flip_to_read, flip_to_write, extent_in_file, NULL);
    for (int i = 0; i < 3; i++) {
        struct pair out = pair_new(DEVICE, BYTES, rank), in = pair_new(i == 1 ? MANAGED : DEVICE, BYTES, 9);
        use_file(representations[i], out.data, in.data);
        use_file(representations[i], out.host, in.host);
        CHECK(memcmp(in.host, out.host, PART) == 0);
        PAIR_END(out), PAIR_END(in);
    }
}

static void a_failed_copy_writes_nothing(void) {
    if (!controls)
        return;
    struct buffer buffer = buffer_new(DEVICE, 8);
    MPI_File file = scratch_file("native");
    MPI_Request request;
    MPI_Offset bytes;
    controls->failing = "cuMemcpyAsync";
    MPI_File_iwrite(file, buffer.data, 1, MPI_DOUBLE, &request);
    CHECK_DRIVER_ERROR(MPI_Wait(&request, MPI_STATUS_IGNORE), "cuMemcpyAsync");
    /* One writer at a time, since an aggregator that has heard of a failure does not try its own copy. */
    for (int writer = 0; writer < size; writer++) {
        int code = MPI_File_write_at_all(file, 0, buffer.data, rank == writer, MPI_DOUBLE, MPI_STATUS_IGNORE);
        if (rank == writer)
            CHECK_DRIVER_ERROR(code, "cuMemcpyAsync");
    }
    CHECK_CLASS(MPI_File_write_at_all(file, 0, buffer.data, 1, MPI_DOUBLE, MPI_STATUS_IGNORE), MPI_ERR_OTHER);
    controls->failing = NULL;
    MPI_File_get_size(file, &bytes);
    CHECK_EQUAL(bytes, 0);
    MPI_File_close(&file);
    buffer_free(buffer);
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {CASE(either_side_of_an_access_may_be_on_the_device),
                                             CASE(an_allocated_window_takes_device_origins),
                                             CASE(a_failure_at_the_target_reaches_the_origin),
                                             CASE(a_lock_on_oneself_waits_after_a_query),
                                             CASE(files_take_device_buffers),
                                             CASE(a_failed_copy_writes_nothing)};
    gpu_start(MPI_THREAD_SINGLE);
    gaps = type_with_gaps();
    RUN_CASES(cases, argc, argv);
    MPI_Type_free(&gaps);
    return MPI_Finalize();
}
