/* The short way in for a blocking receive of a small message: straight from the ring, with no request.
 * Private to the engine; the lane's lock is held. */
#pragma once

#include "base/cpu.h"
#include "engine/pace.h"
#include "engine/progress.h"
#include "engine/remote.h"

/* About a microsecond: most replies come sooner, and another thread that wants the lock can wait that
 * long. */
enum { QUICK_POLLS = 48 };

enum { QUICK_TURNS = 8 };

/* Then no other receive could claim the next message, no earlier message could be this receive's, and nothing
 * is kept waiting. */
ALWAYS_INLINE bool lane_is_clear(const struct lane *lane) {
    return (lane->posted.key_count | lane->unexpected.key_count) == 0 && lane->task_count == 0 &&
           list_is_empty(&lane->blocked_links);
}

ALWAYS_INLINE bool receive_from_slot(struct source *source, const struct slot *slot,
                                     const struct pattern *pattern, const struct cursor *data,
                                     struct outcome *outcome) {
    struct packet packet = slot->packet;
    struct link *link = source->link;
    if (unlikely(
            !link || packet.kind != PACKET_MESSAGE || packet.target != pattern->context->route.context ||
            !pattern_matches(pattern->peer, pattern->tag, (struct match_key){0, link->peer, packet.tag}) ||
            packet.bytes > cursor_left(data)))
        return false;
    ring_expect_to_write(&link->writer); /* a reply often follows */
    payload_copy(address_add(data->base, data->position), ring_payload(&source->reader, slot), packet.bytes);
    *outcome = (struct outcome){.source = packet.source, .tag = packet.tag, .bytes = packet.bytes};
    link->envelopes_received++;
    ring_pop(&source->reader, slot);
    ring_announce_space(&source->reader);
    return true;
}

enum quick_receive { QUICK_RECEIVED, QUICK_NOTHING_YET, QUICK_NEEDS_REQUEST };

ALWAYS_INLINE enum quick_receive receive_at_once(const struct pattern *pattern, const struct cursor *data,
                                                 struct outcome *outcome) {
    struct lane *lane = pattern->context->lane;
    if (unlikely(data->type || !lane_is_clear(lane)))
        return QUICK_NEEDS_REQUEST;
    if (remote_is_on() && (pattern->peer == ANY_PEER || !peer_is_local(pattern->peer)))
        return QUICK_NEEDS_REQUEST;
    lane_visit(lane);
    for (int polls = pace_spins() ? QUICK_POLLS : 1;; cpu_relax()) {
        for (int left = lane->source_count, i = lane->next_source; left > 0; left--) {
            struct source *source = &lane->sources[i];
            const struct slot *slot = ring_peek(&source->reader);
            i = i + 1 < lane->source_count ? i + 1 : 0;
            if (!slot) {
                ring_expect_payload(&source->reader, cursor_left(data));
                continue;
            }
            if (!receive_from_slot(source, slot, pattern, data, outcome))
                return QUICK_NEEDS_REQUEST;
            lane->next_source = i;
            return QUICK_RECEIVED;
        }
        if (--polls == 0)
            return QUICK_NOTHING_YET;
    }
}
