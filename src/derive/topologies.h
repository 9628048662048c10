/* Making and querying virtual topologies. Ranks are never reordered. */
#pragma once

#include "comm/topology.h"

int dims_create(int process_count, int dimension_count, int *extents);

int topology_test(struct comm *comm, int *kind);

int cart_create(struct comm *comm, int dimension_count, const int *extents, const int *periodic,
                struct comm **result);
int cart_map(struct comm *comm, int dimension_count, const int *extents, int *rank);
int cart_sub(struct comm *comm, const int *kept, struct comm **result);
int cart_dimensions(struct comm *comm, int *dimension_count);
int cart_get(struct comm *comm, int capacity, int *extents, int *periodic, int *coordinates);
int cart_rank(struct comm *comm, const int *coordinates, int *rank);
int cart_coords(struct comm *comm, int rank, int capacity, int *coordinates);
int cart_shift(struct comm *comm, int dimension, int distance, int *source, int *destination);

int graph_create(struct comm *comm, int node_count, const int *edge_ends, const int *edges,
                 struct comm **result);
int graph_map(struct comm *comm, int node_count, const int *edge_ends, const int *edges, int *rank);
int graph_dimensions(struct comm *comm, int *node_count, int *edge_count);
int graph_get(struct comm *comm, int node_capacity, int edge_capacity, int *edge_ends, int *edges);
int graph_neighbors_count(struct comm *comm, int rank, int *count);
int graph_neighbors(struct comm *comm, int rank, int capacity, int *neighbors);

int dist_graph_create(struct comm *comm, int count, const int *sources, const int *degrees,
                      const int *destinations, const int *weights, struct info *info, struct comm **result);
int dist_graph_abandon_create(struct comm *comm, int error); /* see derive.h */
int dist_graph_create_adjacent(struct comm *comm, int source_count, const int *sources,
                               const int *source_weights, int destination_count, const int *destinations,
                               const int *destination_weights, struct info *info, struct comm **result);
int dist_graph_neighbors_count(struct comm *comm, int *source_count, int *destination_count, int *weighted);
int dist_graph_neighbors(struct comm *comm, int source_capacity, int *sources, int *source_weights,
                         int destination_capacity, int *destinations, int *destination_weights);

/* What the three kinds share. */

/* comm_split_by_color, keeping the order. The result has a zeroed topology with room for that many ints. */
int topology_split(struct comm *comm, int64_t color, int kind, int64_t ints, struct comm **result);

COLD int topology_lacks_memory(int64_t bytes);

/* Fails with MPI_ERR_TOPOLOGY unless the communicator has a topology of that kind. */
int topology_require(const struct comm *comm, int kind);

/* An array argument: its length is not negative, and it is not NULL unless it is empty. */
int topology_check_array(const int *array, const char *name, int64_t length);

/* The same, and each entry is from 0 to limit - 1. */
int topology_check_ranks(const int *ranks, const char *name, int64_t length, int limit);
int topology_check_rank(const int *ranks, const char *name, int64_t position, int limit);

/* Copies as many of `length` ints as the user has room for. */
int topology_copy_out(int *to, const char *name, int capacity, const int *from, int length);
