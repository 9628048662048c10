/* What the point-to-point benchmarks share: their options, and a sweep over message sizes between two ranks.
 * They use only standard MPI, so any implementation can build them. */
#pragma once

#include "timing.h"

#include <stdbool.h>
#include <string.h>

struct sweep {
    int rank;
    long smallest, largest;
    long window;  /* messages in flight at once */
    bool rewrite; /* write what is sent and read what arrives, as a real program would */
    int bytes;    /* of the size being timed */
    unsigned char *outgoing, *incoming;
    unsigned char checksum;
};

/* Keeps a side's copy in its own cache, so that a round pays for moving the data between cores. */
static inline void sweep_produce(const struct sweep *sweep, unsigned char *buffer, long round) {
    if (sweep->rewrite)
        memset(buffer, (int)(round & 0xff), (size_t)sweep->bytes);
}

static inline void sweep_consume(struct sweep *sweep, const unsigned char *buffer) {
    for (int i = 0; sweep->rewrite && i < sweep->bytes; i += 64)
        sweep->checksum ^= buffer[i];
}

static inline bool sweep_parse(struct sweep *sweep, int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        long *number = strcmp(argv[i], "--min") == 0                           ? &sweep->smallest
                       : strcmp(argv[i], "--max") == 0                         ? &sweep->largest
                       : strcmp(argv[i], "--window") == 0 && sweep->window > 1 ? &sweep->window
                                                                               : NULL;
        if (strcmp(argv[i], "--rewrite") == 0)
            sweep->rewrite = true;
        else if (!number || ++i == argc || (*number = timing_parse_count(argv[i])) < 0)
            return false;
    }
    return sweep->smallest <= sweep->largest && sweep->window > 0;
}

struct benchmark {
    const char *usage, *heading;
    long window;
    timed_loop *loop; /* gets the sweep */
    void (*report)(const struct sweep *, double seconds_a_round);
};

static inline void sweep_sizes(struct sweep *sweep, const struct benchmark *benchmark) {
    sweep->outgoing = timing_buffer((size_t)(sweep->largest * sweep->window));
    sweep->incoming = timing_buffer((size_t)(sweep->largest * sweep->window));
    if (sweep->rank == 0)
        puts(benchmark->heading);
    for (long bytes = sweep->smallest; bytes <= sweep->largest; bytes = bytes ? 2 * bytes : 1) {
        sweep->bytes = (int)bytes;
        double seconds = timing_median(benchmark->loop, sweep);
        if (sweep->rank == 0)
            benchmark->report(sweep, seconds);
        fflush(stdout);
    }
    free(sweep->outgoing);
    free(sweep->incoming);
}

static inline int sweep_main(int argc, char **argv, const struct benchmark *benchmark) {
    struct sweep sweep = {.smallest = 1, .largest = 4 << 20, .window = benchmark->window};
    int size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &sweep.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    bool usable = sweep_parse(&sweep, argc, argv) && size == 2;
    if (usable)
        sweep_sizes(&sweep, benchmark);
    else if (sweep.rank == 0)
        fprintf(stderr, "usage: mpiexec -n 2 %s\nSizes are in bytes, with K or M for 2^10 or 2^20.\n",
                benchmark->usage);
    MPI_Finalize();
    return usable ? 0 : 2;
}
