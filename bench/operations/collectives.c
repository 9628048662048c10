/* Every collective, in every form. A size is that of one rank's block, or of a reduction's vector. Roots take
 * turns, except in the persistent form. */
#include "point.h"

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
    NEIGHBOR_ALLTOALLW
};

static MPI_Comm comm, ring;
static MPI_Datatype type, *types;
static int count, *counts, *places;
static MPI_Aint *wide_places;

#define CALL(Name, name, ...)                                                                \
    (point->variants & NONBLOCKING  ? MPI_I##name(__VA_ARGS__, request)                      \
     : point->variants & PERSISTENT ? MPI_##Name##_init(__VA_ARGS__, MPI_INFO_NULL, request) \
                                    : MPI_##Name(__VA_ARGS__))
#define ONE(buffer) buffer, count, type
#define EACH(buffer) buffer, counts, places, type

static int call(const struct point *point, int root, MPI_Request *request) {
    void *in = point->in, *out = point->out;
    switch (point->operation->detail) {
    case BARRIER:
        return CALL(Barrier, barrier, comm);
    case BCAST:
        return CALL(Bcast, bcast, ONE(in), root, comm);
    case GATHER:
        return CALL(Gather, gather, ONE(out), ONE(in), root, comm);
    case GATHERV:
        return CALL(Gatherv, gatherv, ONE(out), EACH(in), root, comm);
    case SCATTER:
        return CALL(Scatter, scatter, ONE(out), ONE(in), root, comm);
    case SCATTERV:
        return CALL(Scatterv, scatterv, EACH(out), ONE(in), root, comm);
    case ALLGATHER:
        return CALL(Allgather, allgather, ONE(out), ONE(in), comm);
    case ALLGATHERV:
        return CALL(Allgatherv, allgatherv, ONE(out), EACH(in), comm);
    case ALLTOALL:
        return CALL(Alltoall, alltoall, ONE(out), ONE(in), comm);
    case ALLTOALLV:
        return CALL(Alltoallv, alltoallv, EACH(out), EACH(in), comm);
    case ALLTOALLW:
        return CALL(Alltoallw, alltoallw, out, counts, places, types, in, counts, places, types, comm);
    case REDUCE:
        return CALL(Reduce, reduce, out, ONE(in), MPI_SUM, root, comm);
    case ALLREDUCE:
        return CALL(Allreduce, allreduce, out, ONE(in), MPI_SUM, comm);
    case REDUCE_SCATTER:
        return CALL(Reduce_scatter, reduce_scatter, out, in, counts, type, MPI_SUM, comm);
    case REDUCE_SCATTER_BLOCK:
        return CALL(Reduce_scatter_block, reduce_scatter_block, out, ONE(in), MPI_SUM, comm);
    case SCAN:
        return CALL(Scan, scan, out, ONE(in), MPI_SUM, comm);
    case EXSCAN:
        return CALL(Exscan, exscan, out, ONE(in), MPI_SUM, comm);
    case NEIGHBOR_ALLGATHER:
        return CALL(Neighbor_allgather, neighbor_allgather, ONE(out), ONE(in), comm);
    case NEIGHBOR_ALLGATHERV:
        return CALL(Neighbor_allgatherv, neighbor_allgatherv, ONE(out), EACH(in), comm);
    case NEIGHBOR_ALLTOALL:
        return CALL(Neighbor_alltoall, neighbor_alltoall, ONE(out), ONE(in), comm);
    case NEIGHBOR_ALLTOALLV:
        return CALL(Neighbor_alltoallv, neighbor_alltoallv, EACH(out), EACH(in), comm);
    default:
        return CALL(Neighbor_alltoallw, neighbor_alltoallw, out, counts, wide_places, types, in, counts,
                    wide_places, types, comm);
    }
}

static bool is_among(const struct point *point, enum collective first, enum collective last) {
    return point->operation->detail >= (int)first && point->operation->detail <= (int)last;
}

/* What one rank does in a call. */
struct part {
    unsigned char *out;
    int sent, received; /* blocks */
    int terms;          /* in each element that it receives */
};

static struct part part_of(const struct point *point, bool is_root) {
    int all = point->size, at_root = is_root ? all : 0;
    if (is_among(point, BARRIER, BARRIER))
        return (struct part){0};
    if (is_among(point, BCAST, BCAST))
        return (struct part){point->in, is_root, !is_root, 1};
    if (is_among(point, GATHER, GATHERV))
        return (struct part){point->out, 1, at_root, 1};
    if (is_among(point, SCATTER, SCATTERV))
        return (struct part){point->out, at_root, 1, 1};
    if (is_among(point, ALLGATHER, ALLTOALLW))
        return (struct part){point->out, is_among(point, ALLGATHER, ALLGATHERV) ? 1 : all, all, 1};
    if (is_among(point, REDUCE, ALLREDUCE))
        return (struct part){point->out, 1, is_root || is_among(point, ALLREDUCE, ALLREDUCE), all};
    if (is_among(point, REDUCE_SCATTER, REDUCE_SCATTER_BLOCK))
        return (struct part){point->out, all, 1, all};
    if (is_among(point, SCAN, EXSCAN)) {
        int terms = point->rank + is_among(point, SCAN, SCAN);
        return (struct part){point->out, 1, terms > 0, terms};
    }
    return (struct part){point->out, is_among(point, NEIGHBOR_ALLGATHER, NEIGHBOR_ALLGATHERV) ? 1 : 2, 2, 1};
}

/* The stamp is in a block's last element. */
static inline void write_blocks(const struct point *point, const struct part *part, long round) {
    for (int i = 0; i < part->sent; i++) {
        unsigned char *block = part->out + (size_t)i * (size_t)point->bytes;
        point_write(point, block, round);
        if (count != point->bytes)
            ((double *)(void *)block)[count - 1] = stamp_of(round);
    }
}

static inline void check_blocks(const struct point *point, const struct part *part, long round) {
    int sum = part->terms * stamp_of(round);
    for (int i = 0; i < part->received; i++) {
        const unsigned char *block = point->in + (size_t)i * (size_t)point->bytes;
        point_read(point, block);
        point_expect(point, count != point->bytes ? ((const double *)(const void *)block)[count - 1] == sum
                                                  : block[count - 1] == (unsigned char)sum);
    }
}

static void calls(void *state, long rounds) {
    const struct point *point = state;
    const struct part parts[] = {part_of(point, false), part_of(point, true)};
    MPI_Request request = MPI_REQUEST_NULL;
    int root = 0;
    if (point->variants & PERSISTENT)
        call(point, root, &request);
    for (long round = 0; round < rounds; round++) {
        const struct part *part = &parts[root == point->rank];
        write_blocks(point, part, round);
        if (point->variants & PERSISTENT) {
            MPI_Start(&request);
        } else {
            call(point, root, &request);
            root = root + 1 == point->size ? 0 : root + 1;
        }
        if (point->variants & (NONBLOCKING | PERSISTENT))
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        check_blocks(point, part, round);
    }
    if (point->variants & PERSISTENT)
        MPI_Request_free(&request);
}

/* Reductions add doubles, or bytes where the size is no multiple of 8. */
static void prepare(struct point *point) {
    size_t blocks = point->size < 2 ? 2 : (size_t)point->size;
    if (point->variants & NONBLOCKING && point->variants & PERSISTENT)
        point_fail(point, "a call is either nonblocking or persistent");
    if (!counts) {
        counts = timing_buffer(blocks * sizeof *counts);
        places = timing_buffer(blocks * sizeof *places);
        wide_places = timing_buffer(blocks * sizeof *wide_places);
        types = timing_buffer(blocks * sizeof(MPI_Datatype));
        ring = MPI_COMM_NULL;
    }
    if (is_among(point, NEIGHBOR_ALLGATHER, NEIGHBOR_ALLTOALLW) && ring == MPI_COMM_NULL)
        MPI_Cart_create(MPI_COMM_WORLD, 1, &point->size, (int[]){1}, 0, &ring);
    comm = is_among(point, NEIGHBOR_ALLGATHER, NEIGHBOR_ALLTOALLW) ? ring : MPI_COMM_WORLD;
    struct part part = part_of(point, true);
    point_reserve(point, (size_t)(part.sent > part.received ? part.sent : part.received + !part.received) *
                             (size_t)point->bytes);
    bool reduces = is_among(point, REDUCE, EXSCAN), adds_doubles = reduces && point->bytes % 8 == 0;
    type = adds_doubles ? MPI_DOUBLE : reduces ? MPI_UNSIGNED_CHAR : MPI_BYTE;
    count = adds_doubles ? point->bytes / 8 : point->bytes;
    for (size_t i = 0; i < blocks; i++) {
        counts[i] = count;
        wide_places[i] = places[i] = (int)(i * (size_t)count);
        types[i] = type;
    }
}

void collectives_finish(void) {
    if (counts && ring != MPI_COMM_NULL)
        MPI_Comm_free(&ring);
    free(counts);
    free(places);
    free(wide_places);
    free(types);
}

static void short_lived_communicators(void *state, long rounds) {
    (void)state;
    for (long round = 0; round < rounds; round++) {
        MPI_Comm copy;
        MPI_Comm_dup(MPI_COMM_WORLD, &copy);
        MPI_Barrier(copy);
        MPI_Comm_free(&copy);
    }
}

#define COLLECTIVE(name, kind) \
    { name, calls, prepare, REWRITE | NONBLOCKING | PERSISTENT, (kind) != BARRIER, false, kind }

const struct operation collective_operations[] = {
    COLLECTIVE("barrier", BARRIER),
    COLLECTIVE("bcast", BCAST),
    COLLECTIVE("gather", GATHER),
    COLLECTIVE("gatherv", GATHERV),
    COLLECTIVE("scatter", SCATTER),
    COLLECTIVE("scatterv", SCATTERV),
    COLLECTIVE("allgather", ALLGATHER),
    COLLECTIVE("allgatherv", ALLGATHERV),
    COLLECTIVE("alltoall", ALLTOALL),
    COLLECTIVE("alltoallv", ALLTOALLV),
    COLLECTIVE("alltoallw", ALLTOALLW),
    COLLECTIVE("reduce", REDUCE),
    COLLECTIVE("allreduce", ALLREDUCE),
    COLLECTIVE("reduce_scatter", REDUCE_SCATTER),
    COLLECTIVE("reduce_scatter_block", REDUCE_SCATTER_BLOCK),
    COLLECTIVE("scan", SCAN),
    COLLECTIVE("exscan", EXSCAN),
    COLLECTIVE("neighbor_allgather", NEIGHBOR_ALLGATHER),
    COLLECTIVE("neighbor_allgatherv", NEIGHBOR_ALLGATHERV),
    COLLECTIVE("neighbor_alltoall", NEIGHBOR_ALLTOALL),
    COLLECTIVE("neighbor_alltoallv", NEIGHBOR_ALLTOALLV),
    COLLECTIVE("neighbor_alltoallw", NEIGHBOR_ALLTOALLW),
    {"comm_dup", short_lived_communicators, NULL, 0, false, false, 0},
    {0}};
