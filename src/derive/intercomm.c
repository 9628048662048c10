/* MPI_Intercomm_create, whose leaders exchange messages, and MPI_Intercomm_merge. */
#include "base/memory.h"
#include "comm/tags.h"
#include "derive/bootstrap.h"
#include "object/errhandler.h"
#include "object/error.h"

#include <stdlib.h>
#include <string.h>

struct message_conn {
    struct leader_conn conn;
    struct envelope envelope;
};

static int sendrecv(const struct leader_conn *conn, const void *mine, int64_t my_bytes, void *theirs,
                    int64_t their_bytes) {
    const struct envelope *envelope = &((const struct message_conn *)conn)->envelope;
    struct match_key key = {envelope->context, envelope->peer, envelope->tag};
    struct request *receive = transfer_receive(&key, cursor_of_bytes(theirs, their_bytes));
    int send_error = transfer_send_and_wait(envelope, cursor_of_bytes(mine, my_bytes), false);
    return first_error(send_error, request_wait_and_free(receive, NULL));
}

int check_leader(const char *name, int rank, const struct group *group) {
    if (rank < 0 || rank >= group->size)
        return error_new(MPI_ERR_RANK, "%s is %d; it must be from 0 to %d", name, rank, group->size - 1);
    return MPI_SUCCESS;
}

static int find_remote_leader(const struct group *local, const struct bootstrap_group *peers, int rank,
                              struct envelope *envelope) {
    if (!peers->context)
        return error_new(MPI_ERR_COMM, "peer_comm is no valid communicator, which it must be at the leader");
    if (!peers->group)
        return error_new(MPI_ERR_GROUP, "remote_group is no valid group, which it must be at the leader");
    TRY(check_leader("remote_leader", rank, peers->group));
    *envelope = (struct envelope){peers->context, group_peer(peers->group, rank),
                                  peers->context_ids ? peers->context_ids[rank] : peers->context_id,
                                  local->rank, peers->tag};
    if (group_rank_of(local, envelope->peer) != MPI_UNDEFINED)
        return error_new(MPI_ERR_RANK, "remote_leader is %d, which is a member of the local group", rank);
    return MPI_SUCCESS;
}

int intercomm_by_messages(const struct bootstrap_group *bootstrap, int leader,
                          const struct bootstrap_group *peers, int remote_leader, int error,
                          struct comm **result) {
    struct message_conn conn = {.conn.sendrecv = sendrecv};
    int unreachable = MPI_SUCCESS;
    error = bootstrap_agree(bootstrap, error, &leader);
    if (leader < 0)
        return error;
    if (bootstrap->group->rank == leader)
        unreachable = find_remote_leader(bootstrap->group, peers, remote_leader, &conn.envelope);
    return first_error(error, intercomm_from_bootstrap(bootstrap, leader, unreachable ? NULL : &conn.conn,
                                                       first_error(error, unreachable), result));
}

static int create(struct comm *local, int leader, struct comm *peer, int remote_leader, int tag, int error,
                  struct comm **result) {
    if (error && errhandler_is_fatal(&local->object))
        return error;
    struct bootstrap_group bootstrap = bootstrap_group_of(local), peers = {0};
    if (peer)
        peers = (struct bootstrap_group){peer->context, peer->targets, peer->context_id, peer->context_ids,
                                         tag_in(TAGS_BOOTSTRAP, (uint32_t)tag)};
    TRY(intercomm_by_messages(&bootstrap, leader, &peers, remote_leader, error, result));
    errhandler_inherit(&(*result)->object, &local->object);
    return MPI_SUCCESS;
}

int intercomm_abandon_create(struct comm *local, int leader, struct comm *peer, int remote_leader, int tag,
                             int error) {
    return create(local, leader, peer, remote_leader, tag, error, &(struct comm *){NULL});
}

/* `peer` may be NULL, except at the leader. */
int intercomm_create(struct comm *local, int leader, struct comm *peer, int remote_leader, int tag,
                     struct comm **result) {
    return create(local, leader, peer, remote_leader, tag, check_leader("local_leader", leader, local->group),
                  result);
}

static int merge(struct comm *comm, bool is_high, int error, struct comm **result) {
    struct comm *merged = comm_reserve(comm->session, comm_next_lane_seq(comm), NULL);
    struct merge_entry {
        struct context_id id;
        int32_t is_high;
    } mine = {context_id_to_announce(merged->context, error), is_high};
    /* The local entries stand twice, before and after the remote ones, so that either order is one run. */
    struct merge_entry *local =
        memory_resize(NULL, 2 * (size_t)comm->size + (size_t)comm->target_count, sizeof mine);
    error = first_error(error, comm_allgather_both_groups(comm, &mine, sizeof mine, local));
    if (!error)
        error = check_announced_ids(&local->id, sizeof mine, comm_total_size(comm), comm->size);
    if (!error) {
        struct merge_entry *remote = local + comm->size;
        bool is_first = local->is_high == remote->is_high ? comm->is_low_group : remote->is_high;
        memcpy(remote + comm->target_count, local, (size_t)comm->size * sizeof mine);
        comm_set_group(merged, is_first ? group_join(comm->group, comm->targets)
                                        : group_join(comm->targets, comm->group));
        comm_set_context_ids(merged, is_first ? &local->id : &remote->id, sizeof mine);
        errhandler_inherit(&merged->object, &comm->object);
    }
    free(local);
    return comm_hand_over(merged, error, result);
}

int intercomm_merge(struct comm *comm, int high, struct comm **result) {
    return merge(comm, high != 0, MPI_SUCCESS, result);
}

int intercomm_abandon_merge(struct comm *comm, int error) {
    return merge(comm, false, error, &(struct comm *){NULL});
}
