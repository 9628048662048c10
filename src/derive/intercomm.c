/* Joining two groups into an intercommunicator, and merging one. */
#include "base/memory.h"
#include "comm/tags.h"
#include "derive/leader_exchange.h"
#include "engine/jobs/jobs.h"
#include "object/errhandler.h"
#include "object/error.h"

#include <stdlib.h>
#include <string.h>

/* The groups may never have met, so processes go by name. */
struct member_record {
    struct process_name name;
    struct context_id intra, inter;
};

static int exchange_messages(const struct leader_conn *conn, const void *mine, int64_t my_bytes, void *theirs,
                             int64_t their_bytes) {
    const struct envelope *envelope = &((const struct message_bridge *)conn)->envelope;
    struct match_key key = {envelope->context, envelope->peer, envelope->tag};
    struct request *receive = transfer_receive(&key, cursor_of_bytes(theirs, their_bytes));
    int send_error = transfer_send_and_wait(envelope, cursor_of_bytes(mine, my_bytes), false);
    return first_error(send_error, request_wait_and_free(receive, NULL));
}

struct message_bridge message_bridge_to(struct envelope envelope) {
    return (struct message_bridge){{exchange_messages}, envelope};
}

/* What the leaders tell each other first, and then their groups. */
struct group_header {
    int32_t count; /* 0 if the call has failed in the group */
    uint32_t lane_seq;
};

static int exchange_headers(const struct leader_exchange *exchange, int error, struct group_header *theirs) {
    struct group_header ours = {error ? 0 : exchange->our_count, comm_propose_lane_seq()};
    TRY(first_error(error,
                    exchange->conn->exchange(exchange->conn, &ours, sizeof ours, theirs, sizeof *theirs)));
    if (theirs->count == 0)
        return error_new(MPI_ERR_OTHER, "the call failed in the remote group");
    if (theirs->count < 0 || theirs->count > INT32_MAX - ours.count)
        return error_new(MPI_ERR_OTHER, "the remote leader says that its group has %d processes",
                         theirs->count);
    theirs->lane_seq = theirs->lane_seq > ours.lane_seq ? theirs->lane_seq : ours.lane_seq;
    return MPI_SUCCESS;
}

static int begin_exchange(struct leader_exchange *exchange, int leader_error, uint32_t *lane_seq) {
    struct group_header header = {0};
    if (exchange->bootstrap->group->rank == exchange->leader && exchange->conn)
        leader_error = exchange_headers(exchange, leader_error, &header);
    TRY(bootstrap_bcast_error(exchange->bootstrap, exchange->leader, leader_error, MPI_ERR_OTHER));
    TRY(party_bcast(exchange->bootstrap, exchange->leader, &header, sizeof header));
    exchange->their_count = header.count;
    *lane_seq = header.lane_seq;
    return MPI_SUCCESS;
}

static int find_peers(struct leader_exchange *exchange, const struct member_record *all) {
    int count = exchange->our_count + exchange->their_count;
    exchange->peers = memory_resize(NULL, (size_t)count, sizeof(int));
    for (int i = 0; i < count; i++)
        exchange->peers[i] = job_retain_by_name(all[i].name);
    for (int rank = 0; rank < exchange->their_count; rank++) {
        int peer = exchange->peers[exchange->our_count + rank];
        if (peer < 0 || all[exchange->our_count + rank].inter.lane >= NETWORK_LANES)
            return error_new(MPI_ERR_OTHER, "the remote leader describes its rank %d wrongly", rank);
        if (group_rank_of(exchange->bootstrap->group, peer) != MPI_UNDEFINED)
            return error_new(MPI_ERR_COMM, "the groups overlap: rank %d of the remote group is in both",
                             rank);
    }
    return MPI_SUCCESS;
}

static int exchange_members(struct leader_exchange *exchange, const struct member_record *mine, void **all) {
    TRY(leader_exchange_allgather(exchange, mine, sizeof *mine, all));
    TRY(find_peers(exchange, *all));
    return leader_exchange_connect(exchange);
}

static void set_members(const struct leader_exchange *exchange, const struct member_record *ours,
                        struct comm *intra, struct comm *inter) {
    struct group *local = exchange->bootstrap->group;
    const struct member_record *theirs = ours + local->size;
    int count = exchange->their_count;
    int *peers = memory_copy(exchange->peers + local->size, (size_t)count * sizeof(int));
    comm_set_group(intra, group_retain(local));
    comm_set_context_ids(intra, &ours->intra, sizeof *ours);
    comm_set_remote_group(inter, intra, group_from_peers(local->session, peers, count),
                          name_precedes(ours->name, theirs->name));
    comm_set_context_ids(inter, &theirs->inter, sizeof *theirs);
}

