/* Joining two groups into an intercommunicator, and merging one. */
#include "base/memory.h"
#include "comm/tags.h"
#include "derive/meeting.h"
#include "engine/jobs/jobs.h"
#include "object/errhandler.h"
#include "object/error.h"

#include <stdlib.h>
#include <string.h>

/* The groups may never have met, so processes go by name. */
struct introduction {
    struct process_name name;
    struct context_id intra, inter;
};

static int exchange_messages(const struct bridge *bridge, const void *mine, int64_t my_bytes, void *theirs,
                             int64_t their_bytes) {
    const struct envelope *envelope = &((const struct message_bridge *)bridge)->envelope;
    struct match_key key = {envelope->context, envelope->peer, envelope->tag};
    struct request *receive = transfer_receive(&key, cursor_of_bytes(theirs, their_bytes));
    int send_error = transfer_send_and_wait(envelope, cursor_of_bytes(mine, my_bytes), false);
    return first_error(send_error, request_wait_and_free(receive, NULL));
}

struct message_bridge message_bridge_to(struct envelope envelope) {
    return (struct message_bridge){{exchange_messages}, envelope};
}

/* What the leaders tell each other first, and then their groups. */
struct opening {
    int32_t count; /* 0 if the call has failed in the group */
    uint32_t turn;
};

static int trade_openings(const struct meeting *meeting, int error, struct opening *theirs) {
    struct opening ours = {error ? 0 : meeting->our_count, comm_propose_turn()};
    TRY(first_error(error,
                    meeting->bridge->exchange(meeting->bridge, &ours, sizeof ours, theirs, sizeof *theirs)));
    if (theirs->count == 0)
        return error_new(MPI_ERR_OTHER, "the call failed in the remote group");
    if (theirs->count < 0 || theirs->count > INT32_MAX - ours.count)
        return error_new(MPI_ERR_OTHER, "the remote leader says that its group has %d processes",
                         theirs->count);
    theirs->turn = theirs->turn > ours.turn ? theirs->turn : ours.turn;
    return MPI_SUCCESS;
}

static int open_meeting(struct meeting *meeting, int leader_error, uint32_t *turn) {
    struct opening opening = {0};
    if (meeting->party->group->rank == meeting->leader && meeting->bridge)
        leader_error = trade_openings(meeting, leader_error, &opening);
    TRY(party_follow_leader(meeting->party, meeting->leader, leader_error, MPI_ERR_OTHER));
    TRY(party_bcast(meeting->party, meeting->leader, &opening, sizeof opening));
    meeting->their_count = opening.count;
    *turn = opening.turn;
    return MPI_SUCCESS;
}

static int find_peers(struct meeting *meeting, const struct introduction *all) {
    int count = meeting->our_count + meeting->their_count;
    meeting->peers = memory_resize(NULL, (size_t)count, sizeof(int));
    for (int i = 0; i < count; i++)
        meeting->peers[i] = job_retain_by_name(all[i].name);
    for (int rank = 0; rank < meeting->their_count; rank++) {
        int peer = meeting->peers[meeting->our_count + rank];
        if (peer < 0 || all[meeting->our_count + rank].inter.lane >= NETWORK_LANES)
            return error_new(MPI_ERR_OTHER, "the remote leader describes its rank %d wrongly", rank);
        if (group_rank_of(meeting->party->group, peer) != MPI_UNDEFINED)
            return error_new(MPI_ERR_COMM, "the groups overlap: rank %d of the remote group is in both",
                             rank);
    }
    return MPI_SUCCESS;
}

static int meet(struct meeting *meeting, const struct introduction *mine, void **all) {
    TRY(meeting_gather(meeting, mine, sizeof *mine, all));
    TRY(find_peers(meeting, *all));
    return meeting_acquaint(meeting);
}

static void give_members(const struct meeting *meeting, const struct introduction *ours, struct comm *intra,
                         struct comm *inter) {
    struct group *local = meeting->party->group;
    const struct introduction *theirs = ours + local->size;
    int count = meeting->their_count;
    int *peers = memory_copy(meeting->peers + local->size, (size_t)count * sizeof(int));
    comm_set_group(intra, group_retain(local));
    comm_set_context_ids(intra, &ours->intra, sizeof *ours);
    comm_set_remote_group(inter, intra, group_from_peers(local->session, peers, count),
                          name_precedes(ours->name, theirs->name));
    comm_set_context_ids(inter, &theirs->inter, sizeof *theirs);
}

int intercomm_from_parties(const struct party *party, int leader, const struct bridge *bridge, int error,
                           struct comm **result) {
    struct meeting meeting = {party, leader, bridge, party->group->size, 0, NULL};
    uint32_t turn = 0;
    *result = NULL;
    TRY(open_meeting(&meeting, error, &turn));
    struct comm *intra = comm_reserve(party->group->session, turn), *inter = comm_reserve_beside(intra);
    struct introduction mine = {peer_name(job.rank), intra->context->id, inter->context->id};
    void *all = NULL;
    error = meet(&meeting, &mine, &all);
    if (error) {
        comm_release(intra);
        comm_release(inter);
    } else {
        give_members(&meeting, all, intra, inter);
    }
    for (int i = 0; meeting.peers && i < meeting.our_count + meeting.their_count; i++)
        job_release(meeting.peers[i]);
    free(meeting.peers);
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
    struct party party = party_of(local);
    error = party_agree(&party, error, &leader);
    if (leader < 0)
        return error;
    struct message_bridge bridge = {0};
    int unreachable =
        local->rank == leader ? check_leader_arguments(local, peer, remote_leader) : MPI_SUCCESS;
    if (local->rank == leader && !unreachable)
        bridge = message_bridge_to(comm_envelope(peer, remote_leader, tag_in(TAGS_PARTY, (uint32_t)tag)));
    TRY(first_error(error, intercomm_from_parties(&party, leader, unreachable ? NULL : &bridge.bridge,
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
    struct comm *merged = comm_reserve(comm->session, comm_next_turn(comm));
    struct vote {
        struct context_id context_id;
        int32_t is_high, has_failed;
    } mine = {merged->context->id, is_high, error != MPI_SUCCESS};
    /* The local votes stand twice, before and after the remote ones, so that either order is one run. */
    struct vote *votes =
        memory_resize(NULL, 2 * (size_t)comm->size + (size_t)comm->target_count, sizeof mine);
    error = first_error(error, comm_gather_both_sides(comm, &mine, sizeof mine, votes));
    for (int i = 0; !error && i < comm_both_sizes(comm); i++)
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
