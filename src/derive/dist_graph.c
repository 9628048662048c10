/* Distributed graph topologies, of which each process holds only its own edges. */
#include "base/memory.h"
#include "derive/derive.h"
#include "derive/topologies.h"
#include "object/errhandler.h"
#include "object/error.h"
#include "object/tolerate.h"

#include <stdlib.h>
#include <string.h>

/* One end of an edge, as told to the process at that end. */
struct edge_end {
    int32_t other, weight;
    int32_t is_incoming;
};

/* Edge ends in transit, grouped by process. Counts and offsets are in bytes. */
struct edge_buffer {
    struct edge_end *ends;
    int64_t *bytes, *offsets;
    int64_t count;
};

/* Weights are only hints, so any value will do. */
static int check_weights(const int *weights, const char *name, int64_t count) {
    if (weights == MPI_WEIGHTS_EMPTY && count > 0)
        tolerate("%s is MPI_WEIGHTS_EMPTY, but there are %lld edges", name, (long long)count);
    if (weights == MPI_UNWEIGHTED || weights == MPI_WEIGHTS_EMPTY)
        return MPI_SUCCESS;
    TRY(topology_check_array(weights, name, count));
    for (int64_t i = 0; i < count; i++)
        if (weights[i] < 0)
            tolerate("%s[%lld] is %d; it must not be negative", name, (long long)i, weights[i]);
    return MPI_SUCCESS;
}

static int weight_at(const int *weights, int64_t position) {
    return weights == MPI_UNWEIGHTED || weights == MPI_WEIGHTS_EMPTY ? 1 : weights[position];
}

/* Keeps the order within the incoming ends, and within the outgoing ones. */
static int attach_graph(struct comm *comm, const struct edge_end *ends, int64_t count, bool weighted,
                        struct info *info, struct comm **result) {
    TRY(topology_split(comm, 0, MPI_DIST_GRAPH, 2 * count, result));
    struct topology *topology = (*result)->topology;
    int *ranks = topology->storage, *weights = ranks + count, incoming = 0;
    for (int64_t i = 0; i < count; i++)
        incoming += ends[i].is_incoming;
    for (int64_t i = 0, next_in = 0, next_out = incoming; i < count; i++) {
        int64_t place = ends[i].is_incoming ? next_in++ : next_out++;
        ranks[place] = ends[i].other;
        weights[place] = ends[i].weight;
    }
    topology->neighbors =
        (struct neighbors){incoming, (int)(count - incoming), ranks, ranks + incoming, .cartesian = false};
    topology->distributed.weighted = weighted;
    topology->distributed.source_weights = weights;
    topology->distributed.destination_weights = weights + incoming;
    comm_apply_hints(*result, info);
    return MPI_SUCCESS;
}

/* Programs pass on what MPI_Cart_shift gives at an edge. Neighborhood collectives skip that block. */
static int check_neighbors(const struct comm *comm, int count, const int *ranks, const char *ranks_name,
                           const int *weights, const char *weights_name) {
    TRY(topology_check_array(ranks, ranks_name, count));
    for (int i = 0; i < count; i++)
        if (ranks[i] == MPI_PROC_NULL)
            tolerate("%s[%d] is MPI_PROC_NULL; it must be a rank", ranks_name, i);
        else
            TRY(topology_check_rank(ranks, ranks_name, i, comm->size));
    return check_weights(weights, weights_name, count);
}

int dist_graph_create_adjacent(struct comm *comm, int source_count, const int *sources,
                               const int *source_weights, int destination_count, const int *destinations,
                               const int *destination_weights, struct info *info, struct comm **result) {
    int error = check_neighbors(comm, source_count, sources, "sources", source_weights, "sourceweights");
    if (!error)
        error = check_neighbors(comm, destination_count, destinations, "destinations", destination_weights,
                                "destweights");
    if (error)
        return comm_abandon_split(comm, error);
    int64_t count = (int64_t)source_count + destination_count,
            bytes = count * (int64_t)sizeof(struct edge_end);
    struct edge_end *ends = malloc((size_t)max64(bytes, 1)), *next = ends;
    if (!ends)
        return comm_abandon_split(comm, topology_lacks_memory(bytes));
    for (int i = 0; i < source_count; i++)
        *next++ = (struct edge_end){sources[i], weight_at(source_weights, i), true};
    for (int i = 0; i < destination_count; i++)
        *next++ = (struct edge_end){destinations[i], weight_at(destination_weights, i), false};
    bool weighted = source_weights != MPI_UNWEIGHTED && destination_weights != MPI_UNWEIGHTED;
    error = attach_graph(comm, ends, count, weighted, info, result);
    free(ends);
    return error;
}

static struct edge_buffer edge_buffer_new(int size) {
    int64_t *numbers = memory_zeroed(2 * (size_t)size, sizeof *numbers);
    return (struct edge_buffer){.bytes = numbers, .offsets = numbers + size};
}

/* Makes room, once `bytes` is filled in. */
static int edge_buffer_allocate(struct edge_buffer *buffer, int size) {
    int64_t total = 0;
    for (int rank = 0; rank < size; rank++) {
        buffer->offsets[rank] = total;
        total += buffer->bytes[rank];
    }
    buffer->ends = malloc((size_t)max64(total, 1));
    buffer->count = total / (int64_t)sizeof *buffer->ends;
    return buffer->ends ? MPI_SUCCESS : topology_lacks_memory(total);
}

