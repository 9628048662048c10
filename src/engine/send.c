/* The sender's side of the protocol. */
#include "engine/send.h"
#include "base/settings.h"
#include "engine/neighbor.h"
#include "engine/protocol.h"

enum { ALLOWANCE_BYTES = 256 * 1024 };

/* Sends a packet with the send's envelope. */
static bool push_envelope(struct transfer *send, enum packet_kind kind, const void *payload, int64_t bytes) {
    struct ring_room room = link_reserve(send->link, (uint32_t)bytes);
    if (!room.payload)
        return false;
    if (payload)
        memcpy(room.payload, payload, (size_t)bytes);
    else
        payload_write_cached(&send->data, room.payload, bytes);
    struct packet envelope = send->send.envelope;
    link_commit(send->link, room, packet_make(kind, bytes, envelope.target, envelope.source, envelope.tag),
                kind == PACKET_OFFER && send->send.data_follows && cursor_left(&send->data) > 0);
    return true;
}

static bool push_offer(struct transfer *send) {
    const struct cursor *data = &send->data;
    bool is_exposed = !data->type && !send->send.is_held_back;
    struct offer offer = {
        cursor_left(data), is_exposed ? (uintptr_t)address_add(data->base, data->position) : 0,
        send->send.awaits_answer ? transfer_id(send) : 0, send->send.data_follows, send->send.is_held_back};
    return push_envelope(send, PACKET_OFFER, &(struct noted_offer){offer, send->send.note},
                         send->send.note.serial ? sizeof(struct noted_offer) : sizeof offer);
}

static bool push_data(struct transfer *send, enum packet_kind kind) {
    struct link *link = send->link;
    int64_t piece = link_largest_payload(link);
    if (!link->channel)
        piece = min64(piece, payload_piece(&link->payloads, &send->data));
    for (int64_t bytes; (bytes = min64(piece, cursor_left(&send->data))) > 0;) {
        struct ring_room room = link_reserve(link, (uint32_t)bytes);
        if (!room.payload)
            return false;
        int stopwatch = 0, error = MPI_SUCCESS;
        if (cursor_has_twin(&send->data))
            error = device_move_payload(send, room.payload, bytes, cursor_left(&send->data), false);
        else
            stopwatch = payload_write(&link->payloads, &send->data, room.payload, bytes);
        link_commit(link, room, packet_make(kind, bytes, send->other_side, error != MPI_SUCCESS, stopwatch),
                    cursor_left(&send->data) > 0);
    }
    return true;
}

static bool push_stage(struct transfer *send) {
    switch (send->stage) {
    case STAGE_QUEUED_MESSAGE:
        return push_envelope(send, PACKET_MESSAGE, NULL, cursor_left(&send->data));
    case STAGE_QUEUED_OFFER:
        if (!push_offer(send))
            return false;
        if (!send->send.data_follows)
            return true;
        send->stage = STAGE_QUEUED_FOLLOW;
        return push_data(send, PACKET_FOLLOW);
    case STAGE_QUEUED_FOLLOW:
        return push_data(send, PACKET_FOLLOW);
    case STAGE_QUEUED_DATA:
        if (unlikely(send->send.may_hand_over) && !device_hand_over(send))
            return false;
        return send->send.awaits_answer || push_data(send, PACKET_DATA);
    default:
        return push_envelope(send, PACKET_CANCEL, &(struct cancel){send->send.number, transfer_id(send)},
                             sizeof(struct cancel));
    }
}

bool send_push(struct transfer *send) {
    if (!push_stage(send))
        return false;
    list_leave(&send->in_queue);
    if (send->stage == STAGE_QUEUED_CANCEL)
        send->stage = STAGE_CANCELLING;
    else if (send->send.awaits_answer)
        send->stage = STAGE_OFFERED;
    else
        transfer_finish(send);
    return true;
}

void send_enqueue(struct transfer *send, enum stage stage) {
    struct link *link = send->link;
    if (lane_has_lost(link->lane, link->peer)) {
        transfer_fail(send, peer_failure_error(link->peer));
        return;
    }
    send->stage = (uint8_t)stage;
    list_append(&link->sends, &send->in_queue);
    if (link_is_blocked(link) || !send_push(send))
        link_block(link);
}

