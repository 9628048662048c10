/* `compare` links this into a program. It holds the program after MPI_Init, so that two jobs can begin
 * together, and reports the time from there to MPI_Finalize. */
#include "../link.h"

static int driver;
static double start;

int MPI_Init(int *argc, char ***argv) {
    char line[8];
    int error = PMPI_Init(argc, argv);
    driver = link_open();
    if (driver >= 0 && !link_next(driver, line, sizeof line))
        MPI_Abort(MPI_COMM_WORLD, 1);
    start = MPI_Wtime();
    return error;
}

int MPI_Finalize(void) {
    if (driver >= 0)
        link_answer(driver, MPI_Wtime() - start);
    return PMPI_Finalize();
}
