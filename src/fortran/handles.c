#include "fortran/handles.h"

int comm_target_count(MPI_Comm comm) {
    int is_inter, count = 0;
    if (comm != MPI_COMM_NULL && PMPI_Comm_test_inter(comm, &is_inter) == MPI_SUCCESS)
        (is_inter ? PMPI_Comm_remote_size : PMPI_Comm_size)(comm, &count);
    return count;
}

static int neighbor_count(MPI_Comm comm, bool of_sources) {
    int topology, rank, sources = 0, destinations = 0, is_weighted;
    if (comm == MPI_COMM_NULL || PMPI_Topo_test(comm, &topology) != MPI_SUCCESS)
        return 0;
    if (topology == MPI_CART) {
        PMPI_Cartdim_get(comm, &sources);
        return 2 * sources;
    }
    if (topology == MPI_GRAPH) {
        PMPI_Comm_rank(comm, &rank);
        PMPI_Graph_neighbors_count(comm, rank, &sources);
        return sources;
    }
    if (topology == MPI_DIST_GRAPH)
        PMPI_Dist_graph_neighbors_count(comm, &sources, &destinations, &is_weighted);
    return of_sources ? sources : destinations;
}

int comm_source_count(MPI_Comm comm) {
    return neighbor_count(comm, true);
}

int comm_destination_count(MPI_Comm comm) {
    return neighbor_count(comm, false);
}

bool comm_is_root(MPI_Comm comm, int root) {
    int rank;
    return comm != MPI_COMM_NULL && PMPI_Comm_rank(comm, &rank) == MPI_SUCCESS && rank == root;
}

void indices_to_fortran(int *indices, int count) {
    for (int i = 0; i < count; i++)
        indices[i] += indices[i] != MPI_UNDEFINED;
}

MPI_Aint *addresses_to_c(struct fortran_call *call, const int *values, int64_t length) {
    MPI_Aint *addresses = call_allocate(call, length, sizeof *addresses);
    for (int64_t i = 0; i < length; i++)
        addresses[i] = values[i];
    return addresses;
}

int address_to_fortran(int *value, MPI_Aint address) {
    *value = (int)address;
    return *value == address ? MPI_SUCCESS : MPI_ERR_VALUE_TOO_LARGE;
}
