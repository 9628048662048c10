/* Groups: immutable, ordered sets of peers. A strided range takes O(1) memory. */
#pragma once

#include "object/object.h"

struct group {
    struct object object;
    int size;
    int rank;          /* of this process, or MPI_UNDEFINED */
    int first, stride; /* of the range, when there is no array */
    int *peers;
};

static inline struct group *group_from_handle(MPI_Group handle) {
    return object_find(KIND_GROUP, handle_from(handle));
}

static inline int group_peer(const struct group *group, int rank) {
    return unlikely(group->peers) ? group->peers[rank] : group->first + rank * group->stride;
}

/* MPI_UNDEFINED if the peer is no member. */
int group_rank_of(const struct group *group, int peer);
