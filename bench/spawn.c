/* The time from calling MPI_Comm_spawn until a message has come from each child, and that of a whole round
 * with its disconnect. Usage: spawn [CHILDREN [ROUNDS]] */
#include "timing.h"

static double median(double *samples, int count) {
    qsort(samples, (size_t)count, sizeof *samples, timing_compare);
    return samples[count / 2];
}

static void measure(const char *program, int children, int rounds) {
    double *started = calloc(2 * (size_t)rounds, sizeof *started), *whole = started + rounds;
    int rank;
    for (int round = 0; round < rounds; round++) {
        MPI_Comm inter;
        double start = MPI_Wtime();
        MPI_Comm_spawn(program, MPI_ARGV_NULL, children, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &inter,
                       MPI_ERRCODES_IGNORE);
        MPI_Barrier(inter);
        started[round] = MPI_Wtime() - start;
        MPI_Comm_disconnect(&inter);
        whole[round] = MPI_Wtime() - start;
    }
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0)
        printf("children %d: spawn %.2f ms, with disconnect %.2f ms\n", children,
               1e3 * median(started, rounds), 1e3 * median(whole, rounds));
    free(started);
}

int main(int argc, char **argv) {
    long children = argc > 1 ? timing_parse_count(argv[1]) : 1,
         rounds = argc > 2 ? timing_parse_count(argv[2]) : 21;
    if (children < 1 || rounds < 1 || argc > 3) {
        fprintf(stderr, "usage: %s [CHILDREN [ROUNDS]]\n", argv[0]);
        return 2;
    }
    MPI_Comm parent;
    MPI_Init(&argc, &argv);
    MPI_Comm_get_parent(&parent);
    if (parent == MPI_COMM_NULL) {
        measure(argv[0], (int)children, (int)rounds);
    } else {
        MPI_Barrier(parent);
        MPI_Comm_disconnect(&parent);
    }
    return MPI_Finalize();
}
