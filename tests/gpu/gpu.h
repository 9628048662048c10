/* What the GPU tests and the benchmark share: the driver, and memory of every kind. They load whichever
 * libcuda.so.1 the system finds, and check the double's counts only if that is the double. */
#pragma once

#include "check.h"
#include "driver.h"

#include <dlfcn.h>

#define MEMBER(name, ...) int (*name)(__VA_ARGS__);
#define LOOK_UP(name, ...) CHECK((*(void **)&cuda.name = dlsym(library, #name)));
#define CUDA(name, ...) CHECK_EQUAL(cuda.name(__VA_ARGS__), 0)
#define COUNT(name) (controls ? controls->name : 0)
#define CHECK_COUNT(condition) CHECK(!controls || (condition))

static struct { TEST_FUNCTIONS(MEMBER) } cuda;

static struct double_controls *controls;
static int rank, size;

static inline void gpu_load(void) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    if (!library)
        FAIL("there is no CUDA driver: %s", dlerror());
    TEST_FUNCTIONS(LOOK_UP)
    controls = dlsym(library, "double_controls");
}

/* Takes the first device if there is no such. */
static inline int gpu_use(int ordinal) {
    int count, device;
    void *context;
    CUDA(cuInit, 0);
    CUDA(cuDeviceGetCount, &count);
    CUDA(cuDeviceGet, &device, ordinal % count);
    CUDA(cuDevicePrimaryCtxRetain, &context, device);
    CUDA(cuCtxSetCurrent, context);
    return device;
}

/* As most programs do it: MPI first. */
static inline void gpu_start(int thread_level) {
    MPI_Init_thread(NULL, NULL, thread_level, &(int){0});
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    gpu_load();
    gpu_use(0);
}

enum memory { DEVICE, HOST, MANAGED, PINNED, POOL, SECOND_DEVICE, MEMORY_COUNT };

/* `data` lies inside its allocation, as with any caching allocator. */
struct buffer {
    enum memory memory;
    char *data;
    size_t bytes;
};

enum { BUFFER_MARGIN = 256 };

static inline struct buffer buffer_new(enum memory memory, size_t bytes) {
    cuda_address address = 0;
    void *start = NULL;
    size_t total = bytes + BUFFER_MARGIN;
    if (memory == SECOND_DEVICE)
        gpu_use(1);
    if (memory == HOST)
        start = malloc(total);
    else if (memory == PINNED)
        CUDA(cuMemHostAlloc, &start, total, CU_MEMHOSTALLOC_PORTABLE);
    else if (memory == MANAGED)
        CUDA(cuMemAllocManaged, &address, total, CU_MEM_ATTACH_GLOBAL);
    else if (memory == POOL)
        CUDA(cuMemAllocAsync, &address, total, NULL);
    else
        CUDA(cuMemAlloc_v2, &address, total);
    if (memory == POOL)
        CUDA(cuStreamSynchronize, NULL);
    if (memory == SECOND_DEVICE)
        gpu_use(0);
    return (struct buffer){memory, (start ? (char *)start : (char *)(uintptr_t)address) + BUFFER_MARGIN,
                           bytes};
}

static inline void buffer_free(struct buffer buffer) {
    char *start = buffer.data - BUFFER_MARGIN;
    if (buffer.memory == HOST)
        free(start);
    else if (buffer.memory == PINNED)
        CUDA(cuMemFreeHost, start);
    else
        CUDA(cuMemFree_v2, (uintptr_t)start);
}

static inline void gpu_copy(void *to, const void *from, size_t bytes) {
    CUDA(cuMemcpy, (uintptr_t)to, (uintptr_t)from, bytes);
    CUDA(cuStreamSynchronize, NULL);
}

/* A buffer, and one on the host with the same bytes. A test does the same to both, and compares them. */
struct pair {
    struct buffer buffer;
    char *data, *host;
};

/* Every byte is below 64, so that the bytes are sound and finite numbers of any type. */
static inline struct pair pair_new(enum memory memory, size_t bytes, int seed) {
    struct pair pair = {.buffer = buffer_new(memory, bytes), .host = malloc(bytes + 8)};
    struct random random = {(uint64_t)seed};
    for (size_t at = 0; at < bytes; at += 8)
        memcpy(pair.host + at, &(uint64_t){random_next(&random) & 0x3F3F3F3F3F3F3F3F}, 8);
    pair.data = pair.buffer.data;
    gpu_copy(pair.data, pair.host, bytes);
    return pair;
}

static inline void pair_check_at(const char *file, int line, struct pair pair) {
    char *got = malloc(pair.buffer.bytes);
    gpu_copy(got, pair.data, pair.buffer.bytes);
    if (memcmp(got, pair.host, pair.buffer.bytes) != 0)
        for (size_t at = 0;; at++)
            if (got[at] != pair.host[at])
                check_fail(file, line, "byte %zu of %zu in memory %d is %d, not %d", at, pair.buffer.bytes,
                           pair.buffer.memory, got[at], pair.host[at]);
    free(got);
}

static inline void pair_free(struct pair pair) {
    buffer_free(pair.buffer);
    free(pair.host);
}

#define PAIR_CHECK(pair) pair_check_at(__FILE__, __LINE__, pair)
#define PAIR_END(pair) (PAIR_CHECK(pair), pair_free(pair))

/* Elements of 32 bytes of doubles, in 48. */
static inline MPI_Datatype type_with_gaps(void) {
    MPI_Datatype run, type;
    MPI_Type_contiguous(4, MPI_DOUBLE, &run);
    MPI_Type_create_resized(run, 0, 48, &type);
    MPI_Type_free(&run);
    MPI_Type_commit(&type);
    return type;
}

static inline void check_driver_error(const char *file, int line, int code, const char *function) {
    char text[MPI_MAX_ERROR_STRING];
    MPI_Error_string(code, text, &(int){0});
    check_text(file, line, "the error", text, function, false);
    check_text(file, line, "the error", text, "CUDA_ERROR_", false);
}

#define CHECK_DRIVER_ERROR(call, function) check_driver_error(__FILE__, __LINE__, call, function)
