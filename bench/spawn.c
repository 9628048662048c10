/* The time from calling MPI_Comm_spawn until a message has come from each child, that of a whole round with
 * its disconnect, and the latency between parent and child. Usage: spawn [CHILDREN [ROUNDS]] */
#include "timing.h"

static double median(double *samples, int count) {
    qsort(samples, (size_t)count, sizeof *samples, timing_compare);
    return samples[count / 2];
}

/* Seconds for one way, between the first ranks of the two groups. */
static double latency(MPI_Comm inter, int is_parent) {
    enum { TRIPS = 20000 };
    int rank;
    double start = MPI_Wtime(), payload = 0;
    MPI_Comm_rank(inter, &rank);
    for (int leg = 0; rank == 0 && leg < 2 * TRIPS; leg++)
        if (leg % 2 != is_parent)
            MPI_Send(&payload, 1, MPI_DOUBLE, 0, 0, inter);
        else
            MPI_Recv(&payload, 1, MPI_DOUBLE, 0, 0, inter, MPI_STATUS_IGNORE);
    return (MPI_Wtime() - start) / (2 * TRIPS);
}

static double measure_latency(const char *program) {
    MPI_Comm inter;
    MPI_Comm_spawn(program, (char *[]){"1", NULL}, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &inter,
                   MPI_ERRCODES_IGNORE);
    MPI_Barrier(inter);
    double seconds = latency(inter, 1);
    MPI_Comm_disconnect(&inter);
    return seconds;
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
    double one_way = measure_latency(program);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0)
        printf("children %d: spawn %.2f ms, with disconnect %.2f ms; latency %.2f us\n", children,
               1e3 * median(started, rounds), 1e3 * median(whole, rounds), 1e6 * one_way);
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
        if (argc > 1)
            latency(parent, 0);
        MPI_Comm_disconnect(&parent);
    }
    return MPI_Finalize();
}
