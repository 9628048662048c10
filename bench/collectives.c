/* Times any collective over a range of sizes, with whichever MPI it is built against.
 *
 *   mpiexec -n 8 collectives [-f blocking|nonblocking|persistent] [-s SMALLEST:LARGEST] [NAME...]
 *
 * Sizes are the bytes of one rank's block, or of a reduction's vector, and grow fourfold. Each figure is the
 * median of several batches, of the slowest rank, in microseconds for one call. Roots take turns. */
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { BATCHES = 5, WARM_UP_CALLS = 32 };
static const double batch_seconds = 0.002;

enum form { BLOCKING, NONBLOCKING, PERSISTENT, FORM_COUNT };
static const char *const form_names[] = {"blocking", "nonblocking", "persistent"};

enum collective {
    BARRIER,
    BCAST,
    GATHER,
    GATHERV,
    SCATTER,
    SCATTERV,
    ALLGATHER,
    ALLGATHERV,
    ALLTOALL,
    ALLTOALLV,
    ALLTOALLW,
    REDUCE,
    ALLREDUCE,
    REDUCE_SCATTER,
    REDUCE_SCATTER_BLOCK,
    SCAN,
    EXSCAN,
    NEIGHBOR_ALLGATHER,
    NEIGHBOR_ALLGATHERV,
    NEIGHBOR_ALLTOALL,
    NEIGHBOR_ALLTOALLV,
    NEIGHBOR_ALLTOALLW,
    COLLECTIVE_COUNT
};
static const char *const names[] = {"barrier",
                                    "bcast",
                                    "gather",
                                    "gatherv",
                                    "scatter",
                                    "scatterv",
                                    "allgather",
                                    "allgatherv",
                                    "alltoall",
                                    "alltoallv",
                                    "alltoallw",
                                    "reduce",
                                    "allreduce",
                                    "reduce_scatter",
                                    "reduce_scatter_block",
                                    "scan",
                                    "exscan",
                                    "neighbor_allgather",
                                    "neighbor_allgatherv",
                                    "neighbor_alltoall",
                                    "neighbor_alltoallv",
                                    "neighbor_alltoallw"};

static enum form form;
static MPI_Comm ring;
static int rank, size, block_count, count;
static double *in, *out;
static int *counts, *places, *byte_places;
static MPI_Aint *wide_places;
static MPI_Datatype *types;

