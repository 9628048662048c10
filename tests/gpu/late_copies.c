/* cuMemcpy may return before its data is on the device. MPI must see the data all the same. */
#include "gpu.h"

#include <unistd.h>

enum { BYTES = 2 * 1024 * 1024, ROUNDS = 3 }; /* a mapping is a multiple of this */

static char *as_pointer(cuda_address address) {
    return (char *)(uintptr_t)address;
}

static char *map_memory(int device) {
    struct cuda_location location = {CU_MEM_LOCATION_TYPE_DEVICE, device};
    cuda_address address;
    unsigned long long handle;
    CUDA(cuMemCreate, &handle, BYTES,
         &(struct cuda_properties){CU_MEM_ALLOCATION_TYPE_PINNED, .location = location}, 0);
    CUDA(cuMemAddressReserve, &address, BYTES, 0, 0, 0);
    CUDA(cuMemMap, address, BYTES, 0, handle, 0);
    CUDA(cuMemSetAccess, address, BYTES, &(struct cuda_access){location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE},
         1);
    return as_pointer(address);
}

static void copy_without_waiting(char *to, const char *from, int value) {
    static char pageable[BYTES];
    memset(pageable, value, BYTES);
    if (from)
        gpu_copy((char *)from, pageable, BYTES);
    CUDA(cuMemcpy, (uintptr_t)to, (uintptr_t)(from ? from : pageable), BYTES);
}

static void check_bytes(const char *bytes, int value) {
    for (int i = 0; i < BYTES; i++)
        CHECK_EQUAL(bytes[i], value);
}

/* The first copy begins before Tern has seen the memory, and the second comes from the device. */
static void check_memory(char *data) {
    static char got[BYTES];
    struct buffer source = buffer_new(DEVICE, BYTES);
    MPI_Request requests[2];
    for (int round = 1; round <= ROUNDS; round++) {
        copy_without_waiting(data, round == 2 ? source.data : NULL, round);
        MPI_Sendrecv(data, BYTES, MPI_CHAR, 1 - rank, 0, got, BYTES, MPI_CHAR, 1 - rank, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
        check_bytes(got, round);
    }
    MPI_Send_init(data, BYTES, MPI_CHAR, 1 - rank, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Recv_init(got, BYTES, MPI_CHAR, 1 - rank, 0, MPI_COMM_WORLD, &requests[1]);
    copy_without_waiting(data, NULL, 10);
    MPI_Startall(2, requests);
    if (rank == 0) /* the other rank calls this one's helper thread meanwhile */
        usleep(20000);
    MPI_Waitall(2, requests, (MPI_Status[2]){0});
    check_bytes(got, 10);
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);

    /* A late copy must not overwrite a message either. */
    copy_without_waiting(data, NULL, 11);
    MPI_Sendrecv(got, BYTES, MPI_CHAR, 1 - rank, 0, data, BYTES, MPI_CHAR, 1 - rank, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    gpu_copy(got, data, BYTES);
    check_bytes(got, 10);
    buffer_free(source);
}

static void check_kind(enum memory memory) {
    struct buffer buffer = buffer_new(memory, BYTES);
    check_memory(buffer.data);
    buffer_free(buffer);
}

static void plain(void) {
    check_kind(DEVICE);
}

static void managed(void) {
    check_kind(MANAGED);
}

static void pool(void) {
    check_kind(POOL);
}

static void mapped(void) {
    check_memory(map_memory(0));
}

/* The copy runs in the current context, which is not that of the memory's device. */
static void mapped_on_another_device(void) {
    if (!controls)
        return; /* real devices may not reach each other */
    gpu_use(1);
    char *data = map_memory(1);
    gpu_use(0);
    check_memory(data);
}

/* As with the driver of CUDA 12.0. */
static void mapped_without_context_flags(void) {
    if (controls)
        controls->failing = "cuCtxSetFlags";
    mapped();
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {CASE(plain),
                                             CASE(managed),
                                             CASE(pool),
                                             CASE(mapped),
                                             CASE(mapped_on_another_device),
                                             CASE(mapped_without_context_flags)};
    gpu_start(MPI_THREAD_SINGLE);
    RUN_CASES(cases, argc, argv);
    return MPI_Finalize();
}
