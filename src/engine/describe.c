/* Puts waits into words. */
#include "base/call.h"
#include "base/text.h"
#include "boot/boot.h"
#include "engine/protocol.h"
#include "engine/stall.h"
#include "engine/vigil.h"
#include "object/name.h"

#include <stdio.h>

enum { MOST_WAITS = 4, MOST_NOTES = 3, MOST_PENDING = 20, MOST_MESSAGES_SEARCHED = 10000, NAME_BYTES = 80 };

const char *(*stall_name_of_comm)(const struct object *comm);

struct name {
    char text[NAME_BYTES];
};

static struct name name_of(const struct object *object) {
    struct name name = {"a communicator that is still being made"};
    if (object && object->class->kind == KIND_COMM) {
        const char *given = stall_name_of_comm(object);
        snprintf(name.text, sizeof name.text,
                 !given               ? "an unnamed communicator"
                 : object->predefined ? "%s"
                                      : "\"%s\"",
                 given);
    } else if (object) {
        snprintf(name.text, sizeof name.text, "a %s", object_kind_name(object->class->kind));
    }
    text_make_printable(name.text);
    return name;
}

static struct name tag_words(int tag) {
    struct name words = {"any tag"};
    if (tag != ANY_TAG)
        snprintf(words.text, sizeof words.text, "tag %d", tag);
    return words;
}

static bool is_unmatched_receive(const struct transfer *transfer) {
    return transfer_awaits_message(transfer) && transfer->posted.entry.key.tag >= ANY_TAG;
}

static bool is_unfinished_send(const struct transfer *transfer) {
    return transfer->stage != STAGE_IDLE && transfer->is_send && transfer->send.envelope.tag >= 0;
}

/* A send-receive whose receive is done still waits for its send, which is a transfer of its own. */
static void find_child(struct transfer *transfer, void *found) {
    if (transfer->parent == *(struct transfer **)found && is_unfinished_send(transfer))
        *(struct transfer **)found = transfer;
}

static bool describe_transfer(const struct transfer *transfer, struct description *description) {
    const struct request *request = transfer->parent ? &transfer->parent->request : &transfer->request;
    if (is_unmatched_receive(transfer)) {
        description->peer = transfer->posted.entry.key.peer;
        snprintf(description->before, DESCRIPTION_BYTES, "%s from %s",
                 tag_words(transfer->posted.entry.key.tag).text,
                 description->peer == ANY_PEER ? "any rank" : "");
        snprintf(description->after, DESCRIPTION_BYTES, " on %s", name_of(request_owner(request)).text);
    } else if (is_unfinished_send(transfer)) {
        description->peer = transfer->link->peer;
        description->before[0] = '\0';
        snprintf(description->after, DESCRIPTION_BYTES, " to receive tag %d on %s",
                 transfer->send.envelope.tag,
                 request_owner(request) ? name_of(request_owner(request)).text : "its communicator");
    } else {
        return false;
    }
    if (description->peer >= job.size) {
        size_t used = strlen(description->before);
        snprintf(description->before + used, DESCRIPTION_BYTES - used, "rank %d of another job",
                 peer_name(description->peer).rank);
        description->peer = -1;
    }
    return true;
}

static void describe_other(const char *what, const struct object *subject,
                           const struct describer *describer) {
    struct description description = {.peer = -1};
    snprintf(description.before, DESCRIPTION_BYTES, "%s", what);
    if (subject)
        snprintf(description.after, DESCRIPTION_BYTES, " on %s", name_of(subject).text);
    describer->wait(&description, describer->argument);
}

