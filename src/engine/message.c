/* Messages that arrive before their receive: keeping them, and probing for them. */
#include "base/memory.h"
#include "engine/neighbor.h"
#include "engine/protocol.h"
#include "engine/statistics.h"
#include "engine/wait.h"

#include <stdlib.h>

static const struct object_class message_objects = {.kind = KIND_MESSAGE};

static struct message no_proc;
struct message *const message_no_proc = &no_proc;

__attribute__((constructor)) static void messages_predefine(void) {
    no_proc.object.predefined = true;
    store_relaxed(&no_proc.object.handle, handle_from(MPI_MESSAGE_NO_PROC));
}

struct message *message_from_handle(MPI_Message handle) {
    return handle == MPI_MESSAGE_NO_PROC ? &no_proc : object_find(KIND_MESSAGE, handle_from(handle));
}

static void message_announce(const struct message *message, enum queue_event event) {
    const struct arrival *arrival = &message->arrival;
    queue_listener *listener = load_relaxed(&statistic_listener);
    if (likely(!listener) || arrival->tag < 0)
        return;
    struct task *task =
        listener(event, (struct queued_message){arrival->source, arrival->tag, arrival->offer.bytes});
    if (task)
        lane_queue_task(message->context->lane, task, true);
}

static void message_unlist(struct message *message) {
    struct lane *lane = message->context->lane;
    match_remove(&lane->unexpected, &message->entry);
    if (unlikely(message->is_numbered))
        match_remove(&lane->numbered, &message->by_number);
    list_remove(&message->in_arrivals);
}

static void message_free(struct message *message) {
    struct link *link = message->arrival.link;
    if (link->filling_message == message)
        link->filling_message = NULL;
    flow_remove_message(message);
    free(message);
}

/* The library's own messages are never cancelled, so only a sender that waits hears of those. */
static void tell_dropped(const struct arrival *arrival) {
    if (arrival->tag >= 0)
        link_send_control(arrival->link, packet_make(PACKET_DROPPED, 0, 0, (int)arrival->number, 0), NULL);
    offer_release(arrival->link, arrival->offer.send, arrival->number);
}

void message_drop(struct message *message) {
    message_unlist(message);
    tell_dropped(&message->arrival);
    message_free(message);
}

void messages_drop_all(struct context *context) {
    list_each_safe (node, &context->arrivals) {
        struct message *message = container_of(node, struct message, in_arrivals);
        if (message->arrival.note.serial)
            watch_arrival(&message->arrival, NULL);
        message_drop(message);
    }
}

void messages_each(struct lane *lane, void (*visit)(struct message *, void *), void *argument) {
    for (uint32_t i = 0; i < lane->contexts.count && lane->unexpected.key_count; i++)
        if (lane->contexts.slots[i].context)
            list_each_safe (node, &lane->contexts.slots[i].context->arrivals)
                visit(container_of(node, struct message, in_arrivals), argument);
}

static void message_describe(struct message *message, struct outcome *outcome, struct message **claimed) {
    const struct arrival *arrival = &message->arrival;
    *outcome =
        (struct outcome){.source = arrival->source, .tag = arrival->tag, .bytes = arrival->offer.bytes};
    if (!claimed)
        return;
    message_unlist(message);
    message->context->users++;
    message->object = (struct object){0};
    object_init(&message->object, &message_objects);
    *claimed = message;
}

static void answer_probes(struct message *message) {
    list_each_safe (node, &message->context->probes) {
        struct transfer *probe = container_of(node, struct transfer, in_queue);
        bool claims = probe->posted.claims_message;
        if (!pattern_matches(probe->posted.entry.key.peer, probe->posted.entry.key.tag, message->entry.key))
            continue;
        list_remove(node);
        message_describe(message, &probe->request.outcome, claims ? &probe->posted.message : NULL);
        transfer_finish(probe);
        if (claims)
            return;
    }
}

