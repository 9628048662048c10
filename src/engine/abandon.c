/* Ending a transfer early.
 *
 * The user gets the buffer back at once, but the peer may be anywhere in the protocol. So a send leaves a
 * copy of its data behind, which goes on in its place. The receiver then gets the data as it was, or nothing.
 */
#include "datatype/located.h"
#include "engine/neighbor.h"
#include "engine/protocol.h"

#include <stdlib.h>

void transfer_withdraw(struct transfer *transfer, int error) {
    enum stage stage = transfer->stage;
    device_abandon_pipe(transfer);
    if (stage == STAGE_QUEUED_OFFER || stage == STAGE_OFFERED)
        transfer->request.lane->open_offers -= !transfer->send.data_follows;
    if (stage <= STAGE_OFFERED || stage == STAGE_CANCELLING)
        list_leave(&transfer->in_queue);
    else if (transfer_awaits_message(transfer))
        receive_unpost(transfer);
    else if (transfer->link->filling_receive == transfer)
        transfer->link->filling_receive = NULL;
    transfer_fail(transfer, error);
}

static int copy_destroy(struct request *request) {
    free(request->state);
    return MPI_SUCCESS;
}

static int exposed_copy_destroy(struct request *request) {
    atomic_fetch_sub(&own_member->withdrawn_offers, 1);
    return copy_destroy(request);
}

static const struct request_class copy_class = {.name = "a send", .destroy = copy_destroy};
static const struct request_class exposed_copy_class = {.name = "a send", .destroy = exposed_copy_destroy};

bool offers_may_be_stale(const struct link *link) {
    atomic_thread_fence(memory_order_acquire);
    return load_relaxed(&peer_member(link->peer)->withdrawn_offers) > 0;
}

/* A transfer that nobody waits for, at the same stage and the same place in the link's queue. */
static struct transfer *successor_of(struct transfer *send, struct context *context, void *data,
                                     int64_t bytes) {
    struct transfer *successor = transfer_new(send->request.lane, context);
    successor->request.class = &copy_class;
    successor->request.state = data;
    successor->request.abandoned = true;
    successor->stage = send->stage;
    successor->link = send->link;
    successor->other_side = send->other_side;
    successor->send = send->send;
    successor->send.context = context;
    successor->data = cursor_of_bytes(data, bytes);
    list_append(send->stage == STAGE_OFFERED ? &send->link->copies : &send->in_queue, &successor->in_queue);
    return successor;
}

/* Messages are numbered by their order on the link, so an empty one for no context keeps the place. */
void send_retract(struct transfer *send, int error) {
    struct transfer *empty = successor_of(send, NULL, NULL, 0);
    empty->stage = STAGE_QUEUED_MESSAGE;
    empty->send.envelope = packet_make(PACKET_MESSAGE, 0, CONTEXT_NONE, 0, FIRST_INTERNAL_TAG);
    empty->send.awaits_answer = false;
    send->send.is_dropped = true;
    transfer_withdraw(send, error);
}

struct transfer *send_leave_copy(struct transfer *send, int error) {
    struct link *link = send->link;
    int64_t bytes = cursor_left(&send->data);
    void *data = malloc((size_t)max64(bytes, 1));
    if (!data || located_copy(locate(cursor_of_bytes(data, bytes)), locate(send->data), bytes)) {
        free(data);
        return NULL;
    }
    device_abandon_pipe(send);
    bool is_open_offer = send->stage == STAGE_OFFERED && !send->send.data_follows;
    struct transfer *copy = successor_of(send, send->send.context, data, bytes);
    copy->send.may_hand_over = false;
    copy->send.awaits_answer = send->stage == STAGE_OFFERED;
    link->lane->open_offers += is_open_offer;
    if (is_open_offer && !link->channel && !send->send.is_held_back) {
        copy->request.class = &exposed_copy_class;
        atomic_fetch_add(&own_member->withdrawn_offers, 1);
    }
    transfer_withdraw(send, error);
    return copy;
}

/* The message is cancelled too, in case no receive has matched it yet. */
static bool abandon_offer(struct transfer *send, int error) {
    struct transfer *copy = send_leave_copy(send, error);
    if (copy)
        cancel_send(copy);
    return copy != NULL;
}

bool transfer_abandon(struct transfer *transfer, int error) {
    switch (transfer->stage) {
    case STAGE_QUEUED_MESSAGE:
    case STAGE_QUEUED_OFFER:
        send_retract(transfer, error);
        return true;
    case STAGE_QUEUED_FOLLOW:
    case STAGE_QUEUED_DATA:
        return send_leave_copy(transfer, error) != NULL;
    case STAGE_OFFERED:
        return abandon_offer(transfer, error);
    case STAGE_QUEUED_CANCEL:
    case STAGE_CANCELLING:
    case STAGE_POSTED:
    case STAGE_PROBING:
        transfer_withdraw(transfer, error);
        return true;
    default:
        return false;
    }
}
