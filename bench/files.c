/* Times collective writing and reading of one file, through the page cache: no sync is timed.
 *
 *   files [FOLDER [DOUBLES]]
 *
 * block_3d      a cube of doubles, 160 on a side, dealt out in blocks; its fastest dimension is cut first
 * interleaved   that many doubles, 1M unless given, dealt out one at a time
 *
 * "create" writes a file that was just emptied, and "write" one that has its size. What is read is
 * checked. */
#include "timing.h"

#include <limits.h>
#include <unistd.h>

enum { SIDE = 160, INTERLEAVED_DOUBLES = 1 << 20, SAMPLES = 5 };

struct trial {
    MPI_File file;
    double *data;
    int count;
};

static int rank, size;

static void write_once(void *state, long rounds) {
    const struct trial *trial = state;
    for (long i = 0; i < rounds; i++)
        MPI_File_write_at_all(trial->file, 0, trial->data, trial->count, MPI_DOUBLE, MPI_STATUS_IGNORE);
}

static void read_once(void *state, long rounds) {
    const struct trial *trial = state;
    for (long i = 0; i < rounds; i++)
        MPI_File_read_at_all(trial->file, 0, trial->data, trial->count, MPI_DOUBLE, MPI_STATUS_IGNORE);
}

static void report(const char *name, const char *verb, timed_loop *loop, struct trial *trial, int empties) {
    double samples[SAMPLES];
    for (int i = 0; i < SAMPLES; i++) {
        if (empties)
            MPI_File_set_size(trial->file, 0);
        samples[i] = timing_once(loop, trial, 1);
    }
    qsort(samples, SAMPLES, sizeof samples[0], timing_compare);
    if (rank == 0)
        printf("%-12s %-7s %9.2f ms\n", name, verb, 1e3 * samples[SAMPLES / 2]);
}

static void run(const char *name, const char *path, MPI_Offset displacement, MPI_Datatype filetype,
                int count) {
    struct trial trial = {.data = timing_buffer((size_t)count * sizeof(double)), .count = count};
    for (int i = 0; i < count; i++)
        trial.data[i] = (double)i * size + rank;
    MPI_Type_commit(&filetype);
    MPI_File_open(MPI_COMM_WORLD, path,
                  MPI_MODE_RDWR | MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL,
                  &trial.file);
    MPI_File_set_view(trial.file, displacement, MPI_DOUBLE, filetype, "native", MPI_INFO_NULL);
    report(name, "create", write_once, &trial, 1);
    report(name, "write", write_once, &trial, 0);
    memset(trial.data, 0, (size_t)count * sizeof(double));
    report(name, "read", read_once, &trial, 0);
    for (int i = 0; i < count; i++)
        if (trial.data[i] != (double)i * size + rank) {
            fprintf(stderr, "%s: element %d of rank %d came back wrong\n", name, i, rank);
            MPI_Abort(MPI_COMM_WORLD, 1);
        }
    MPI_File_close(&trial.file);
    MPI_Type_free(&filetype);
    free(trial.data);
}

static void run_block(const char *path) {
    int grid[3] = {0}, sizes[] = {SIDE, SIDE, SIDE}, lengths[3], starts[3];
    MPI_Dims_create(size, 3, grid);
    for (int i = 0, rest = rank; i < 3; rest /= grid[i], i++) {
        starts[2 - i] = SIDE * (rest % grid[i]) / grid[i];
        lengths[2 - i] = SIDE * (rest % grid[i] + 1) / grid[i] - starts[2 - i];
    }
    MPI_Datatype block;
    MPI_Type_create_subarray(3, sizes, lengths, starts, MPI_ORDER_C, MPI_DOUBLE, &block);
    run("block_3d", path, 0, block, lengths[0] * lengths[1] * lengths[2]);
}

static void run_interleaved(const char *path, int doubles) {
    MPI_Datatype comb;
    MPI_Type_vector(doubles / size, 1, size, MPI_DOUBLE, &comb);
    run("interleaved", path, rank * (MPI_Offset)sizeof(double), comb, doubles / size);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/files-benchmark-%d", argc > 1 ? argv[1] : ".", (int)getpid());
    MPI_Bcast(path, sizeof path, MPI_CHAR, 0, MPI_COMM_WORLD);
    long doubles = argc > 2 ? timing_parse_count(argv[2]) : INTERLEAVED_DOUBLES;
    if (doubles < size) {
        fprintf(stderr, "usage: files [FOLDER [DOUBLES]], with at least one double for each rank\n");
        MPI_Abort(MPI_COMM_WORLD, 2);
    }
    run_block(path);
    run_interleaved(path, (int)doubles);
    return MPI_Finalize();
}
