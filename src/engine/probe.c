/* Probing for messages, and receiving one that a probe has claimed. */
#include "engine/messages.h"
#include "engine/protocol/protocol.h"

static struct unexpected no_proc;
struct unexpected *const message_no_proc = &no_proc;

__attribute__((constructor)) static void messages_predefine(void) {
    no_proc.object.predefined = true;
    store_relaxed(&no_proc.object.handle, handle_from(MPI_MESSAGE_NO_PROC));
}

struct unexpected *message_from_handle(MPI_Message handle) {
    return handle == MPI_MESSAGE_NO_PROC ? &no_proc : object_find(KIND_MESSAGE, handle_from(handle));
}

bool transfer_probe(const struct match_key *key, struct outcome *outcome, struct unexpected **claimed) {
    struct lane *lane = key->context->lane;
    lane_lock(lane);
    struct unexpected *message = unexpected_find(key);
    if (message)
        unexpected_probe(message, outcome, claimed);
    lane_unlock(lane);
    return message != NULL;
}

int transfer_check_sender(const struct match_key *key) {
    struct lane *lane = key->context->lane;
    if (likely(!peers_failure_count()))
        return MPI_SUCCESS;
    lane_lock(lane);
    bool is_lost = lane_has_lost(lane, key->peer) && !unexpected_find(key);
    lane_unlock(lane);
    return is_lost ? peer_failure_error(key->peer) : MPI_SUCCESS;
}

int transfer_probe_and_wait(const struct match_key *key, struct outcome *outcome,
                            struct unexpected **claimed) {
    struct context *context = key->context;
    lane_lock(context->lane);
    struct transfer *probe = transfer_new(context->lane, context);
    struct unexpected *message = unexpected_find(key);
    probe->posted.message = NULL;
    if (message) {
        unexpected_probe(message, &probe->request.outcome, claimed ? &probe->posted.message : NULL);
        transfer_finish(probe);
    } else if (lane_has_lost(context->lane, key->peer)) {
        transfer_fail(probe, peer_failure_error(key->peer));
    } else {
        probe->stage = STAGE_PROBING;
        probe->posted.entry.key = bits_of_key(key);
        probe->posted.claims_message = claimed != NULL;
        list_append(&context->probes, &probe->in_queue);
    }
    lane_unlock(context->lane);
    wait_for_request(&probe->request);
    if (claimed)
        *claimed = probe->posted.message;
    return request_wait_and_free(&probe->request, outcome);
}

struct request *transfer_receive_claimed(struct unexpected *message, struct cursor data) {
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
    unexpected_deliver(message, receive);
    lane_unlock(lane);
    return &receive->request;
}