/* A message is a near miss if it differs from the receive in just one of context, sender and tag. */
static bool note_near_miss(const struct transfer *receive, const struct message *message,
                           const struct describer *describer) {
    struct match_key wanted = receive->posted.entry.key, has = message->entry.key;
    bool other_context = message->context != receive->request.context;
    bool other_peer = wanted.peer != ANY_PEER && wanted.peer != has.peer;
    bool other_tag = wanted.tag != ANY_TAG && wanted.tag != has.tag;
    if (has.tag < 0 || has.peer >= job.size || wanted.peer >= job.size ||
        other_context + other_peer + other_tag != 1)
        return false;
    char text[3 * DESCRIPTION_BYTES];
    struct name tag = tag_words(wanted.tag);
    if (other_context)
        snprintf(text, sizeof text, "rank %d waits for %s on %s, but rank %d sent tag %d on %s", job.rank,
                 tag.text, name_of(receive->request.context->owner).text, has.peer, has.tag,
                 name_of(message->context->owner).text);
    else if (other_peer)
        snprintf(text, sizeof text, "rank %d waits for %s from rank %d, but it is rank %d that sent tag %d",
                 job.rank, tag.text, wanted.peer, has.peer, has.tag);
    else if (wanted.peer == ANY_PEER)
        snprintf(text, sizeof text, "rank %d waits for %s, but rank %d sent tag %d", job.rank, tag.text,
                 has.peer, has.tag);
    else
        snprintf(text, sizeof text, "rank %d waits for %s from rank %d, which sent tag %d", job.rank,
                 tag.text, has.peer, has.tag);
    describer->note(text, describer->argument);
    return true;
}

static void note_near_misses(const struct transfer *receive, struct lane *lane,
                             const struct describer *describer) {
    int notes = 0, searched = 0;
    for (uint32_t slot = 0; slot < lane->contexts.count; slot++) {
        const struct context *context = lane->contexts.slots[slot].context;
        struct match_key last = {0, -1, -1};
        for (struct list *node = context ? context->arrivals.next : NULL; node && node != &context->arrivals;
             node = node->next) {
            const struct message *message = container_of(node, struct message, in_arrivals);
            if (notes == MOST_NOTES || ++searched > MOST_MESSAGES_SEARCHED)
                return;
            if ((last.peer != message->entry.key.peer || last.tag != message->entry.key.tag) &&
                note_near_miss(receive, message, describer)) {
                last = message->entry.key;
                notes++;
            }
        }
    }
}

static void describe_request(struct request *request, const struct describer *describer) {
    struct transfer *transfer = transfer_of(request), receive = {0};
    struct description description;
    lane_lock(request->lane);
    if (transfer->stage == STAGE_IDLE)
        transfers_each(request->lane, find_child, &transfer);
    bool is_described = describe_transfer(transfer, &description),
         is_receive = is_unmatched_receive(transfer);
    receive.request.context = request->context;
    if (is_receive)
        receive.posted.entry.key = transfer->posted.entry.key;
    lane_unlock(request->lane);
    if (is_described)
        describer->wait(&description, describer->argument);
    else
        describe_other(request->class ? request->class->name : "other ranks",
                       own_call.subject ? own_call.subject : request_owner(request), describer);
    for (uint32_t i = 0, count = load_acquire(&lane_count); is_receive && i < count; i++) {
        lane_lock(lanes[i]);
        note_near_misses(&receive, lanes[i], describer);
        lane_unlock(lanes[i]);
    }
}

void describe_waiter(const struct waiter *waiter, const struct describer *describer) {
    if (waiter->ready)
        describe_other("other ranks", own_call.subject, describer);
    for (int i = 0, described = 0; i < waiter->request_count && described < MOST_WAITS; i++)
        if (waiter->requests[i] && !request_is_done(waiter->requests[i])) {
            describe_request(waiter->requests[i], describer);
            described++;
        }
}

struct listing {
    const struct describer *describer;
    int count;
};

static void list_if_pending(struct transfer *transfer, void *argument) {
    struct listing *listing = argument;
    struct description description;
    if (describe_transfer(transfer, &description) && listing->count++ < MOST_PENDING)
        listing->describer->wait(&description, listing->describer->argument);
}

void describe_pending(const struct waiter *waiter, const struct describer *describer) {
    lane_lock(waiter->lane);
    transfers_each(waiter->lane, list_if_pending, &(struct listing){describer, 0});
    lane_unlock(waiter->lane);
}
