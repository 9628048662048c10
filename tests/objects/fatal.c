/* Makes the mistake that its argument names, on the last rank, for test_fatal.py. */
#include "objects/common.h"

int main(int argc, char **argv) {
    const char *mistake = argc > 1 ? argv[1] : "";
    int size, code = MPI_SUCCESS;
    MPI_Comm comm;
    if (!strcmp(mistake, "early"))
        code = MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Init(NULL, NULL);
    if (!strcmp(mistake, "world_handler"))
        MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    if (rank_in(MPI_COMM_WORLD) == size_of(MPI_COMM_WORLD) - 1) {
        printf("printed before\n");
        if (!strcmp(mistake, "split_type"))
            code = MPI_Comm_split_type(MPI_COMM_WORLD, -7, 0, MPI_INFO_NULL, &comm);
        if (!strcmp(mistake, "world_handler"))
            code = MPI_Comm_size(MPI_COMM_NULL, &size);
        if (!strcmp(mistake, "abort"))
            MPI_Abort(MPI_COMM_WORLD, 42);
    }
    MPI_Finalize();
    if (!strcmp(mistake, "late"))
        code = MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (code != MPI_SUCCESS)
        printf("returned %s\n", text_of(code));
    return 0;
}
