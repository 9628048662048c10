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

int bootstrap_agree(const struct party *bootstrap, int error, int *leader) {
    int size = bootstrap->group->size;
    bool knows_leader = *leader >= 0 && *leader < size;
    struct {
        int32_t has_failed, leader;
    } mine = {error != MPI_SUCCESS, knows_leader ? *leader : -1},
      *all = memory_resize(NULL, (size_t)size, sizeof mine);
    int lost = party_allgather(bootstrap, &mine, sizeof mine, all);
    *leader = lost ? mine.leader : -1;
    for (int rank = 0; !lost && rank < size; rank++) {
        if (*leader < 0)
            *leader = all[rank].leader;
        if (!error && all[rank].has_failed)
            error = error_of_member(rank, size);
        if (!error && all[rank].leader != *leader)
            error = error_new(MPI_ERR_ROOT,
                              "rank %d takes rank %d for the root or leader, and a lower rank takes %d", rank,
                              all[rank].leader, *leader);
    }
    free(all);
    return first_error(error, lost);
}

int bootstrap_bcast_error(const struct party *bootstrap, int leader, int error, int error_class) {
    char text[512] = ""; /* both ABIs' longest */
    _Static_assert(sizeof text >= MPI_MAX_ERROR_STRING, "an error's text fits");
    bool is_leader = bootstrap->group->rank == leader;
    int32_t length = is_leader && error ? error_text(error, text) + 1 : 0;
    TRY(party_bcast(bootstrap, leader, &length, sizeof length));
    if (length == 0)
        return MPI_SUCCESS;
    TRY(party_bcast(bootstrap, leader, text, length));
    return is_leader ? error : error_new(error_class, "at rank %d: %s", leader, text);
}
