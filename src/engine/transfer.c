/* The ways in from the layers above: each takes the lock, tries the short way, and else starts the
 * protocol. */
#include "engine/transfer.h"

#include "engine/receive.h"
#include "engine/remote.h"
#include "engine/send.h"
#include "engine/wait.h"

ALWAYS_INLINE struct link *link_for(const struct envelope *envelope) {
    return link_to(envelope->context->lane, envelope->peer, envelope->route.lane);
}

/* The arguments are copies, so that the short ways keep theirs in registers. */
NOINLINE static void send_start_holding(struct transfer *send, struct envelope envelope, struct cursor data,
                                        bool synchronous) {
    transfer_hold_type(send, &data);
    send_start(send, &envelope, &data, synchronous);
}

struct request *transfer_send(const struct envelope *envelope, struct cursor data, bool synchronous) {
    struct lane *lane = envelope->context->lane;
    lane_lock(lane);
    struct link *link = link_for(envelope);
    struct transfer *send = transfer_new(lane, envelope->context);
    send_describe(send, link, envelope);
    if (likely(!synchronous && send_at_once(link, envelope, &data))) {
        send->parts = 0;
        store_relaxed(&send->request.done, true);
    } else {
        send_start_holding(send, *envelope, data, synchronous);
    }
    lane_unlock(lane);
    return &send->request;
}

bool transfer_try_send(const struct envelope *envelope, struct cursor data) {
    lane_lock(envelope->context->lane);
    bool is_sent = send_at_once(link_for(envelope), envelope, &data);
    lane_unlock(envelope->context->lane);
    return is_sent;
}

int transfer_send_and_wait(const struct envelope *envelope, struct cursor data, bool synchronous) {
    struct lane *lane = envelope->context->lane;
    lane_lock(lane);
    if (likely(!synchronous && send_at_once(link_for(envelope), envelope, &data))) {
        lane_unlock(lane);
        return MPI_SUCCESS;
    }
    struct transfer *send = transfer_new(lane, envelope->context);
    send_start_holding(send, *envelope, data, synchronous);
    lane_unlock(lane);
    return request_wait_and_free(&send->request, NULL);
}

struct request *transfer_receive(const struct pattern *pattern, struct cursor data) {
    struct lane *lane = pattern->context->lane;
    lane_lock(lane);
    struct transfer *receive = transfer_new(lane, pattern->context);
    transfer_hold_type(receive, &data);
    receive_start(receive, pattern, &data);
    lane_unlock(lane);
    return &receive->request;
}

ALWAYS_INLINE enum quick_receive try_receive(const struct pattern *pattern, const struct cursor *data,
                                             struct outcome *outcome) {
    lane_lock(pattern->context->lane);
    enum quick_receive result = receive_at_once(pattern, data, outcome);
    lane_unlock(pattern->context->lane);
    return result;
}

/* Where ranks take turns on a CPU, the message mostly comes within a few turns. Each finds the caches cold,
 * so it pays to look only at the rings. */
NOINLINE static struct outcome receive_slowly(struct pattern pattern, struct cursor data,
                                              enum quick_receive tried) {
    struct outcome outcome;
    int turns = peers_outnumber_cpus() && settings.spin_microseconds > 0 ? QUICK_TURNS : 0;
    for (; turns > 0 && tried == QUICK_NOTHING_YET; turns--) {
        wait_yield();
        tried = try_receive(&pattern, &data, &outcome);
    }
    if (tried != QUICK_RECEIVED)
        request_wait_and_free(transfer_receive(&pattern, data), &outcome);
    return outcome;
}

int transfer_receive_and_wait(const struct pattern *pattern, struct cursor data, struct outcome *outcome) {
    struct outcome result;
    enum quick_receive tried = try_receive(pattern, &data, &result);
    if (tried != QUICK_RECEIVED)
        result = receive_slowly(*pattern, data, tried);
    if (outcome)
        *outcome = result;
    return result.error;
}

void transfer_start(struct request *request, const struct plan *plan) {
    struct transfer *transfer = transfer_of(request);
    struct lane *lane = request->lane;
    lane_lock(lane);
    transfer->parts = 1;
    transfer->is_send = false;
    /* Made first, so that a receive that finishes at once leaves a part. */
    struct transfer *send = plan->sends && plan->receives ? transfer_new_child(transfer) : transfer;
    if (plan->receives)
        receive_start(transfer, &plan->pattern, &plan->incoming);
    if (plan->sends)
        send_start(send, &plan->envelope, &plan->outgoing, plan->synchronous);
    if (!plan->sends && !plan->receives)
        transfer_finish(transfer);
    lane_unlock(lane);
}

void transfer_cancel(struct request *request) {
    struct transfer *transfer = transfer_of(request);
    struct lane *lane = request->lane;
    lane_lock(lane);
    if (transfer->stage == STAGE_POSTED) {
        receive_unpost(transfer);
        request->outcome.cancelled = true;
        transfer_finish(transfer);
    } else if (transfer->is_send) {
        cancel_send(transfer);
    }
    lane_unlock(lane);
}

void latch_open(struct latch *latch, struct task *task) {
    *latch = (struct latch){.pending = 1, .task = task};
}

static struct transfer *latch_add(struct latch *latch, struct lane *lane) {
    struct transfer *transfer = transfer_new(lane, NULL);
    transfer->request.latch = latch;
    transfer->request.abandoned = true;
    latch->pending++;
    return transfer;
}

void latch_send_for(struct latch *latch, const struct envelope *envelope, struct cursor data,
                    struct request *stand_in) {
    struct lane *lane = envelope->context->lane;
    lane_lock(lane);
    struct link *link = link_for(envelope);
    if (stand_in)
        send_describe(transfer_of(stand_in), link, envelope);
    if (!send_at_once(link, envelope, &data))
        send_start(latch_add(latch, lane), envelope, &data, false);
    lane_unlock(lane);
}

void latch_send(struct latch *latch, const struct envelope *envelope, struct cursor data) {
    latch_send_for(latch, envelope, data, NULL);
}

void latch_receive(struct latch *latch, const struct pattern *pattern, struct cursor data) {
    struct lane *lane = pattern->context->lane;
    lane_lock(lane);
    struct transfer *receive = latch_add(latch, lane);
    receive->link = NULL;
    receive->posted.entry.key.peer = pattern->peer;
    receive_start(receive, pattern, &data);
    lane_unlock(lane);
}

bool latch_access(struct latch *latch, const struct envelope *envelope, const struct remote_access *access) {
    struct lane *lane = envelope->context->lane;
    lane_lock(lane);
    struct link *link = link_for(envelope);
    bool is_offered = link->channel && channel_has_remote_access(link->channel);
    if (is_offered)
        remote_start_access(latch_add(latch, lane), link, access);
    lane_unlock(lane);
    return is_offered;
}

bool latch_seal(struct latch *latch, struct lane *lane) {
    lane_lock(lane);
    bool is_finished = --latch->pending == 0;
    lane_unlock(lane);
    return is_finished;
}
