/* Counts and displacements beyond 32 bits, on little memory. */
#include "check.h"

#include <sys/mman.h>
#include <unistd.h>

#define MIB ((MPI_Count)1 << 20)

/* Every 16 MiB of it are the same memory. */
static char *map_mirrors(MPI_Count bytes) {
    int fd = memfd_create("mirrors", 0);
    CHECK_EQUAL(ftruncate(fd, 16 * MIB), 0);
    char *memory = mmap(NULL, (size_t)(bytes + 16 * MIB), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (MPI_Count at = 0; at < bytes; at += 16 * MIB)
        CHECK(mmap(memory + at, 16 * MIB, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED | MAP_POPULATE, fd,
                   0) != MAP_FAILED);
    close(fd);
    return memory;
}

/* The last bytes land in a page of their own, so they arrive only if the whole count does. */
static void a_put_of_more_than_two_gibibytes(void) {
    const MPI_Count mirrored = 2048 * MIB, count = mirrored + 4096;
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    char *memory = map_mirrors(mirrored);
    CHECK_EQUAL(mprotect(memory + mirrored, 4096, PROT_READ | PROT_WRITE), 0);
    memory[5] = memory[count - 1] = (char)(rank ? 0 : 7);
    MPI_Win win;
    MPI_Win_create_c(memory, count, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_fence(0, win);
    if (rank == 0)
        MPI_Put_c(memory, count, MPI_BYTE, 1, 0, count, MPI_BYTE, win);
    MPI_Win_fence(0, win);
    CHECK(memory[5] == 7 && memory[count - 1] == 7);
    MPI_Win_free(&win);
    munmap(memory, (size_t)(mirrored + 16 * MIB));
}

static void a_unit_of_more_than_two_gibibytes(void) {
    const MPI_Aint unit = 2049 * MIB;
    char *base, mark = 9;
    MPI_Win win;
    MPI_Win_allocate_c(unit + 1, unit, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win);
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Win_fence(0, win);
    MPI_Put_c(&mark, 1, MPI_CHAR, !rank, 1, 1, MPI_CHAR, win);
    MPI_Win_fence(0, win);
    CHECK_EQUAL(base[unit], 9);
    MPI_Win_free(&win);
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {CASE(a_put_of_more_than_two_gibibytes),
                                             CASE(a_unit_of_more_than_two_gibibytes)};
    MPI_Init(&argc, &argv);
    RUN_CASES(cases, argc, argv);
    return MPI_Finalize();
}
