/* hdf5_chunks PATH: the ranks write alternate columns of a chunked dataset, in which each value is its own
 * index. The test builds this, since it needs HDF5's headers. */
#if __has_include(<hdf5.h>)
#include "check.h"

#include <hdf5.h>

enum { ROWS = 120, COLUMNS = 90 };

static hid_t create(const char *path, hid_t *file) {
    hid_t access = H5Pcreate(H5P_FILE_ACCESS), creation = H5Pcreate(H5P_DATASET_CREATE);
    CHECK(H5Pset_fapl_mpio(access, MPI_COMM_WORLD, MPI_INFO_NULL) >= 0);
    CHECK(H5Pset_chunk(creation, 2, (hsize_t[]){32, 25}) >= 0);
    *file = H5Fcreate(path, H5F_ACC_EXCL, H5P_DEFAULT, access);
    hid_t space = H5Screate_simple(2, (hsize_t[]){ROWS, COLUMNS}, NULL);
    hid_t set = H5Dcreate2(*file, "values", H5T_NATIVE_INT, space, H5P_DEFAULT, creation, H5P_DEFAULT);
    CHECK(H5Pclose(access) >= 0 && H5Pclose(creation) >= 0 && H5Sclose(space) >= 0);
    return set;
}

int main(int argc, char **argv) {
    static int values[ROWS * COLUMNS], back[ROWS * COLUMNS];
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    hsize_t own_columns = (COLUMNS - rank + size - 1) / size, count = ROWS * own_columns;
    for (hsize_t i = 0; i < count; i++)
        values[i] = (int)(i / own_columns * COLUMNS + i % own_columns * size) + rank;

    hid_t file, set = create(argv[1], &file), transfer = H5Pcreate(H5P_DATASET_XFER);
    hid_t in_file = H5Dget_space(set), in_memory = H5Screate_simple(1, &count, NULL);
    H5D_mpio_actual_io_mode_t mode;
    H5Sselect_hyperslab(in_file, H5S_SELECT_SET, (hsize_t[]){0, rank}, (hsize_t[]){1, size},
                        (hsize_t[]){ROWS, own_columns}, NULL);
    H5Pset_dxpl_mpio(transfer, H5FD_MPIO_COLLECTIVE);
    CHECK(H5Dwrite(set, H5T_NATIVE_INT, in_memory, in_file, transfer, values) >= 0);
    CHECK(H5Pget_mpio_actual_io_mode(transfer, &mode) >= 0 && mode == H5D_MPIO_CHUNK_COLLECTIVE);
    CHECK(H5Dread(set, H5T_NATIVE_INT, in_memory, in_file, transfer, back) >= 0);
    CHECK(memcmp(values, back, sizeof back) == 0);
    CHECK(H5Dclose(set) >= 0 && H5Fclose(file) >= 0);

    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    MPI_Get_library_version(version, &(int){0});
    CHECK_CONTAINS(version, "Tern");
    return MPI_Finalize();
}
#endif
