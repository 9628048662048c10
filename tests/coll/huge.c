/* Totals past 2 GiB, on two ranks and in little memory: all of a buffer but its end is one piece, mapped
 * again and again. The end is memory of its own, and is what the checks read. */
#include "check.h"

#include <sys/mman.h>
#include <unistd.h>

#define PIECE ((MPI_Count)1 << 20)
#define REPEATED ((MPI_Count)1 << 31)
#define TOTAL (REPEATED + PIECE)

static int rank;
static unsigned char *buffer;

static unsigned char *map_buffer(void) {
    unsigned char *memory =
        mmap(NULL, TOTAL, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    int piece = memfd_create("piece", MFD_CLOEXEC);
    CHECK(memory != MAP_FAILED && piece >= 0 && ftruncate(piece, PIECE) == 0);
    for (MPI_Count at = 0; at < REPEATED; at += PIECE)
        CHECK(mmap(memory + at, PIECE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED | MAP_POPULATE, piece,
                   0) != MAP_FAILED);
    close(piece);
    return memory;
}

static void fill_end(int factor) {
    for (int i = 0; i < PIECE; i++)
        buffer[REPEATED + i] = (unsigned char)(factor * (i % 251));
}

static void check_end(int factor) {
    for (int i = 0; i < PIECE; i++)
        CHECK_EQUAL(buffer[REPEATED + i], (unsigned char)(factor * (i % 251)));
}

static void bcast(void) {
    fill_end(rank + 1);
    MPI_Bcast_c(buffer, TOTAL, MPI_BYTE, 1, MPI_COMM_WORLD);
    check_end(2);
}

static void allreduce(void) {
    fill_end(rank + 1);
    MPI_Allreduce_c(MPI_IN_PLACE, buffer, TOTAL, MPI_UINT8_T, MPI_SUM, MPI_COMM_WORLD);
    check_end(3);
}

static void allgather_with_int_counts(void) {
    MPI_Request request;
    fill_end(rank + 1);
    MPI_Iallgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, buffer, (int)(TOTAL / 2), MPI_BYTE, MPI_COMM_WORLD,
                   &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    check_end(2);
}

static void gatherv_with_a_far_block(void) {
    int far = (int)(REPEATED / 8), count = (int)(PIECE / 8);
    fill_end(rank + 1);
    MPI_Gatherv(rank ? buffer + REPEATED : MPI_IN_PLACE, count, MPI_INT64_T, buffer, (int[]){count, count},
                (int[]){0, far}, MPI_INT64_T, 0, MPI_COMM_WORLD);
    check_end(2);
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {CASE(bcast), CASE(allreduce), CASE(allgather_with_int_counts),
                                             CASE(gatherv_with_a_far_block)};
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    buffer = map_buffer();
    RUN_CASES(cases, argc, argv);
    munmap(buffer, TOTAL);
    return MPI_Finalize();
}
