/* A communicator's virtual topology, as plain data that never changes. Making one is in derive/. */
#pragma once

#include "object/object.h"

struct topology {
    _Atomic int references; /* duplicates of a communicator share it */
    int kind;               /* MPI_CART, MPI_GRAPH or MPI_DIST_GRAPH */

    /* This process's neighbours, for every kind, in the order of the neighbourhood collectives. A grid has
     * two a dimension, the lower first, and MPI_PROC_NULL past an edge. */
    int source_count, destination_count;
    int *sources, *destinations;

    union {
        struct {
            int dimension_count;
            int *extents, *periodic, *coordinates;
        } grid;
        struct {
            int node_count;
            int *edge_ends, *edges;
        } graph;
        struct {
            bool weighted;
            int *source_weights, *destination_weights;
        } distributed;
    };

    int storage[]; /* what the arrays point into */
};
