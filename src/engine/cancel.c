/* Cancelling a send, on both sides.
 *
 * The sender names the message by its number on the link, and the receiver says whether it still had it. A
 * receiver that drops a message says so unasked, and one that finalizes says how many it has read. So the
 * sender knows whether its message was received also when there is nobody left to ask. */
#include "base/log.h"
#include "engine/neighbor.h"
#include "engine/protocol.h"

#include <search.h>

/* The sender's side */

static void *key_of(uint32_t number) {
    return (void *)(uintptr_t)number;
}

static int compare_keys(const void *first, const void *second) {
    return ((uintptr_t)first > (uintptr_t)second) - ((uintptr_t)first < (uintptr_t)second);
}

static bool was_dropped(const struct transfer *send) {
    return send->send.is_dropped || tfind(key_of(send->send.number), &send->link->dropped, compare_keys);
}

static void keep_key(void *key) {
    (void)key;
}

void cancel_forget_dropped(struct link *link) {
    tdestroy(link->dropped, keep_key);
    link->dropped = NULL;
    link->dropped_count = 0;
}

/* Only a send that the user still holds can be cancelled, so the tree need not outgrow those. */
static void move_dropped_to_sends(struct link *link) {
    for (struct transfer_chunk *chunk = link->lane->chunks; chunk; chunk = chunk->next)
        for (struct transfer *send = chunk->transfers; send < chunk->transfers + TRANSFERS_PER_CHUNK; send++)
            if ((send->is_send || transfer_is_cancel(send)) && send->link == link)
                send->send.is_dropped = was_dropped(send);
    cancel_forget_dropped(link);
}

void cancel_handle_dropped(struct link *link, const struct packet *packet) {
    if (!tsearch(key_of((uint32_t)packet->source), &link->dropped, compare_keys))
        log_fatal("out of memory");
    if (++link->dropped_count > link->lane->transfer_count)
        move_dropped_to_sends(link);
}

static void conclude(struct transfer *canceller, bool is_cancelled) {
    struct outcome *outcome = &canceller->parent->request.outcome;
    if ((outcome->cancelled = is_cancelled))
        outcome->error = MPI_SUCCESS;
    transfer_withdraw(canceller, MPI_SUCCESS);
}

void cancel_conclude_alone(struct transfer *canceller) {
    struct transfer *send = canceller->parent;
    bool is_unread = (int32_t)(canceller->send.number - canceller->link->envelopes_read) >= 0;
    bool is_cancelled = is_unread || was_dropped(canceller);
    if (is_cancelled && send->stage != STAGE_IDLE)
        send_end_unreceived(send);
    conclude(canceller, is_cancelled);
}

void cancel_handle_verdict(struct link *link, const struct packet *packet) {
    struct transfer *canceller = send_answered(link, packet, STAGE_CANCELLING);
    if (canceller)
        conclude(canceller, was_dropped(canceller));
}

void cancel_send(struct transfer *send) {
    struct link *link = send->link;
    send->is_send = false; /* so that it is asked only once */
    store_relaxed(&send->request.done, false);
    struct transfer *canceller = transfer_new_child(send);
    canceller->link = link;
    if (send->stage == STAGE_QUEUED_MESSAGE || send->stage == STAGE_QUEUED_OFFER)
        send_retract(send, MPI_SUCCESS);
    canceller->send = send->send;
    canceller->stage = STAGE_CANCELLING;
    list_init(&canceller->in_queue);
    if (send->stage == STAGE_IDLE && was_dropped(canceller))
        conclude(canceller, true);
    else if (!cancel_ends_by_departure(canceller))
        send_enqueue(canceller, STAGE_QUEUED_CANCEL);
}

/* The receiver's side */

static struct match_key number_key(const struct link *link, uint32_t number) {
    return (struct match_key){number, (int)(uint32_t)(uintptr_t)link, (int)((uintptr_t)link >> 32)};
}

/* Only a cancel enters messages by their numbers, each at most once, so other programs pay nothing. */
static struct message *message_numbered(struct link *link, struct match_key key, uint32_t number) {
    struct lane *lane = link->lane;
    struct match_entry *oldest = *match_find(&lane->unexpected, key), *entry = oldest;
    while (entry) {
        entry = container_of(entry->same_key.previous, struct match_entry, same_key);
        struct message *message = container_of(entry, struct message, entry);
        if (message->is_numbered)
            break;
        message->is_numbered = true;
        match_append(&lane->numbered, &message->by_number,
                     number_key(message->arrival.link, message->arrival.number));
    }
    entry = *match_find(&lane->numbered, number_key(link, number));
    return entry ? container_of(entry, struct message, by_number) : NULL;
}

/* The verdict only ends the wait. That the message is dropped has been said before it. */
void cancel_handle_request(struct link *link, const struct packet *packet, const void *payload) {
    struct cancel cancel;
    memcpy(&cancel, payload, sizeof cancel);
    struct message *message =
        message_numbered(link, (struct match_key){packet->target, link->peer, packet->tag}, cancel.number);
    if (message)
        message_drop(message);
    link_send_control(link, packet_make(PACKET_VERDICT, 0, cancel.canceller, (int)cancel.number, 0), NULL);
}