void message_keep(const struct arrival *arrival, struct match_key key, const void *data, int64_t present) {
    struct link *link = arrival->link;
    struct lane *lane = link->lane;
    struct context *context = lane_find_context(lane, key.context);
    if (!context) {
        if (arrival->note.serial)
            watch_arrival(arrival, NULL);
        tell_dropped(arrival);
        return;
    }
    int64_t capacity = arrival->offer.data_follows ? arrival->offer.bytes : 0;
    struct message *message = memory_alloc(sizeof *message + (size_t)capacity);
    message->context = context;
    message->arrival = *arrival;
    message->stored = present;
    message->is_spoiled = message->is_numbered = false;
    copy_bytes(message->data, data, (size_t)present);
    if (present < capacity)
        link->filling_message = message;
    match_append(&lane->unexpected, &message->entry, key);
    list_append(&context->arrivals, &message->in_arrivals);
    flow_add_message(message);
    message_announce(message, QUEUE_ENTERED);
    answer_probes(message);
}

struct message *message_find(const struct pattern *pattern) {
    struct context *context = pattern->context;
    if (pattern->peer != ANY_PEER && pattern->tag != ANY_TAG) {
        struct match_entry *entry =
            *match_find(&context->lane->unexpected,
                        (struct match_key){context->route.context, pattern->peer, pattern->tag});
        return entry ? container_of(entry, struct message, entry) : NULL;
    }
    list_each (node, &context->arrivals) {
        struct message *message = container_of(node, struct message, in_arrivals);
        if (pattern_matches(pattern->peer, pattern->tag, message->entry.key))
            return message;
    }
    return NULL;
}

static void message_deliver(struct message *message, struct transfer *receive) {
    message_announce(message, QUEUE_LEFT);
    if (unlikely(message->is_spoiled))
        receive_spoil(receive, message->arrival.link);
    receive_accept(receive, &message->arrival, message->data, message->stored);
    message_free(message);
}

void message_receive(struct message *message, struct transfer *receive) {
    message_unlist(message);
    message_deliver(message, receive);
}

bool transfer_probe(const struct pattern *pattern, struct outcome *outcome, struct message **claimed) {
    struct lane *lane = pattern->context->lane;
    lane_lock(lane);
    struct message *message = message_find(pattern);
    if (message)
        message_describe(message, outcome, claimed);
    lane_unlock(lane);
    return message != NULL;
}

int transfer_check_sender(const struct pattern *pattern) {
    struct lane *lane = pattern->context->lane;
    if (likely(!peers_failure_count()))
        return MPI_SUCCESS;
    lane_lock(lane);
    bool is_lost = lane_has_lost(lane, pattern->peer) && !message_find(pattern);
    lane_unlock(lane);
    return is_lost ? peer_failure_error(pattern->peer) : MPI_SUCCESS;
}

int transfer_probe_and_wait(const struct pattern *pattern, struct outcome *outcome,
                            struct message **claimed) {
    struct context *context = pattern->context;
    lane_lock(context->lane);
    struct transfer *probe = transfer_new(context->lane, context);
    struct message *message = message_find(pattern);
    probe->posted.message = NULL;
    if (message) {
        message_describe(message, &probe->request.outcome, claimed ? &probe->posted.message : NULL);
        transfer_finish(probe);
    } else if (lane_has_lost(context->lane, pattern->peer)) {
        transfer_fail(probe, peer_failure_error(pattern->peer));
    } else {
        probe->stage = STAGE_PROBING;
        probe->posted.entry.key = (struct match_key){context->route.context, pattern->peer, pattern->tag};
        probe->posted.claims_message = claimed != NULL;
        list_append(&context->probes, &probe->in_queue);
    }
    lane_unlock(context->lane);
    wait_for_request(&probe->request);
    if (claimed)
        *claimed = probe->posted.message;
    return request_wait_and_free(&probe->request, outcome);
}

struct request *transfer_receive_claimed(struct message *message, struct cursor data) {
    struct context *context = message->context;
    struct lane *lane = context->lane;
    object_retire(&message->object);
    lane_lock(lane);
    struct transfer *receive = transfer_new(lane, context);
    context->users--; /* the message's */
    receive->data = data;
    transfer_hold_type(receive, &data);
    if (unlikely(watcher))
        watcher->receiving(&receive->request, context);
    message_deliver(message, receive);
    lane_unlock(lane);
    return &receive->request;
}
