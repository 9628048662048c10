/* A communicator's virtual topology, as plain data that never changes. Making one is in derive/. */
#pragma once

#include "comm/comm.h"

struct topology {
    _Atomic int references; /* duplicates of a communicator share it */
    int kind;               /* MPI_CART, MPI_GRAPH or MPI_DIST_GRAPH */
    struct neighbors neighbors;

    union {
        struct {
            int dimension_count;
            int *extents, *periodic, *coordinates;
        } grid;
        struct {
            int *edge_ends, *edges;
        } graph;
        struct {
            bool weighted;
            int *source_weights, *destination_weights;
        } distributed;
    };

    int storage[]; /* what the arrays point into */
};

/* Gives the communicator, which has none, a reference to the topology. */
void topology_attach(struct comm *comm, struct topology *topology);
