/* The receiver's side of the protocol: posting, matching, and taking in the data. */
#include "datatype/signature.h"
#include "engine/neighbor.h"
#include "engine/remote.h"
#include "object/error.h"

#include <inttypes.h>

void offer_release(struct link *link, uint32_t send, uint32_t number) {
    if (send)
        link_send_control(link, packet_make(PACKET_TAKEN, 0, send, (int)number, 0), NULL);
}

void receive_finish_offer(struct transfer *receive) {
    offer_release(receive->link, receive->other_side, receive->matched.number);
    transfer_finish(receive);
}

ALWAYS_INLINE void post(struct lane *lane, struct transfer *receive, struct match_key key) {
    receive->posted.order = lane->receives_posted++;
    receive->stage = STAGE_POSTED;
    match_append(&lane->posted, &receive->posted.entry, key);
}

static bool has_wildcard(struct match_key key) {
    return key.peer == ANY_PEER || key.tag == ANY_TAG;
}

NOINLINE static void match_or_post(struct transfer *receive, struct pattern pattern) {
    struct lane *lane = receive->request.lane;
    struct match_key key = {pattern.context->route.context, pattern.peer, pattern.tag};
    if (unlikely(lane->watched_calls))
        watcher->receiving(&receive->request, pattern.context);
    struct message *message = message_find(&pattern);
    if (message) {
        message_receive(message, receive);
    } else if (lane_has_lost(lane, key.peer)) {
        transfer_fail(receive, peer_failure_error(key.peer));
    } else {
        post(lane, receive, key);
        lane->wildcard_count += has_wildcard(key);
    }
}

void receive_start(struct transfer *receive, const struct pattern *pattern, const struct cursor *data) {
    struct lane *lane = pattern->context->lane;
    receive->data = *data;
    if (likely((lane->unexpected.key_count | lane->failures_seen | lane->watched_calls) == 0 &&
               pattern->peer != ANY_PEER && pattern->tag != ANY_TAG))
        post(lane, receive, (struct match_key){pattern->context->route.context, pattern->peer, pattern->tag});
    else
        match_or_post(receive, *pattern);
}

void receive_unpost(struct transfer *receive) {
    struct lane *lane = receive->request.lane;
    if (receive->stage == STAGE_POSTED) {
        match_remove(&lane->posted, &receive->posted.entry);
        lane->wildcard_count -= has_wildcard(receive->posted.entry.key);
    } else {
        list_remove(&receive->in_queue);
    }
}

static struct transfer *oldest_posted(struct lane *lane, struct match_key key) {
    struct match_entry *entry = *match_find(&lane->posted, key);
    return entry ? container_of(entry, struct transfer, posted.entry) : NULL;
}

/* A wildcard is part of a receive's key, so up to four queues hold receives that match. */
NOINLINE static struct transfer *posted_take_with_wildcards(struct lane *lane, struct match_key key) {
    struct transfer *oldest = NULL;
    for (int wild = 0; wild < (key.tag < 0 ? 2 : 4); wild++) {
        struct transfer *receive =
            oldest_posted(lane, (struct match_key){key.context, wild & 1 ? ANY_PEER : key.peer,
                                                   wild & 2 ? ANY_TAG : key.tag});
        if (receive && (!oldest || receive->posted.order < oldest->posted.order))
            oldest = receive;
    }
    if (oldest)
        receive_unpost(oldest);
    return oldest;
}

/* Takes the oldest receive that matches. */
ALWAYS_INLINE struct transfer *posted_take(struct lane *lane, struct match_key key) {
    if (unlikely(lane->wildcard_count))
        return posted_take_with_wildcards(lane, key);
    struct match_entry **place = match_find(&lane->posted, key);
    struct transfer *receive = *place ? container_of(*place, struct transfer, posted.entry) : NULL;
    if (likely(receive))
        match_remove_oldest(&lane->posted, place);
    return receive;
}

/* What does not fit is dropped: the receive has its error already. */
static void receive_fill(struct transfer *receive, const void *data, int64_t bytes, int stopwatch) {
    struct ring *ring = receive->link->incoming_ring;
    if (cursor_has_twin(&receive->data)) {
        int64_t left = min64(receive->matched.coming, cursor_left(&receive->data));
        device_move_payload(receive, (void *)data, min64(bytes, left), left, true);
    } else if (bytes >= PAYLOAD_SMALLEST_PIECE && bytes <= cursor_left(&receive->data)) {
        payload_read_piece(&receive->data, data, bytes, receive->request.outcome.bytes,
                           stopwatch && ring ? &ring->read_costs[stopwatch - 1] : NULL);
    } else {
        payload_read(&receive->data, data, min64(bytes, cursor_left(&receive->data)));
    }
    receive->matched.coming -= bytes;
    if (receive->matched.coming > 0)
        return;
    if (receive->link->filling_receive == receive)
        receive->link->filling_receive = NULL;
    transfer_finish(receive);
}

void receive_ask_for_data(struct transfer *receive, bool takes_handle) {
    struct ask ask = {receive->request.outcome.bytes, transfer_id(receive)};
    receive->stage = STAGE_FILLING;
    receive->matched.coming = ask.bytes;
    link_send_control(
        receive->link,
        packet_make(PACKET_ASK, sizeof ask, receive->other_side, (int)receive->matched.number, takes_handle),
        &ask);
}

COLD static int truncation_error(const struct arrival *arrival, int64_t capacity) {
    if (arrival->tag < 0)
        return error_new(MPI_ERR_TRUNCATE,
                         "rank %d sent %" PRId64
                         " bytes, but this rank's count and datatype describe only %" PRId64,
                         arrival->source, arrival->offer.bytes, capacity);
    return error_new(MPI_ERR_TRUNCATE,
                     "the message from rank %d with tag %d has %" PRId64
                     " bytes, but the buffer holds only %" PRId64,
                     arrival->source, arrival->tag, arrival->offer.bytes, capacity);
}

