/* Types that are nested deeply move the right bytes, and no call on one takes more than 16 KiB of stack. */
#include "check.h"

#include <pthread.h>
#include <unistd.h>

enum { DEPTH = 12000, SPAN = 3 * DEPTH, STACK_BYTES = 1024 * 1024, MOST_USED = 16 * 1024, PAINT = 0x5a };

static MPI_Datatype deep;
static unsigned char data[2 * SPAN], result[2 * SPAN], packed[2 * DEPTH];
static MPI_Aint extent;
static MPI_Win window;
static MPI_File file;
static uintptr_t stack_top;

/* Uneven, so that no two levels merge. */
static MPI_Aint place_of(int index) {
    return 3L * index - index % 2;
}

static void build(void) {
    MPI_Type_contiguous(1, MPI_UINT8_T, &deep);
    for (int i = 1; i < DEPTH; i++) {
        MPI_Datatype inner = deep, members[] = {inner, MPI_INT8_T};
        MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, place_of(i)}, members, &deep);
        MPI_Type_free(&inner);
    }
    MPI_Type_commit(&deep);
    MPI_Type_get_extent(deep, &(MPI_Aint){0}, &extent);
}

static void check_packed(void) {
    for (int i = 0; i < 2 * DEPTH; i++)
        CHECK_EQUAL(packed[i], data[i / DEPTH * extent + place_of(i % DEPTH)]);
    memset(packed, 0, sizeof packed);
}

static void check_result(void) {
    MPI_Pack(result, 2, deep, packed, sizeof packed, &(int){0}, MPI_COMM_SELF);
    check_packed();
    CHECK_EQUAL(result[1], 0);
    memset(result, 0, sizeof result);
}

static void pack(void) {
    MPI_Pack(data, 2, deep, packed, sizeof packed, &(int){0}, MPI_COMM_SELF);
    check_packed();
    MPI_Pack_external("external32", data, 2, deep, packed, sizeof packed, &(MPI_Aint){0});
    MPI_Unpack_external("external32", packed, sizeof packed, &(MPI_Aint){0}, result, 2, deep);
    check_result();
}

static void transfer(void) {
    int rank, size;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Sendrecv(data, 2, deep, 0, 0, result, 2, deep, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    check_result();
    MPI_Win_fence(0, window);
    MPI_Put(data, 2, deep, (rank + 1) % size, 0, 2, deep, window);
    MPI_Win_fence(0, window);
    check_result();
}

/* Another representation makes the library rebuild the file's type. */
static void view(void) {
    MPI_Aint in_file;
    MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "external32", MPI_INFO_NULL);
    MPI_File_get_type_extent(file, deep, &in_file);
    CHECK_EQUAL(in_file, extent);
}

static void destroy(void) {
    MPI_Type_free(&deep);
}

static void *start_step(void *step) {
    stack_top = (uintptr_t)__builtin_frame_address(0);
    check_run_case(step);
    return NULL;
}

static void run_on_painted_stack(const struct test_case *step) {
    unsigned char *stack = memset(aligned_alloc(4096, STACK_BYTES), PAINT, STACK_BYTES);
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, stack, STACK_BYTES);
    CHECK_EQUAL(pthread_create(&thread, &attributes, start_step, (void *)step), 0);
    pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);
#ifndef SANITIZED /* a sanitizer makes frames larger */
    const unsigned char *lowest = stack;
    while (*lowest == PAINT)
        lowest++;
    if (stack_top - (uintptr_t)lowest > MOST_USED)
        FAIL("%s took %zu bytes of stack", step->name, (size_t)(stack_top - (uintptr_t)lowest));
#endif
    free(stack);
}

int main(int argc, char **argv) {
    static const struct test_case steps[] = {CASE(build), CASE(pack), CASE(transfer), CASE(view),
                                             CASE(destroy)};
    char path[] = "nesting-XXXXXX";
    MPI_Init_thread(&argc, &argv, MPI_THREAD_SERIALIZED, &(int){0});
    struct random random = {7};
    for (size_t i = 0; i < sizeof data; i++)
        data[i] = (unsigned char)(1 + random_below(&random, 255));
    MPI_Win_create(result, sizeof result, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    close(mkstemp(path));
    CHECK_SUCCESS(
        MPI_File_open(MPI_COMM_SELF, path, MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file));
    for (size_t i = 0; i < sizeof steps / sizeof *steps; i++)
        run_on_painted_stack(&steps[i]);
    MPI_File_close(&file);
    MPI_Win_free(&window);
    return MPI_Finalize();
}
