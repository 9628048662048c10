/* exchange_file PATH write|read REPRESENTATION: a cyclic array of each of several types, which one MPI writes
 * and another checks. Any number of ranks may do either. */
#include "check.h"

enum { LENGTH = 1200, WIDEST = 8 };

static void fill(MPI_Datatype type, void *buffer, int i, int index) {
    if (type == MPI_DOUBLE)
        ((double *)buffer)[i] = index / 7.0 - 50;
    else if (type == MPI_FLOAT)
        ((float *)buffer)[i] = (float)index / 3 - 50;
    else if (type == MPI_INT64_T)
        ((int64_t *)buffer)[i] = (int64_t)(index - 50) * 10000000019;
    else if (type == MPI_INT)
        ((int *)buffer)[i] = (index - 50) * 100003;
    else
        ((short *)buffer)[i] = (short)(index - 50);
}

int main(int argc, char **argv) {
    const MPI_Datatype types[] = {MPI_DOUBLE, MPI_FLOAT, MPI_INT64_T, MPI_INT, MPI_SHORT};
    int rank, size, count;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    bool writes = strcmp(argv[2], "write") == 0;
    MPI_File file;
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_File_open(MPI_COMM_WORLD, argv[1], writes ? MPI_MODE_RDWR | MPI_MODE_CREATE : MPI_MODE_RDONLY,
                  MPI_INFO_NULL, &file);
    for (int t = 0; t < (int)(sizeof types / sizeof *types); t++) {
        char *values = calloc(2, LENGTH * WIDEST), *back = values + LENGTH * WIDEST;
        MPI_Datatype cyclic;
        MPI_Status status;
        for (int i = 0; i < LENGTH / size; i++)
            fill(types[t], values, i, i * size + rank);
        MPI_Type_create_subarray(1, &size, (int[]){1}, &rank, MPI_ORDER_C, types[t], &cyclic);
        MPI_Type_commit(&cyclic);
        MPI_File_set_view(file, t * LENGTH * WIDEST, types[t], cyclic, argv[3], MPI_INFO_NULL);
        if (writes)
            MPI_File_write_all(file, values, LENGTH / size, types[t], &status);
        else
            MPI_File_read_all(file, back, LENGTH / size, types[t], &status);
        MPI_Get_count(&status, types[t], &count);
        CHECK_EQUAL(count, LENGTH / size);
        CHECK(writes || memcmp(values, back, LENGTH * WIDEST) == 0);
        MPI_Type_free(&cyclic);
        free(values);
    }
    MPI_File_close(&file);
    return MPI_Finalize();
}
