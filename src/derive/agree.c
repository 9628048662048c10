/* How the members of a call that makes a communicator learn that it has failed on one of them. */
#include "base/memory.h"
#include "derive/derive.h"
#include "object/error.h"

#include <stdlib.h>
#include <string.h>

int error_of_member(int position, int local_size) {
    bool is_local = position < local_size;
    return error_new(MPI_ERR_OTHER, "the call failed on rank %d%s",
                     is_local ? position : position - local_size, is_local ? "" : " of the remote group");
}

int comm_allgather_both_groups(struct comm *comm, const void *mine, size_t bytes, void *all) {
    if (!comm_is_inter(comm))
        return coll_allgather_bytes(comm, mine, (int64_t)bytes, all);
    TRY(coll_allgather_bytes(comm->local, mine, (int64_t)bytes, all));
    return coll_allgather_bytes(comm, mine, (int64_t)bytes, address_add(all, (int64_t)bytes * comm->size));
}

int check_announced_ids(const struct context_id *ids, size_t stride, int count, int local_size) {
    for (int i = 0; i < count; i++, ids = address_add(ids, (int64_t)stride))
        if (ids->index == CONTEXT_NONE)
            return error_of_member(i, local_size);
    return MPI_SUCCESS;
}

int comm_agree(struct comm *comm, int error) {
    size_t count = (size_t)comm_total_size(comm);
    char *failures = memory_alloc(count);
    int lost = comm_allgather_both_groups(comm, &(char){error != MPI_SUCCESS}, 1, failures);
    const char *first = error || lost ? NULL : memchr(failures, 1, count);
    if (first)
        error = error_of_member((int)(first - failures), comm->size);
    free(failures);
    return first_error(error, lost);
}
