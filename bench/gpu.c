/* Messages from one rank's device memory to another's, beside a plain copy on the device. `make test-gpu`
 * runs it on two ranks. */
#include "gpu/gpu.h"
#include "timing.h"

struct copy {
    char *to, *from;
    int bytes;
    void *stream;
};

/* It waits for each copy, as a receive does. */
static void copy_plainly(void *state, long rounds) {
    const struct copy *copy = state;
    for (long i = 0; rank == 1 && i < rounds; i++) {
        CUDA(cuMemcpyAsync, (uintptr_t)copy->to, (uintptr_t)copy->from, (size_t)copy->bytes, copy->stream);
        CUDA(cuStreamSynchronize, copy->stream);
    }
}

static void send_messages(void *state, long rounds) {
    const struct copy *copy = state;
    for (long i = 0; i < rounds; i++)
        if (rank == 0)
            MPI_Send(copy->from, copy->bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
        else
            MPI_Recv(copy->to, copy->bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

int main(void) {
    enum { LARGEST = 64 << 20 };
    gpu_start(MPI_THREAD_SINGLE);
    CHECK_EQUAL(size, 2);
    struct buffer to = buffer_new(DEVICE, LARGEST), from = buffer_new(DEVICE, LARGEST);
    struct copy copy = {to.data, from.data, 0, NULL};
    CUDA(cuStreamCreate, &copy.stream, CU_STREAM_NON_BLOCKING);
    if (rank == 0)
        printf("%s%10s %14s %14s %8s\n", controls ? "This is the test double: no figure is a GPU's.\n" : "",
               "bytes", "message GB/s", "copy GB/s", "share");
    for (copy.bytes = 4096; copy.bytes <= LARGEST; copy.bytes *= 4) {
        double plain = timing_median(copy_plainly, &copy), message = timing_median(send_messages, &copy);
        if (rank == 0)
            printf("%10d %14.1f %14.1f %7.0f%%%s\n", copy.bytes, copy.bytes / message / 1e9,
                   copy.bytes / plain / 1e9, 100 * plain / message,
                   copy.bytes == LARGEST ? "  (the goal is 90%)" : "");
    }
    MPI_Finalize();
    buffer_free(to);
    buffer_free(from);
    return 0;
}
