/* What the small applications share. Each checks its own answer, and ends with status 1 if it is wrong. */
#pragma once

#include "../timing.h"

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

static int rank, size;

/* The ranks must divide `rows`. Returns the first argument, or else `repeats`. */
static inline long program_begin(int argc, char **argv, int rows, long repeats) {
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    repeats = argc > 1 ? timing_parse_count(argv[1]) : repeats;
    if (repeats > 0 && argc <= 2 && rows % size == 0)
        return repeats;
    if (rank == 0)
        (void)fprintf(stderr, "usage: mpiexec -n RANKS %s [REPEATS], where RANKS divides %d\n", argv[0],
                      rows);
    MPI_Finalize();
    exit(2);
}

static inline int program_end(bool is_right) {
    int all_right = is_right;
    MPI_Allreduce(MPI_IN_PLACE, &all_right, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
    if (rank == 0)
        puts(all_right ? "the answer is right" : "the answer is WRONG");
    MPI_Finalize();
    return !all_right;
}