/* Reads packets now and then, or a process that only sends would never hear that it should pause. */
static void link_renew_allowance(struct link *link) {
    if (link_is_blocked(link) || link->is_paused)
        return;
    lane_move_packets(link->lane, NULL);
    if (!link_is_blocked(link) && !link->is_paused && !link->packets_until_ring &&
        !link->lane->watched_calls && !lane_has_lost(link->lane, link->peer))
        link->allowance = ALLOWANCE_BYTES;
}

void send_start(struct transfer *send, const struct envelope *envelope, const struct cursor *data,
                bool synchronous) {
    struct link *link = link_to(send->request.lane, envelope->peer, envelope->route.lane);
    int64_t bytes = cursor_left(data);
    if (link->allowance <= 0)
        link_renew_allowance(link);
    bool is_small = link->channel ? bytes <= settings.network_eager_limit : bytes < settings.cma_threshold;
    bool is_eager = is_small && !link->is_paused;
    int64_t largest_whole = link->channel ? PACKET_LARGEST_PAYLOAD : LARGEST_WHOLE_MESSAGE;
    link->allowance -= is_eager ? bytes + CACHE_LINE : 0;
    send_describe(send, link, envelope);
    send->send.note.serial = 0;
    if (unlikely(watcher) && envelope->tag >= 0)
        watcher->sending(&send->request, envelope, &send->send.note, &synchronous);
    if (unlikely(link->lane->departures_seen) && link_has_ended(link, send->send.envelope, true)) {
        send->send.is_dropped = true;
        transfer_finish(send);
        return;
    }
    send->data = *data;
    send->send.context = envelope->context;
    send->send.is_held_back = is_small && !is_eager && !synchronous;
    send->send.data_follows = is_eager;
    send->send.awaits_answer = synchronous || !is_eager;
    link->envelopes_sent++;
    *(link->channel ? &link->lane->bytes_sent_off_node : &link->lane->bytes_sent_on_node) += bytes;
    link->lane->open_offers += !is_eager;
    bool is_whole = !send->send.awaits_answer && bytes <= largest_whole && !send->send.note.serial;
    is_whole &= !bytes || !cursor_has_twin(data); /* only packets of data can tell of a driver's failure */
    send_enqueue(send, is_whole ? STAGE_QUEUED_MESSAGE : STAGE_QUEUED_OFFER);
}

static bool is_answered_by(const struct transfer *send, const struct packet *packet, enum stage stage) {
    return send->stage == stage && send->send.number == (uint32_t)packet->source;
}

/* The number tells a send from a later one with the same id. A copy has an id that the peer never saw. */
struct transfer *send_answered(const struct link *link, const struct packet *packet, enum stage stage) {
    struct transfer *send = transfer_named(link, packet->target, stage);
    if (likely(send && is_answered_by(send, packet, stage)))
        return send;
    list_each (node, &link->copies)
        if (is_answered_by(send = container_of(node, struct transfer, in_queue), packet, stage))
            return send;
    return NULL;
}

void send_handle_ask(struct link *link, const struct packet *packet, const void *payload) {
    struct transfer *send = send_answered(link, packet, STAGE_OFFERED);
    struct ask ask;
    memcpy(&ask, payload, sizeof ask);
    if (!send)
        return;
    send->data.bytes = send->data.position + max64(0, min64(ask.bytes, cursor_left(&send->data)));
    list_leave(&send->in_queue);
    link->lane->open_offers--;
    send->other_side = ask.receive;
    send->send.may_hand_over = packet->tag && !link->channel && cursor_has_twin(&send->data);
    send->send.awaits_answer = false;
    send_enqueue(send, STAGE_QUEUED_DATA);
}

void send_handle_taken(struct link *link, const struct packet *packet) {
    struct transfer *send = send_answered(link, packet, STAGE_OFFERED);
    if (send) {
        list_leave(&send->in_queue);
        link->lane->open_offers -= !send->send.data_follows;
        transfer_finish(send);
    } else if ((send = send_answered(link, packet, STAGE_QUEUED_FOLLOW))) {
        send->send.awaits_answer = false;
    }
}

bool sends_cover_open_offers(struct lane *lane, struct request *const *requests, int count) {
    int64_t covered = 0;
    for (int i = 0; i < count && lane->open_offers; i++) {
        const struct transfer *send =
            requests[i] && requests[i]->lane == lane ? transfer_of(requests[i]) : NULL;
        covered += send && (send->stage == STAGE_QUEUED_OFFER || send->stage == STAGE_OFFERED) &&
                   !send->send.data_follows;
    }
    return covered > 0 && covered == lane->open_offers;
}
