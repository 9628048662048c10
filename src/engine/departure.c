/* What a peer's orderly end does to the sends that wait for it. They end as if it had dropped their messages,
 * as it does with those for a communicator that it has freed. */
#include "engine/neighbor.h"
#include "engine/protocol.h"

void link_say_goodbye(struct link *link, bool closes) {
    link->is_closed_here = closes;
    if ((closes || link->envelopes_confirmed != link->envelopes_received) && !link_peer_has_stopped(link))
        link_send_control(link, packet_make(PACKET_GOODBYE, 0, 0, (int)link->envelopes_received, closes),
                          NULL);
    link->envelopes_confirmed = link->envelopes_received;
}

void link_handle_goodbye(struct link *link, const struct packet *packet) {
    link->envelopes_read = (uint32_t)packet->source;
    link->has_heard_goodbye = true;
    link->is_closed_there = packet->tag;
    if (link->is_closed_there || link->channel)
        peers_announce_departure();
}

static bool seems_to_have_ended(const struct link *link, bool for_good) {
    if (link->is_closed_there || !link->channel)
        return link->is_closed_there || (peer_has_stopped(link->peer) && !peer_has_failed(link->peer));
    return channel_has_ended(link->channel, for_good) ||
           (!for_good && link->has_heard_goodbye && channel_peer_has_stopped(link->channel));
}

/* A message for a fixed context waits for the peer to start again. */
bool link_has_ended(struct link *link, struct packet envelope, bool for_good) {
    if (route_is_fixed((struct route){envelope.target, link->remote_lane}) ||
        !seems_to_have_ended(link, for_good))
        return false;
    lane_move_packets(link->lane, NULL);
    lane_move_packets(link->lane, NULL); /* the first pass may have found a new ring */
    return seems_to_have_ended(link, for_good);
}

/* What is queued stays so, in case the peer starts again and reads on. */
void send_end_unreceived(struct transfer *send) {
    send->send.context = NULL;
    if (send->stage == STAGE_QUEUED_MESSAGE || send->stage == STAGE_QUEUED_OFFER)
        send_retract(send, MPI_SUCCESS);
    else if (send->stage == STAGE_OFFERED)
        transfer_withdraw(send, MPI_SUCCESS);
    else if (send->stage == STAGE_QUEUED_FOLLOW || send->stage == STAGE_QUEUED_DATA)
        send_leave_copy(send, MPI_SUCCESS);
}

bool cancel_ends_by_departure(struct transfer *canceller) {
    struct link *link = canceller->link;
    /* A process that has exited refuses the call, which looks like a failure. */
    bool was_never_reached =
        lane_has_lost(link->lane, link->peer) && link->channel && !channel_has_connected(link->channel);
    if (!was_never_reached && !link_has_ended(link, canceller->send.envelope, false))
        return false;
    if (transfer_is_cancel(canceller)) /* or its verdict has just come */
        cancel_conclude_alone(canceller);
    return true;
}

static bool waits_for_receiver(const struct transfer *transfer) {
    return transfer->stage != STAGE_IDLE && transfer->stage <= STAGE_OFFERED && transfer->send.context;
}

static void end_if_peer_has_left(struct transfer *transfer, void *has_ended_one) {
    if (transfer_is_cancel(transfer)) {
        *(bool *)has_ended_one |= cancel_ends_by_departure(transfer);
    } else if (waits_for_receiver(transfer) &&
               link_has_ended(transfer->link, transfer->send.envelope, true)) {
        if (waits_for_receiver(transfer))
            send_end_unreceived(transfer);
        *(bool *)has_ended_one = true;
    }
}

bool lane_notice_departures(struct lane *lane) {
    uint32_t departures = peers_departure_count();
    bool has_ended_one = false;
    if (departures != lane->departures_seen) {
        lane->departures_seen = departures;
        transfers_each(lane, end_if_peer_has_left, &has_ended_one);
    }
    return has_ended_one;
}