/* While there is no room yet, this only counts. */
static void edge_buffer_add(struct edge_buffer *buffer, int rank, struct edge_end end) {
    if (buffer->ends)
        buffer->ends[(buffer->offsets[rank] + buffer->bytes[rank]) / (int64_t)sizeof end] = end;
    buffer->bytes[rank] += (int64_t)sizeof end;
}

static void edge_buffer_add_all(struct edge_buffer *buffer, int count, const int *sources, const int *degrees,
                                const int *destinations, const int *weights) {
    int64_t edge = 0;
    for (int i = 0; i < count; i++)
        for (int left = degrees[i]; left > 0; left--, edge++) {
            int weight = weight_at(weights, edge);
            edge_buffer_add(buffer, sources[i], (struct edge_end){destinations[edge], weight, false});
            edge_buffer_add(buffer, destinations[edge], (struct edge_end){sources[i], weight, true});
        }
}

static int exchange_edges(struct comm *comm, const struct edge_buffer *sent, struct edge_buffer *received) {
    TRY(coll_alltoall(sent->bytes, sizeof(int64_t), datatype_byte, received->bytes, sizeof(int64_t),
                      datatype_byte, comm, COLL_BLOCKING, NULL));
    TRY(comm_agree(comm, edge_buffer_allocate(received, comm->size)));
    return coll_alltoallv(sent->ends, sent->bytes, sent->offsets, datatype_byte, received->ends,
                          received->bytes, received->offsets, datatype_byte, comm, COLL_BLOCKING, NULL);
}

static void edge_buffer_free(struct edge_buffer *buffer) {
    free(buffer->ends);
    free(buffer->bytes);
}

static int check_edges(const struct comm *comm, int count, const int *sources, const int *degrees,
                       const int *destinations, const int *weights) {
    TRY(topology_check_ranks(sources, "sources", count, comm->size));
    TRY(topology_check_array(degrees, "degrees", count));
    int64_t edge_count = 0;
    for (int i = 0; i < count; i++) {
        if (degrees[i] < 0)
            return error_new(MPI_ERR_ARG, "degrees[%d] is %d; it must not be negative", i, degrees[i]);
        edge_count += degrees[i];
    }
    TRY(topology_check_ranks(destinations, "destinations", edge_count, comm->size));
    return check_weights(weights, "weights", edge_count);
}

int dist_graph_abandon_create(struct comm *comm, int error) {
    return errhandler_is_fatal(&comm->object) ? error : comm_agree(comm, error);
}

int dist_graph_create(struct comm *comm, int count, const int *sources, const int *degrees,
                      const int *destinations, const int *weights, struct info *info, struct comm **result) {
    int error = check_edges(comm, count, sources, degrees, destinations, weights);
    if (error)
        return dist_graph_abandon_create(comm, error);
    struct edge_buffer sent = edge_buffer_new(comm->size), received = edge_buffer_new(comm->size);
    edge_buffer_add_all(&sent, count, sources, degrees, destinations, weights);
    error = comm_agree(comm, edge_buffer_allocate(&sent, comm->size));
    if (!error) {
        memset(sent.bytes, 0, (size_t)comm->size * sizeof *sent.bytes);
        edge_buffer_add_all(&sent, count, sources, degrees, destinations, weights);
        error = exchange_edges(comm, &sent, &received);
    }
    if (!error)
        error = attach_graph(comm, received.ends, received.count, weights != MPI_UNWEIGHTED, info, result);
    edge_buffer_free(&sent);
    edge_buffer_free(&received);
    return error;
}

int dist_graph_neighbors_count(struct comm *comm, int *source_count, int *destination_count, int *weighted) {
    TRY(topology_require(comm, MPI_DIST_GRAPH));
    *source_count = comm->neighbors->source_count;
    *destination_count = comm->neighbors->destination_count;
    *weighted = comm->topology->distributed.weighted;
    return MPI_SUCCESS;
}

static int copy_weights_out(const struct topology *topology, int *to, const char *name, int capacity,
                            const int *from, int count) {
    if (!topology->distributed.weighted || to == MPI_UNWEIGHTED)
        return MPI_SUCCESS;
    return topology_copy_out(to == MPI_WEIGHTS_EMPTY ? NULL : to, name, capacity, from, count);
}

int dist_graph_neighbors(struct comm *comm, int source_capacity, int *sources, int *source_weights,
                         int destination_capacity, int *destinations, int *destination_weights) {
    TRY(topology_require(comm, MPI_DIST_GRAPH));
    const struct topology *topology = comm->topology;
    const struct neighbors *own = comm->neighbors;
    TRY(topology_copy_out(sources, "sources", source_capacity, own->sources, own->source_count));
    TRY(topology_copy_out(destinations, "destinations", destination_capacity, own->destinations,
                          own->destination_count));
    TRY(copy_weights_out(topology, source_weights, "sourceweights", source_capacity,
                         topology->distributed.source_weights, own->source_count));
    return copy_weights_out(topology, destination_weights, "destweights", destination_capacity,
                            topology->distributed.destination_weights, own->destination_count);
}
