/* The short way out for a small message: no request, no queue. Private to the engine; the lane's lock is
 * held. */
#pragma once

#include "base/settings.h"
#include "engine/protocol.h"

/* A larger message goes in pieces, so that the receiver copies one while the sender copies the next. */
enum { LARGEST_WHOLE_MESSAGE = 4 * 1024 };

/* Notes which message the link sends next, which is what cancelling it needs. */
ALWAYS_INLINE void send_describe(struct transfer *send, struct link *link, const struct envelope *envelope) {
    send->is_send = true;
    send->link = link;
    send->send.envelope =
        packet_make(PACKET_MESSAGE, 0, envelope->route.context, envelope->source, envelope->tag);
    send->send.number = link->envelopes_sent;
    send->send.is_dropped = false;
}

/* Returns false, having done nothing, if the message needs send_start. */
ALWAYS_INLINE bool send_at_once(struct link *link, const struct envelope *envelope,
                                const struct cursor *data) {
    int64_t bytes = cursor_left(data);
    if (unlikely(cursor_has_twin(data) || link->allowance <= 0 || bytes > LARGEST_WHOLE_MESSAGE ||
                 bytes >= settings.cma_threshold))
        return false;
    struct ring_room room = ring_reserve(&link->writer, (uint32_t)bytes);
    if (unlikely(!room.slot))
        return false;
    if (likely(!data->type))
        payload_copy(room.payload, address_add(data->base, data->position), bytes);
    else
        cursor_pack_scattered(&(struct cursor){data->base, data->type, data->position, data->bytes},
                              room.payload, bytes);
    link_publish(
        link, room,
        packet_make(PACKET_MESSAGE, bytes, envelope->route.context, envelope->source, envelope->tag));
    link->allowance -= bytes + CACHE_LINE;
    link->envelopes_sent++;
    envelope->context->lane->bytes_sent_on_node += bytes;
    return true;
}
