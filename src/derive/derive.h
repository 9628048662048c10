/* Making communicators. Every way is the same at heart: each member reserves a context, and one exchange
 * tells all the others its route. A result is NULL where the standard says MPI_COMM_NULL. */
#pragma once

#include "coll/coll.h"

/* A duplicate for the library's own use, as in a window or a file: it has no attributes and no topology, and
 * no session waits for it. End it with comm_release. */
int comm_dup_private(struct comm *comm, struct comm **result);

int comm_dup(struct comm *comm, struct comm **result);
int comm_dup_with_info(struct comm *comm, struct info *info, struct comm **result);
int comm_dup_on_stream(struct comm *comm, struct stream *stream, struct comm **result);
int comm_idup(struct comm *comm, struct comm **result, struct request **request);
int comm_idup_with_info(struct comm *comm, struct info *info, struct comm **result, struct request **request);

int comm_split(struct comm *comm, int color, int key, struct comm **result);
int comm_split_type(struct comm *comm, int type, int key, struct info *info, struct comm **result);
int comm_create(struct comm *comm, struct group *group, struct comm **result);
int comm_create_group(struct comm *comm, struct group *group, int tag, struct comm **result);
int comm_free(struct comm *comm);
int comm_disconnect(struct comm *comm);

int intercomm_create(struct comm *local, int leader, struct comm *peer, int remote_leader, int tag,
                     struct comm **result);
int intercomm_merge(struct comm *comm, int high, struct comm **result);

int hardware_resource_info(struct info **info);

/* The parts that other ways of making communicators are built from. */

enum { NO_COLOR = -1 };

/* Splits by a color that is NO_COLOR or not negative and, if asked, by node as well. */
int comm_divide(struct comm *comm, int64_t color, int key, bool by_node, struct comm **result);

/* Gathers `bytes` from each member of the local group into `all`, followed by those of the remote group. */
int comm_gather_both_sides(struct comm *comm, const void *mine, size_t bytes, void *all);

/* An intracommunicator's members as a party, which counts as one collective call on it. */
struct party party_of(struct comm *comm);

/* Has the whole party succeed or fail as its leader did. The others get the leader's text, in that class. */
int party_follow_leader(const struct party *party, int leader, int error, int error_class);

/* An intracommunicator of the party, with the initial error handler. */
int comm_from_party(const struct party *party, struct comm **result);

/* How a leader reaches the other group's: `exchange` sends one block and receives one. */
struct bridge {
    int (*exchange)(const struct bridge *, const void *mine, int64_t my_bytes, void *theirs,
                    int64_t their_bytes);
};

/* A bridge of messages, to a process that shares a context with this one. */
struct message_bridge {
    struct bridge bridge;
    struct envelope envelope;
};

struct message_bridge message_bridge_to(struct envelope envelope);

/* An intercommunicator between two parties, with the initial error handler. Only the leader's `bridge` and
 * `error` count. If that is not MPI_SUCCESS, the bridge is not used, and the whole party fails. */
int intercomm_from_parties(const struct party *party, int leader, const struct bridge *bridge, int error,
                           struct comm **result);
