/* The communicator, as a plain structure. Making one takes collectives, so that is in derive/. */
#pragma once

#include "comm/group.h"
#include "engine/transfer.h"
#include "object/attribute.h"

/* What a later layer keeps on a communicator: the first member of that layer's own structure. NULL until it
 * is first needed. `destroy` runs, with no lock held, once the communicator is freed and no request uses it.
 */
struct comm_part {
    void (*destroy)(struct comm_part *);
};

/* Whom a topology makes this rank hear from and talk to, in the standard's order. Ranks may be MPI_PROC_NULL.
 */
struct neighbors {
    int source_count, destination_count;
    const int *sources, *destinations;
    bool cartesian; /* so they come in pairs: below and above in each dimension */
};

enum comm_assertion {
    ASSERT_NO_ANY_TAG = 1 << 0,
    ASSERT_NO_ANY_SOURCE = 1 << 1,
    ASSERT_EXACT_LENGTH = 1 << 2,
    ASSERT_ALLOW_OVERTAKING = 1 << 3,
    ASSERT_STRICT_PERSISTENT_ORDER = 1 << 4,
};

struct comm_hints {
    unsigned assertions;
    char *asserted_memory_kinds; /* NULL unless the user has set them */
    const char *resource_type;   /* static; what an unguided split divided by, or NULL */
};

struct comm {
    struct object object;
    struct context *context; /* its owner is `object` */
    int rank, size;          /* in the local group */
    int target_count;        /* how many ranks a send may name */
    struct group *targets;   /* the remote group of an intercommunicator, else the same as `group` */
    struct route route;      /* of every target, when `routes` is NULL */
    struct route *routes;
    struct group *group;
    struct comm *local;                /* of an intercommunicator only: a private one over its local group */
    bool is_low_side;                  /* of an intercommunicator: true in exactly one of its groups */
    const struct neighbors *neighbors; /* NULL without a topology */
    uint32_t collective_count;         /* how many have been called */
    struct comm_part *collectives, *send_buffer, *partitioned;
    struct topology *topology; /* see topology.h; NULL for none */
    struct session *session;   /* NULL in the world model */
    struct list in_session;
    struct attributes attributes;
    struct comm_hints hints;
    char *name; /* see object/name.h */
};

/* Usable from MPI_Init to MPI_Finalize. */
extern struct comm comm_world, comm_self;

static inline struct comm *comm_from_handle(MPI_Comm handle) {
    return object_find(KIND_COMM, handle_from(handle));
}

static inline bool comm_is_inter(const struct comm *comm) {
    return comm->local != NULL;
}

static inline struct envelope comm_envelope(const struct comm *comm, int destination, int tag) {
    return (struct envelope){comm->context, group_peer(comm->targets, destination),
                             unlikely(comm->routes) ? comm->routes[destination] : comm->route, comm->rank,
                             tag};
}

/* `source` may be MPI_ANY_SOURCE, and `tag` MPI_ANY_TAG. */
static inline struct pattern comm_pattern(const struct comm *comm, int source, int tag) {
    return (struct pattern){comm->context,
                            source == MPI_ANY_SOURCE ? ANY_PEER : group_peer(comm->targets, source),
                            tag == MPI_ANY_TAG ? ANY_TAG : tag};
}
