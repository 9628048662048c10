#include "derive/topologies.h"

#include "derive/derive.h"
#include "object/error.h"

#include <stdlib.h>
#include <string.h>

int topology_split(struct comm *comm, int64_t color, int kind, int64_t ints, struct comm **result) {
    struct topology *topology = calloc(1, sizeof *topology + (size_t)ints * sizeof(int));
    if (!topology)
        return comm_abandon_split(comm, topology_lacks_memory(ints * (int64_t)sizeof(int)));
    topology->kind = kind;
    int error = comm_split_by_color(comm, color, 0, false, result);
    if (*result)
        topology_attach(*result, topology);
    else
        free(topology);
    return error;
}

int topology_lacks_memory(int64_t bytes) {
    return error_new(MPI_ERR_NO_MEM, "there is no memory for %lld bytes that describe the topology",
                     (long long)bytes);
}

int topology_test(struct comm *comm, int *kind) {
    *kind = comm->topology ? comm->topology->kind : MPI_UNDEFINED;
    return MPI_SUCCESS;
}

static const char *kind_name(int kind) {
    return kind == MPI_CART ? "a Cartesian" : kind == MPI_GRAPH ? "a graph" : "a distributed graph";
}

int topology_require(const struct comm *comm, int kind) {
    if (comm->topology && comm->topology->kind == kind)
        return MPI_SUCCESS;
    return error_new(MPI_ERR_TOPOLOGY, "the communicator has %s topology; %s topology is needed",
                     comm->topology ? kind_name(comm->topology->kind) : "no", kind_name(kind));
}

int topology_check_array(const int *array, const char *name, int64_t length) {
    if (length < 0)
        return error_new(MPI_ERR_ARG, "the length of %s is %lld; it must not be negative", name,
                         (long long)length);
    if (length > 0 && !array)
        return error_new(MPI_ERR_ARG, "%s is NULL, but its length is %lld", name, (long long)length);
    return MPI_SUCCESS;
}

int topology_check_rank(const int *ranks, const char *name, int64_t position, int limit) {
    if (ranks[position] < 0 || ranks[position] >= limit)
        return error_new(MPI_ERR_RANK, "%s[%lld] is %d; it must be from 0 to %d", name, (long long)position,
                         ranks[position], limit - 1);
    return MPI_SUCCESS;
}

int topology_check_ranks(const int *ranks, const char *name, int64_t length, int limit) {
    TRY(topology_check_array(ranks, name, length));
    for (int64_t i = 0; i < length; i++)
        TRY(topology_check_rank(ranks, name, i, limit));
    return MPI_SUCCESS;
}

int topology_copy_out(int *to, const char *name, int capacity, const int *from, int length) {
    int64_t count = min64(capacity, length);
    TRY(topology_check_array(to, name, count));
    if (count > 0)
        memcpy(to, from, (size_t)count * sizeof *to);
    return MPI_SUCCESS;
}
