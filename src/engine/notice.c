#include "engine/notice.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/thread_local.h"
#include "engine/neighbor.h"
#include "engine/protocol.h"

_Static_assert((int)NOTICE_BYTES <= (int)RING_INLINE_BYTES, "a notice is a control packet");

struct notice_handler notice_handler;

static enum task_result hand_to_handler(struct task *task) {
    notice_handler.arrived(container_of(task, struct notice, task));
    return TASK_DONE;
}

void notice_arrive(struct link *link, const struct packet *packet, const void *payload) {
    if (packet->bytes != NOTICE_BYTES || !notice_handler.arrived)
        return;
    struct notice *notice = memory_alloc(sizeof *notice);
    *notice = (struct notice){.task.run = hand_to_handler,
                              .to = {packet->target, link->lane->index},
                              .peer = link->peer,
                              .tag = packet->tag,
                              .remote_lane = link->remote_lane};
    memcpy(notice->payload, payload, NOTICE_BYTES);
    lane_queue_task(link->lane, &notice->task, true);
}

/* The caller may be on its way back to sleep. */
static void wake_for(const struct lane *lane) {
    doorbell_signal(&own_member->doorbell, lane_event(lane));
}

static void send_on(struct link *link, uint32_t context, int tag, const void *payload) {
    if (link_peer_has_stopped(link))
        return;
    link_send_control(link, packet_make(PACKET_NOTICE, NOTICE_BYTES, context, 0, tag), payload);
    if (link_is_blocked(link))
        wake_for(link->lane);
}

void notice_send(const struct envelope *envelope, const void *payload) {
    struct lane *lane = envelope->context->lane;
    lane_lock(lane);
    if (!peer_has_failed(envelope->peer))
        send_on(link_to(lane, envelope->peer, envelope->route.lane), envelope->route.context, envelope->tag,
                payload);
    lane_unlock(lane);
}

/* A link that has closed since the notice came stays closed. */
void notice_reply(const struct notice *notice, uint32_t context, const void *payload) {
    struct lane *lane = lanes[notice->to.lane];
    lane_lock(lane);
    const struct link_table *table = &lane->links[notice->remote_lane];
    if ((uint32_t)notice->peer < table->capacity && table->links[notice->peer])
        send_on(table->links[notice->peer], context, notice->tag, payload);
    lane_unlock(lane);
}

bool context_is_open(struct route route) {
    struct lane *lane = lanes[route.lane];
    lane_lock(lane);
    bool is_open = lane_find_context(lane, route.context) != NULL;
    lane_unlock(lane);
    return is_open;
}

struct stall_search {
    bool is_idle;
    int lowest, highest, count;
    struct stalled_transfer *found;
};

/* What request.state points at, in a transfer that has no class. */
static char was_seen, was_found;

static void note_if_stalled(struct transfer *transfer, void *argument) {
    struct stall_search *search = argument;
    struct request *request = &transfer->request;
    struct stalled_transfer stalled;
    if (request->class || request->state == &was_found)
        return;
    if (transfer->stage == STAGE_POSTED) {
        struct match_key key = transfer->posted.entry.key;
        stalled = (struct stalled_transfer){{key.context, request->lane->index}, key.peer, key.tag};
    } else if (transfer->stage == STAGE_OFFERED && request->latch) {
        stalled = (struct stalled_transfer){transfer->send.context->route, transfer->link->peer,
                                            transfer->send.envelope.tag};
    } else {
        return;
    }
    if (stalled.tag < search->lowest || stalled.tag > search->highest)
        return;
    request->state = request->state || search->is_idle ? &was_found : &was_seen;
    if (request->state == &was_seen)
        return;
    if ((search->count & (search->count - 1)) == 0)
        search->found = memory_resize(search->found, 2 * (size_t)search->count + 1, sizeof stalled);
    search->found[search->count++] = stalled;
}

int transfers_find_stalled(uint64_t wanted, bool is_idle, int lowest, int highest,
                           struct stalled_transfer **found) {
    struct stall_search search = {.is_idle = is_idle, .lowest = lowest, .highest = highest};
    for (uint64_t left = wanted; left; left &= left - 1) {
        struct lane *lane = lanes[__builtin_ctzll(left)];
        lane_lock(lane);
        transfers_each(lane, note_if_stalled, &search);
        lane_unlock(lane);
    }
    *found = search.found;
    return search.count;
}

bool receives_fail(struct route context, int peer, int tag, int error) {
    struct lane *lane = lanes[context.lane];
    struct match_key key = {context.context, peer, tag};
    lane_lock(lane);
    struct match_entry *entry = *match_find(&lane->posted, key);
    bool has_any = entry != NULL;
    for (; entry && error; entry = *match_find(&lane->posted, key))
        transfer_withdraw(container_of(entry, struct transfer, posted.entry), error);
    lane_unlock(lane);
    if (has_any && error)
        wake_for(lane);
    return has_any;
}

void messages_discard(struct route context, int peer, int tag, int source) {
    struct lane *lane = lanes[context.lane];
    struct match_key key = {context.context, peer, tag};
    lane_lock(lane);
    struct match_entry *next = *match_find(&lane->unexpected, key);
    const struct list *newest = next ? next->same_key.previous : NULL;
    while (next) {
        struct message *message = container_of(next, struct message, entry);
        next = &next->same_key == newest ? NULL : match_next(next);
        if (message->arrival.source == source)
            message_drop(message);
    }
    bool is_blocked = !list_is_empty(&lane->blocked_links);
    lane_unlock(lane);
    if (is_blocked)
        wake_for(lane);
}

void messages_discard_by_tag(struct context *context, bool (*is_unwanted)(int tag, void *), void *argument) {
    lane_lock(context->lane);
    list_each_safe (node, &context->arrivals) {
        struct message *message = container_of(node, struct message, in_arrivals);
        if (is_unwanted(message->entry.key.tag, argument))
            message_drop(message);
    }
    lane_unlock(context->lane);
}

void notices_look(uint64_t wanted) {
    static _Thread_local int64_t due;
    int64_t now = clock_read(CLOCK_MONOTONIC_COARSE);
    if (likely(now < thread_local_fast(due)) || !notice_handler.stalled)
        return;
    due = now + NOTICE_DELAY_NS;
    notice_handler.stalled(wanted, false);
}
