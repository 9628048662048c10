#include "derive/topologies.h"

#include "base/memory.h"
#include "derive/derive.h"
#include "object/error.h"

#include <string.h>

struct topology *topology_new(int kind, int64_t ints) {
    struct topology *topology = memory_zeroed(1, sizeof *topology + (size_t)ints * sizeof(int));
    topology->kind = kind;
    return topology;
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

int topology_check_ranks(const int *ranks, const char *name, int64_t length, int limit) {
    TRY(topology_check_array(ranks, name, length));
    for (int64_t i = 0; i < length; i++)
        if (ranks[i] < 0 || ranks[i] >= limit)
            return error_new(MPI_ERR_RANK, "%s[%lld] is %d; it must be from 0 to %d", name, (long long)i,
                             ranks[i], limit - 1);
    return MPI_SUCCESS;
}

int topology_copy_out(int *to, const char *name, int capacity, const int *from, int length) {
    int64_t count = min64(capacity, length);
    TRY(topology_check_array(to, name, count));
    if (count > 0)
        memcpy(to, from, (size_t)count * sizeof *to);
    return MPI_SUCCESS;
}

int topology_take_ranks(struct comm *comm, int count, struct comm **result) {
    return comm_divide(comm, comm->rank < count ? 0 : NO_COLOR, 0, false, result);
}
