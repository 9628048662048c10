/* checkpoint PATH fill|sync|close: writes the ints from 0 up, interleaved, in steps of 256 KiB a rank.
 *
 * With "fill" it goes on until that fails, and each rank prints how many ints were written before. Otherwise
 * it takes one step and that call, and kills itself. */
#include "common.h"

#include <signal.h>

enum { COUNT = 1 << 16, MOST_STEPS = 100 };

static int write_step(MPI_File file, int step) {
    static int data[COUNT];
    for (int i = 0; i < COUNT; i++)
        data[i] = (step * COUNT + i) * size + rank;
    return MPI_File_write_all(file, data, COUNT, MPI_INT, MPI_STATUS_IGNORE);
}

static void fill(MPI_File file) {
    int steps = 0, code;
    while ((code = write_step(file, steps)) == MPI_SUCCESS)
        CHECK(++steps < MOST_STEPS);
    check_failure(code, MPI_ERR_NO_SPACE, "No space left on device");
    CHECK_CLASS(MPI_File_preallocate(file, 1 << 30), MPI_ERR_NO_SPACE);
    printf("%d\n", steps * COUNT * size);
    CHECK_SUCCESS(MPI_File_close(&file));
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_File file = open_with(argv[1], MPI_MODE_WRONLY | MPI_MODE_CREATE, "");
    interleave_ints(file);
    if (strcmp(argv[2], "fill") == 0) {
        fill(file);
        return MPI_Finalize();
    }
    CHECK_SUCCESS(write_step(file, 0));
    CHECK_SUCCESS(strcmp(argv[2], "sync") == 0 ? MPI_File_sync(file) : MPI_File_close(&file));
    return raise(SIGKILL);
}