/* A message that ends inside a basic element was sent with another type. */
NOINLINE static int check_whole_elements(const struct arrival *arrival, const struct cursor *data) {
    bool is_whole;
    signature_convert(data->type, data->position + arrival->offer.bytes, MEASURE_BYTES, MEASURE_ELEMENTS,
                      &is_whole);
    if (is_whole)
        return MPI_SUCCESS;
    return error_new(MPI_ERR_TYPE,
                     "the %" PRId64 " bytes from rank %d end inside an element of the receive's datatype, so "
                     "the two sides' types do not match",
                     arrival->offer.bytes, arrival->source);
}

void receive_accept(struct transfer *receive, const struct arrival *arrival, const void *data,
                    int64_t present) {
    const struct offer *offer = &arrival->offer;
    struct outcome *outcome = &receive->request.outcome;
    struct link *link = receive->link = arrival->link;
    outcome->source = arrival->source;
    outcome->tag = arrival->tag;
    outcome->bytes = min64(offer->bytes, cursor_left(&receive->data));
    if (unlikely(outcome->bytes < offer->bytes))
        outcome->error = truncation_error(arrival, outcome->bytes);
    else if (unlikely(receive->data.type) && outcome->bytes < cursor_left(&receive->data))
        outcome->error = first_error(outcome->error, check_whole_elements(arrival, &receive->data));
    if (unlikely(arrival->note.serial))
        watch_arrival(arrival, receive);
    receive->other_side = offer->send;
    receive->matched.number = arrival->number;
    receive->matched.nanoseconds = 0;
    receive->matched.pipe = NULL;

    bool is_here = offer->data_follows && present == offer->bytes;
    if (!is_here && lane_has_lost(link->lane, link->peer)) {
        transfer_fail(receive, peer_failure_error(link->peer));
    } else if (offer->data_follows || outcome->bytes == 0) {
        offer_release(link, offer->send, arrival->number);
        receive->stage = STAGE_FILLING;
        receive->matched.coming = offer->data_follows ? offer->bytes : 0;
        if (present < receive->matched.coming)
            link->filling_receive = receive;
        receive_fill(receive, data, present, 0);
    } else if (!direct_receive(receive, offer->address) && !remote_receive(receive, offer)) {
        receive_ask_for_data(receive, cursor_has_twin(&receive->data) && device_takes_handle(receive));
    }
}

NOINLINE static void arrive(struct link *link, const struct packet *packet, const void *payload,
                            struct transfer *receive) {
    struct arrival arrival = {link,
                              link->envelopes_received,
                              packet->source,
                              packet->tag,
                              {.bytes = packet->bytes, .data_follows = true},
                              {0}};
    int64_t present = packet->bytes;
    if (packet->kind == PACKET_OFFER) {
        memcpy(&arrival.offer, payload, sizeof arrival.offer);
        if (packet->bytes == sizeof(struct noted_offer))
            memcpy(&arrival.note, (const char *)payload + offsetof(struct noted_offer, note),
                   sizeof arrival.note);
        present = 0;
    }
    if (receive)
        receive_accept(receive, &arrival, payload, present);
    else
        message_keep(&arrival, (struct match_key){packet->target, link->peer, packet->tag}, payload, present);
}

void receive_handle_envelope(struct link *link, const struct packet *packet, const void *payload) {
    struct transfer *receive =
        posted_take(link->lane, (struct match_key){packet->target, link->peer, packet->tag});
    int64_t bytes = packet->bytes;
    if (likely(receive && packet->kind == PACKET_MESSAGE && !receive->data.type &&
               bytes <= cursor_left(&receive->data))) {
        payload_copy(address_add(receive->data.base, receive->data.position), payload, bytes);
        receive->request.outcome.source = packet->source;
        receive->request.outcome.tag = packet->tag;
        receive->request.outcome.bytes = bytes;
        transfer_finish(receive);
    } else {
        arrive(link, packet, payload, receive);
    }
    link->envelopes_received++;
}

void receive_spoil(struct transfer *receive, const struct link *link) {
    struct outcome *outcome = &receive->request.outcome;
    if (!outcome->error)
        outcome->error = error_new(MPI_ERR_OTHER, "rank %d could not copy the message out of its GPU",
                                   peer_name(link->peer).rank);
}

static void receive_take_data(struct transfer *receive, const struct packet *packet, const void *payload) {
    if (unlikely(packet->source))
        receive_spoil(receive, receive->link);
    receive_fill(receive, payload, packet->bytes, packet->tag);
}

void receive_handle_follow(struct link *link, const struct packet *packet, const void *payload) {
    struct message *message = link->filling_message;
    if (link->filling_receive) {
        receive_take_data(link->filling_receive, packet, payload);
    } else if (message) {
        int64_t bytes = min64(packet->bytes, message->arrival.offer.bytes - message->stored);
        payload_copy(message->data + message->stored, payload, bytes);
        message->stored += bytes;
        message->is_spoiled |= packet->source != 0;
        if (message->stored == message->arrival.offer.bytes)
            link->filling_message = NULL;
    }
}

void receive_handle_data(struct link *link, const struct packet *packet, const void *payload) {
    struct transfer *receive = transfer_named(link, packet->target, STAGE_FILLING);
    if (!receive)
        return;
    if (receive->matched.nanoseconds)
        direct_time_packets(receive, packet->bytes);
    receive_take_data(receive, packet, payload);
}
