/* Graph topologies, which every process holds whole. */
#include "derive/derive.h"
#include "derive/topologies.h"
#include "object/error.h"

#include <string.h>

static int first_edge(const int *edge_ends, int node) {
    return node > 0 ? edge_ends[node - 1] : 0;
}

static int check_graph(const struct comm *comm, int node_count, const int *edge_ends, const int *edges) {
    if (node_count < 0 || node_count > comm->size)
        return error_new(MPI_ERR_ARG, "nnodes is %d; it must be from 0 to %d, the communicator's size",
                         node_count, comm->size);
    TRY(topology_check_array(edge_ends, "index", node_count));
    for (int node = 0; node < node_count; node++)
        if (edge_ends[node] < first_edge(edge_ends, node))
            return error_new(MPI_ERR_ARG, "index[%d] is %d; as a running total it must be at least %d", node,
                             edge_ends[node], first_edge(edge_ends, node));
    return topology_check_ranks(edges, "edges", first_edge(edge_ends, node_count), node_count);
}

int graph_create(struct comm *comm, int node_count, const int *edge_ends, const int *edges,
                 struct comm **result) {
    int error = check_graph(comm, node_count, edge_ends, edges);
    if (error)
        return comm_abandon_split(comm, error);
    int edge_count = first_edge(edge_ends, node_count);
    TRY(topology_split(comm, comm->rank < node_count ? 0 : NO_COLOR, MPI_GRAPH,
                       (int64_t)node_count + edge_count, result));
    if (!*result)
        return MPI_SUCCESS;
    int first = first_edge(edge_ends, comm->rank);
    struct topology *topology = (*result)->topology;
    topology->graph.edge_ends = memcpy(topology->storage, edge_ends, (size_t)node_count * sizeof(int));
    topology->graph.edges = topology->storage + node_count;
    if (edge_count > 0)
        memcpy(topology->graph.edges, edges, (size_t)edge_count * sizeof(int));
    int degree = edge_ends[comm->rank] - first;
    const int *own = topology->graph.edges + first;
    topology->neighbors = (struct neighbors){degree, degree, own, own, .cartesian = false};
    return MPI_SUCCESS;
}

int graph_map(struct comm *comm, int node_count, const int *edge_ends, const int *edges, int *rank) {
    TRY(check_graph(comm, node_count, edge_ends, edges));
    *rank = comm->rank < node_count ? comm->rank : MPI_UNDEFINED;
    return MPI_SUCCESS;
}

int graph_dimensions(struct comm *comm, int *node_count, int *edge_count) {
    TRY(topology_require(comm, MPI_GRAPH));
    *node_count = comm->size;
    *edge_count = first_edge(comm->topology->graph.edge_ends, comm->size);
    return MPI_SUCCESS;
}

int graph_get(struct comm *comm, int node_capacity, int edge_capacity, int *edge_ends, int *edges) {
    int node_count, edge_count;
    TRY(graph_dimensions(comm, &node_count, &edge_count));
    TRY(topology_copy_out(edge_ends, "index", node_capacity, comm->topology->graph.edge_ends, node_count));
    return topology_copy_out(edges, "edges", edge_capacity, comm->topology->graph.edges, edge_count);
}

int graph_neighbors_count(struct comm *comm, int rank, int *count) {
    TRY(topology_require(comm, MPI_GRAPH));
    if (rank < 0 || rank >= comm->size)
        return error_new(MPI_ERR_RANK, "rank is %d; it must be from 0 to %d", rank, comm->size - 1);
    const int *edge_ends = comm->topology->graph.edge_ends;
    *count = edge_ends[rank] - first_edge(edge_ends, rank);
    return MPI_SUCCESS;
}

int graph_neighbors(struct comm *comm, int rank, int capacity, int *neighbors) {
    int count = 0;
    TRY(graph_neighbors_count(comm, rank, &count));
    const struct topology *topology = comm->topology;
    return topology_copy_out(neighbors, "neighbors", capacity,
                             topology->graph.edges + first_edge(topology->graph.edge_ends, rank), count);
}
