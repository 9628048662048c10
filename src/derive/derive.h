/* Making communicators. Every way is the same at heart: each member reserves a context, and one exchange
 * tells all the others its context id. A result is NULL where the standard says MPI_COMM_NULL.
 *
 * A member on which a call fails still takes part in that exchange, so that the others return. The functions
 * with `abandon` in their names do that for a member that has an `error` already, and return it. */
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
int comm_abandon_dup(struct comm *comm, enum coll_form form, int error);
int comm_abandon_dup_on_stream(struct comm *comm, int error);

int comm_split(struct comm *comm, int color, int key, struct comm **result);
int comm_split_type(struct comm *comm, int type, int key, struct info *info, struct comm **result);
int comm_create(struct comm *comm, struct group *group, struct comm **result);
int comm_create_group(struct comm *comm, struct group *group, int tag, struct comm **result);
int comm_abandon_division(struct comm *comm, int error); /* for all that use comm_split_by_color */
int comm_abandon_split_type(struct comm *comm, int error);
int comm_abandon_create_group(struct comm *comm, struct group *group, int tag, int error);

int comm_free(struct comm *comm);
int comm_disconnect(struct comm *comm);

int intercomm_create(struct comm *local, int leader, struct comm *peer, int remote_leader, int tag,
                     struct comm **result);
int intercomm_merge(struct comm *comm, int high, struct comm **result);
int intercomm_abandon_create(struct comm *local, int leader, struct comm *peer, int remote_leader, int tag,
                             int error);
int intercomm_abandon_merge(struct comm *comm, int error);

int hardware_resource_info(struct info **info);

/* The parts that other ways of making communicators are built from. */

enum { NO_COLOR = -1 };

/* Splits by a color that is NO_COLOR or not negative and, if asked, by node as well. */
int comm_split_by_color(struct comm *comm, int64_t color, int key, bool by_node, struct comm **result);

static inline int comm_total_size(const struct comm *comm) {
    return comm->size + (comm_is_inter(comm) ? comm->target_count : 0);
}

/* Gathers `bytes` from each member of the local group into `all`, followed by those of the remote group. */
int comm_allgather_both_groups(struct comm *comm, const void *mine, size_t bytes, void *all);

/* An intracommunicator's members as a bootstrap. Collective: all members count their parties alike. */
struct party bootstrap_group_of(struct comm *comm);

/* For those who learn that a member has failed. Positions count the local group, and then the remote one. */
COLD int error_of_member(int position, int local_size);

/* A barrier, after which all members of both groups have an error if one had. */
int comm_agree(struct comm *comm, int error);

/* The same for a party whose members must name one leader. Even after an error, `*leader` becomes the one
 * that the lowest member has named validly, or -1 if none has. */
int bootstrap_agree(const struct party *bootstrap, int error, int *leader);

/* Has the whole party succeed or fail as its leader did. The others get the leader's text, in that class. */
int bootstrap_bcast_error(const struct party *bootstrap, int leader, int error, int error_class);

/* An intracommunicator of the bootstrap, with the initial error handler. One member's `error` fails all. */
int comm_from_bootstrap(const struct party *bootstrap, int error, struct comm **result);

/* How a leader reaches the other group's: `exchange` sends one block and receives one. */
struct leader_conn {
    int (*exchange)(const struct leader_conn *, const void *mine, int64_t my_bytes, void *theirs,
                    int64_t their_bytes);
};

/* A bridge of messages, to a process that shares a context with this one. */
struct message_bridge {
    struct leader_conn conn;
    struct envelope envelope;
};

struct message_bridge message_bridge_to(struct envelope envelope);

/* An intercommunicator between two parties, with the initial error handler. Only the leader's `conn` and
 * `error` count. If that is not MPI_SUCCESS the whole party fails, and so does the other, unless `conn` is
 * NULL. */
int intercomm_from_bootstrap(const struct party *bootstrap, int leader, const struct leader_conn *conn,
                             int error, struct comm **result);
