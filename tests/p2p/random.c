/* Runs random traffic:  random SEED ROUNDS [RESTRICTION...] */
#include "check.h"
#include "restrictions.h"
#include "traffic.h"

int main(int argc, char **argv) {
    CHECK(argc >= 3);
    for (int i = 3; i < argc; i++)
        CHECK(restrict_process(argv[i]));
    MPI_Init(&argc, &argv);
    traffic_run(MPI_COMM_WORLD, strtoull(argv[1], NULL, 10), (int)strtol(argv[2], NULL, 10));
    return MPI_Finalize();
}