#define CALL(Name, name, ...)                                  \
    (form == BLOCKING      ? MPI_##Name(__VA_ARGS__)           \
     : form == NONBLOCKING ? MPI_I##name(__VA_ARGS__, request) \
                           : MPI_##Name##_init(__VA_ARGS__, MPI_INFO_NULL, request))
#define ONE(buffer) buffer, count, MPI_DOUBLE
#define EACH(buffer) buffer, counts, places, MPI_DOUBLE

static int call(enum collective collective, int root, MPI_Request *request) {
    switch (collective) {
    case BARRIER:
        return CALL(Barrier, barrier, ring);
    case BCAST:
        return CALL(Bcast, bcast, ONE(out), root, ring);
    case GATHER:
        return CALL(Gather, gather, ONE(in), ONE(out), root, ring);
    case GATHERV:
        return CALL(Gatherv, gatherv, ONE(in), EACH(out), root, ring);
    case SCATTER:
        return CALL(Scatter, scatter, ONE(in), ONE(out), root, ring);
    case SCATTERV:
        return CALL(Scatterv, scatterv, EACH(in), ONE(out), root, ring);
    case ALLGATHER:
        return CALL(Allgather, allgather, ONE(in), ONE(out), ring);
    case ALLGATHERV:
        return CALL(Allgatherv, allgatherv, ONE(in), EACH(out), ring);
    case ALLTOALL:
        return CALL(Alltoall, alltoall, ONE(in), ONE(out), ring);
    case ALLTOALLV:
        return CALL(Alltoallv, alltoallv, EACH(in), EACH(out), ring);
    case ALLTOALLW:
        return CALL(Alltoallw, alltoallw, in, counts, byte_places, types, out, counts, byte_places, types,
                    ring);
    case REDUCE:
        return CALL(Reduce, reduce, in, ONE(out), MPI_SUM, root, ring);
    case ALLREDUCE:
        return CALL(Allreduce, allreduce, in, ONE(out), MPI_SUM, ring);
    case REDUCE_SCATTER:
        return CALL(Reduce_scatter, reduce_scatter, in, out, counts, MPI_DOUBLE, MPI_SUM, ring);
    case REDUCE_SCATTER_BLOCK:
        return CALL(Reduce_scatter_block, reduce_scatter_block, in, ONE(out), MPI_SUM, ring);
    case SCAN:
        return CALL(Scan, scan, in, ONE(out), MPI_SUM, ring);
    case EXSCAN:
        return CALL(Exscan, exscan, in, ONE(out), MPI_SUM, ring);
    case NEIGHBOR_ALLGATHER:
        return CALL(Neighbor_allgather, neighbor_allgather, ONE(in), ONE(out), ring);
    case NEIGHBOR_ALLGATHERV:
        return CALL(Neighbor_allgatherv, neighbor_allgatherv, ONE(in), EACH(out), ring);
    case NEIGHBOR_ALLTOALL:
        return CALL(Neighbor_alltoall, neighbor_alltoall, ONE(in), ONE(out), ring);
    case NEIGHBOR_ALLTOALLV:
        return CALL(Neighbor_alltoallv, neighbor_alltoallv, EACH(in), EACH(out), ring);
    default:
        return CALL(Neighbor_alltoallw, neighbor_alltoallw, in, counts, wide_places, types, out, counts,
                    wide_places, types, ring);
    }
}

/* A persistent request keeps its root. */
static double time_batch(enum collective collective, long calls) {
    MPI_Request request = MPI_REQUEST_NULL;
    if (form == PERSISTENT)
        call(collective, 0, &request);
    MPI_Barrier(ring);
    double seconds = -MPI_Wtime();
    for (int root = 0; calls > 0; calls--, root = root + 1 == size ? 0 : root + 1) {
        if (form == PERSISTENT)
            MPI_Start(&request);
        else
            call(collective, root, &request);
        if (form != BLOCKING)
            MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    seconds += MPI_Wtime();
    if (form == PERSISTENT)
        MPI_Request_free(&request);
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, ring);
    return seconds;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double measure(enum collective collective, long bytes) {
    count = (int)(bytes / (long)sizeof *in);
    for (int i = 0; i < block_count; i++) {
        counts[i] = count;
        places[i] = i * count;
        wide_places[i] = byte_places[i] = i * (int)bytes;
        types[i] = MPI_DOUBLE;
    }
    long calls = 1;
    time_batch(collective, 1);
    while (time_batch(collective, calls) < batch_seconds)
        calls *= 2;
    double seconds[BATCHES];
    for (int i = 0; i < BATCHES; i++)
        seconds[i] = time_batch(collective, calls) / (double)calls;
    qsort(seconds, BATCHES, sizeof *seconds, ascending);
    return seconds[BATCHES / 2];
}

static void sweep(enum collective collective, long smallest, long largest) {
    for (long bytes = smallest; bytes <= (collective == BARRIER ? smallest : largest); bytes *= 4) {
        double seconds = measure(collective, bytes);
        if (rank == 0)
            printf("%-22s %10ld %12.3f\n", names[collective], collective == BARRIER ? 0 : bytes,
                   seconds * 1e6);
    }
}

static _Noreturn void refuse(const char *problem, const char *text) {
    if (rank == 0)
        (void)fprintf(stderr, "collectives: %s: %s\n", problem, text);
    MPI_Finalize();
    exit(2);
}

static int find(const char *word, const char *const *words, int word_count, const char *problem) {
    for (int i = 0; i < word_count; i++)
        if (strcmp(word, words[i]) == 0)
            return i;
    refuse(problem, word);
}

static void *filled(size_t elements, size_t each) {
    void *memory = malloc(elements * each);
    if (!memory)
        exit(MPI_Abort(MPI_COMM_WORLD, 1));
    return memset(memory, 0x3f, elements * each);
}

static void parse_sizes(const char *text, long *smallest, long *largest) {
    char *end;
    *largest = *smallest = strtol(text, &end, 10);
    if (*end == ':')
        *largest = strtol(end + 1, &end, 10);
    if (*end || *smallest <= 0 || *smallest % 8 || *largest < *smallest ||
        *largest > 0x7fffffff / block_count)
        refuse("sizes are multiples of 8, and all ranks' blocks together stay under 2 GiB", text);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    block_count = size < 2 ? 2 : size;
    long smallest = 8, largest = 512 * 1024L;
    opterr = 0;
    for (int option; (option = getopt(argc, argv, "f:s:")) != -1;) {
        if (option == 'f')
            form = (enum form)find(optarg, form_names, FORM_COUNT, "no such form");
        else if (option == 's')
            parse_sizes(optarg, &smallest, &largest);
        else
            refuse("usage", "[-f blocking|nonblocking|persistent] [-s SMALLEST:LARGEST] [NAME...]");
    }
    in = filled((size_t)block_count, (size_t)largest);
    out = filled((size_t)block_count, (size_t)largest);
    counts = filled(3 * (size_t)block_count, sizeof *counts);
    places = counts + block_count;
    byte_places = places + block_count;
    wide_places = filled((size_t)block_count, sizeof *wide_places);
    types = filled((size_t)block_count, sizeof(MPI_Datatype));
    MPI_Cart_create(MPI_COMM_WORLD, 1, &size, (int[]){1}, 0, &ring);
    for (int i = 0; i < WARM_UP_CALLS; i++)
        MPI_Barrier(ring);

    for (int i = 0; optind == argc && i < COLLECTIVE_COUNT; i++)
        sweep((enum collective)i, smallest, largest);
    for (int i = optind; i < argc; i++)
        sweep((enum collective)find(argv[i], names, COLLECTIVE_COUNT, "no such collective"), smallest,
              largest);
    MPI_Comm_free(&ring);
    return MPI_Finalize();
}