int intercomm_from_bootstrap(const struct party *bootstrap, int leader, const struct leader_conn *conn,
                             int error, struct comm **result) {
    struct leader_exchange exchange = {bootstrap, leader, conn, bootstrap->group->size, 0, NULL};
    uint32_t lane_seq = 0;
    *result = NULL;
    TRY(begin_exchange(&exchange, error, &lane_seq));
    struct comm *intra = comm_reserve(bootstrap->group->session, lane_seq),
                *inter = comm_reserve_beside(intra);
    struct member_record mine = {peer_name(job.rank), intra->context->id, inter->context->id};
    void *all = NULL;
    error = exchange_members(&exchange, &mine, &all);
    if (error) {
        comm_release(intra);
        comm_release(inter);
    } else {
        set_members(&exchange, all, intra, inter);
    }
    for (int i = 0; exchange.peers && i < exchange.our_count + exchange.their_count; i++)
        job_release(exchange.peers[i]);
    free(exchange.peers);
    free(all);
    *result = error ? NULL : inter;
    return error;
}

static int check_leader_arguments(const struct comm *local, const struct comm *peer, int remote_leader) {
    if (!peer)
        return error_new(MPI_ERR_COMM, "peer_comm is no valid communicator, which it must be at the leader");
    if (remote_leader < 0 || remote_leader >= peer->target_count)
        return error_new(MPI_ERR_RANK, "remote_leader is %d; it must be from 0 to %d", remote_leader,
                         peer->target_count - 1);
    if (group_rank_of(local->group, group_peer(peer->targets, remote_leader)) != MPI_UNDEFINED)
        return error_new(MPI_ERR_RANK, "remote_leader is %d, which is a member of the local group",
                         remote_leader);
    return MPI_SUCCESS;
}

static int create(struct comm *local, int leader, struct comm *peer, int remote_leader, int tag, int error,
                  struct comm **result) {
    struct party bootstrap = bootstrap_group_of(local);
    error = bootstrap_agree(&bootstrap, error, &leader);
    if (leader < 0)
        return error;
    struct message_bridge conn = {0};
    int unreachable =
        local->rank == leader ? check_leader_arguments(local, peer, remote_leader) : MPI_SUCCESS;
    if (local->rank == leader && !unreachable)
        conn = message_bridge_to(comm_envelope(peer, remote_leader, tag_in(TAGS_PARTY, (uint32_t)tag)));
    TRY(first_error(error, intercomm_from_bootstrap(&bootstrap, leader, unreachable ? NULL : &conn.conn,
                                                    first_error(error, unreachable), result)));
    errhandler_inherit(&(*result)->object, &local->object);
    return MPI_SUCCESS;
}

int intercomm_abandon_create(struct comm *local, int leader, struct comm *peer, int remote_leader, int tag,
                             int error) {
    if (!errhandler_is_fatal(&local->object))
        create(local, leader, peer, remote_leader, tag, error, &(struct comm *){NULL});
    return error;
}

/* `peer` may be NULL, except at the leader. */
int intercomm_create(struct comm *local, int leader, struct comm *peer, int remote_leader, int tag,
                     struct comm **result) {
    if (leader < 0 || leader >= local->size)
        return intercomm_abandon_create(
            local, leader, peer, remote_leader, tag,
            error_new(MPI_ERR_RANK, "local_leader is %d; it must be from 0 to %d", leader, local->size - 1));
    return create(local, leader, peer, remote_leader, tag, MPI_SUCCESS, result);
}

static int merge(struct comm *comm, bool is_high, int error, struct comm **result) {
    struct comm *merged = comm_reserve(comm->session, comm_next_lane_seq(comm));
    struct vote {
        struct context_id context_id;
        int32_t is_high, has_failed;
    } mine = {merged->context->id, is_high, error != MPI_SUCCESS};
    /* The local votes stand twice, before and after the remote ones, so that either order is one run. */
    struct vote *votes =
        memory_resize(NULL, 2 * (size_t)comm->size + (size_t)comm->target_count, sizeof mine);
    error = first_error(error, comm_allgather_both_groups(comm, &mine, sizeof mine, votes));
    for (int i = 0; !error && i < comm_total_size(comm); i++)
        if (votes[i].has_failed)
            error = error_of_member(i, comm->size);
    if (error) {
        comm_release(merged);
    } else {
        struct vote *remote = votes + comm->size;
        bool we_lead = votes->is_high == remote->is_high ? comm->is_low_side : remote->is_high;
        memcpy(remote + comm->target_count, votes, (size_t)comm->size * sizeof mine);
        comm_set_group(merged, we_lead ? group_join(comm->group, comm->targets)
                                       : group_join(comm->targets, comm->group));
        comm_set_context_ids(merged, we_lead ? &votes->context_id : &remote->context_id, sizeof mine);
        errhandler_inherit(&merged->object, &comm->object);
    }
    free(votes);
    *result = error ? NULL : merged;
    return error;
}

int intercomm_merge(struct comm *comm, int high, struct comm **result) {
    return merge(comm, high != 0, MPI_SUCCESS, result);
}

int intercomm_abandon_merge(struct comm *comm, int error) {
    return merge(comm, false, error, &(struct comm *){NULL});
}
