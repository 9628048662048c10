/* Joining two groups into an intercommunicator, and merging one. */
#include "base/memory.h"
#include "comm/tags.h"
#include "derive/derive.h"
#include "engine/peer.h"
#include "object/errhandler.h"
#include "object/error.h"

#include <stdlib.h>
#include <string.h>

/* The groups may never have met, so processes go by name. */
struct introduction {
    struct process_name name;
    struct route intra, inter;
};

struct meeting {
    const struct party *party;
    int leader;
    struct introduction *ours, *theirs;
    int32_t their_count; /* 0 if the leader has failed */
};

static int exchange_messages(const struct bridge *bridge, const void *mine, int64_t my_bytes, void *theirs,
                             int64_t their_bytes) {
    const struct envelope *envelope = &((const struct message_bridge *)bridge)->envelope;
    struct pattern pattern = {envelope->context, envelope->peer, envelope->tag};
    struct request *receive = transfer_receive(&pattern, cursor_of_bytes(theirs, their_bytes));
    int send_error = transfer_send_and_wait(envelope, cursor_of_bytes(mine, my_bytes), false);
    int receive_error = request_wait_and_free(receive, NULL);
    return send_error ? send_error : receive_error;
}

struct message_bridge message_bridge_to(struct envelope envelope) {
    return (struct message_bridge){{exchange_messages}, envelope};
}

static int64_t bytes_of(int count) {
    return count * (int64_t)sizeof(struct introduction);
}

static int meet_other_leader(struct meeting *meeting, const struct bridge *bridge) {
    int32_t our_count = meeting->party->group->size, their_count;
    TRY(bridge->exchange(bridge, &our_count, sizeof our_count, &their_count, sizeof their_count));
    if (their_count <= 0)
        return error_new(MPI_ERR_OTHER, "the remote leader says that its group has %d processes",
                         their_count);
    meeting->theirs = memory_alloc((size_t)bytes_of(their_count));
    TRY(bridge->exchange(bridge, meeting->ours, bytes_of(our_count), meeting->theirs, bytes_of(their_count)));
    meeting->their_count = their_count;
    return MPI_SUCCESS;
}

static int meet(struct meeting *meeting, const struct introduction *mine, const struct bridge *bridge,
                int leader_error) {
    const struct party *party = meeting->party;
    bool is_leader = party->group->rank == meeting->leader;
    TRY(party_allgather(party, mine, sizeof *mine, meeting->ours));
    if (is_leader && !leader_error)
        leader_error = meet_other_leader(meeting, bridge);
    TRY(party_bcast(party, meeting->leader, &meeting->their_count, sizeof meeting->their_count));
    if (meeting->their_count == 0)
        return is_leader
                   ? leader_error
                   : error_new(MPI_ERR_OTHER, "the local leader, rank %d, could not reach the other group",
                               meeting->leader);
    if (!is_leader)
        meeting->theirs = memory_alloc((size_t)bytes_of(meeting->their_count));
    return party_bcast(party, meeting->leader, meeting->theirs, bytes_of(meeting->their_count));
}

static int remote_group_of(const struct meeting *meeting, struct group **remote) {
    const struct group *local = meeting->party->group;
    int *peers = memory_resize(NULL, (size_t)meeting->their_count, sizeof *peers);
    for (int rank = 0; rank < meeting->their_count; rank++) {
        peers[rank] = peer_from_name(meeting->theirs[rank].name);
        if (group_rank_of(local, peers[rank]) != MPI_UNDEFINED) {
            free(peers);
            return error_new(MPI_ERR_COMM, "the groups overlap: rank %d of the remote group is in both",
                             rank);
        }
    }
    *remote = group_from_peers(local->session, peers, meeting->their_count);
    return MPI_SUCCESS;
}

int intercomm_from_parties(const struct party *party, int leader, const struct bridge *bridge, int error,
                           struct comm **result) {
    struct group *local = party->group, *remote = NULL;
    struct comm *intra = comm_reserve(local->session), *inter = comm_reserve_beside(intra);
    struct introduction mine = {peer_name(group_peer(local, local->rank)), intra->context->route,
                                inter->context->route};
    struct meeting meeting = {party, leader, memory_alloc((size_t)bytes_of(local->size)), NULL, 0};
    error = meet(&meeting, &mine, bridge, error);
    if (!error)
        error = remote_group_of(&meeting, &remote);
    if (error) {
        comm_release(intra);
        comm_release(inter);
    } else {
        comm_set_group(intra, group_retain(local));
        comm_set_routes(intra, &meeting.ours->intra, sizeof mine);
        comm_set_remote_group(inter, intra, remote, name_precedes(meeting.ours->name, meeting.theirs->name));
        comm_set_routes(inter, &meeting.theirs->inter, sizeof mine);
    }
    free(meeting.ours);
    free(meeting.theirs);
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

/* `peer` may be NULL, except at the leader. */
int intercomm_create(struct comm *local, int leader, struct comm *peer, int remote_leader, int tag,
                     struct comm **result) {
    if (leader < 0 || leader >= local->size)
        return error_new(MPI_ERR_RANK, "local_leader is %d; it must be from 0 to %d", leader,
                         local->size - 1);
    struct message_bridge bridge = {0};
    int error = local->rank == leader ? check_leader_arguments(local, peer, remote_leader) : MPI_SUCCESS;
    if (local->rank == leader && !error)
        bridge = message_bridge_to(comm_envelope(peer, remote_leader, tag_in(TAGS_PARTY, (uint32_t)tag)));
    struct party party = party_of(local);
    TRY(intercomm_from_parties(&party, leader, &bridge.bridge, error, result));
    errhandler_inherit(&(*result)->object, &local->object);
    return MPI_SUCCESS;
}

int intercomm_merge(struct comm *comm, int high, struct comm **result) {
    struct comm *merged = comm_reserve(comm->session);
    struct vote {
        struct route route;
        int32_t is_high;
    } mine = {merged->context->route, high != 0};
    /* The local votes stand twice, before and after the remote ones, so that either order is one run. */
    struct vote *votes =
        memory_resize(NULL, 2 * (size_t)comm->size + (size_t)comm->target_count, sizeof mine);
    int error = comm_gather_both_sides(comm, &mine, sizeof mine, votes);
    if (error) {
        comm_release(merged);
    } else {
        struct vote *remote = votes + comm->size;
        bool we_lead = votes->is_high == remote->is_high ? comm->is_low_side : remote->is_high;
        memcpy(remote + comm->target_count, votes, (size_t)comm->size * sizeof mine);
        comm_set_group(merged, we_lead ? group_join(comm->group, comm->targets)
                                       : group_join(comm->targets, comm->group));
        comm_set_routes(merged, we_lead ? &votes->route : &remote->route, sizeof mine);
        errhandler_inherit(&merged->object, &comm->object);
    }
    free(votes);
    *result = error ? NULL : merged;
    return error;
}
