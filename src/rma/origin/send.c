/* Sending active messages to a helper, and collecting its replies. */
#include "rma/origin/send.h"

#include "base/memory.h"
#include "base/settings.h"
#include "datatype/wire.h"
#include "device/device.h"
#include "engine/peer/peer.h"
#include "object/error.h"
#include "rma/origin/backlog.h"
#include "transport/network.h"

#include <stdlib.h>

enum { MOST_FABRIC_ACCESSES = 1024 };

struct key_request {
    struct am_header am;
    struct remote_key reply;
};

struct pending_op {
    struct list in_pending;
    struct task task;
    struct completion completion;
    struct win *win;
    struct target *target;
    uint64_t number;
    int64_t weight_sent; /* with this one */
    struct rma_access access;
    void *description;
    int error; /* of the driver, in packing */
    int32_t ack;
    bool is_for_fabric;
    struct key_request *key_request; /* while the access waits for the reply */
    struct am_header am;             /* what is inline follows */
};

static int pending_op_error(const struct pending_op *op) {
    int rank = window_rank_of(op->win, op->target);
    if (op->error || op->completion.error || op->ack == ACK_DONE || op->ack == ACK_LOCK_TAKEN)
        return first_error(op->error, op->completion.error);
    if (op->ack == ACK_OUT_OF_RANGE)
        return error_new(MPI_ERR_RMA_RANGE, "an access was not all in memory of the window of rank %d", rank);
    return error_new(MPI_ERR_OTHER, "rank %d refused a one-sided operation that %s", rank,
                     op->ack == ACK_MALFORMED       ? "made no sense to it"
                     : op->ack == ACK_DEVICE_FAILED ? "its GPU failed to carry out"
                                                    : "did not arrive whole");
}

/* With the window's lock held. */
static void pending_op_report(struct pending_op *op) {
    struct target *target = op->target;
    const struct am_header *am = &op->am;
    if (am->kind != AM_CREDIT)
        access_report(target, &op->access, pending_op_error(op));
    if (op->ack == ACK_LOCK_TAKEN)
        op->win->lock_all.is_refused = true;
    if ((am->fetches || am->wants_ack) && !op->is_for_fabric)
        target->weight_served = max64(target->weight_served, op->weight_sent);
    target->fabric_accesses -= op->is_for_fabric;
    free(op->description);
}

static enum task_result pending_op_finish(struct task *task);

static struct pending_op *pending_op_new(struct win *win, struct target *target, struct am_header am,
                                         int64_t weight) {
    struct pending_op *op = memory_alloc(offsetof(struct pending_op, am) + (size_t)am_length(&am));
    am.window = window_number(win);
    *op = (struct pending_op){
        .task.run = pending_op_finish, .win = win, .target = target, .number = ++target->ams_sent};
    op->weight_sent = target->weight_sent += weight;
    op->am = am;
    completion_open(&op->completion, &op->task);
    return op;
}

static struct envelope envelope_to_helper(const struct pending_op *op, int tag) {
    const struct win *win = op->win;
    return (struct envelope){win->comm->context, op->target->peer, op->target->helper, win->rank, tag};
}

static void pending_op_send(struct pending_op *op, int tag, struct cursor data) {
    struct envelope envelope = envelope_to_helper(op, tag);
    completion_send(&op->completion, &envelope, data);
}

static void pending_op_expect(struct pending_op *op, struct cursor data) {
    completion_receive(&op->completion,
                       &(struct match_key){op->win->comm->context, op->target->peer, REPLY_TAG}, data);
}

static void fill_inline(struct pending_op *op) {
    const struct am_header *am = &op->am;
    struct cursor given = op->access.given;
    char *description = (char *)(&op->am + 1), *data = description + am_inline_description(am);
    if (am_inline_description(am))
        memcpy(description, op->description, (size_t)am->description_bytes);
    if (am_inline_data(am))
        cursor_pack(&given, data, am->bytes);
    if (am->compares)
        memcpy(data + am->bytes, op->access.update.compare, (size_t)am->bytes);
}

static void start_pieces(struct pending_op *op) {
    const struct am_header *am = &op->am;
    struct cursor given = op->access.given, fetched = op->access.fetched;
    int64_t piece = am_piece_bytes(am, op->access.update.element);
    for (int64_t done = 0; done < am->bytes; done += piece) {
        given.position = fetched.position = done;
        given.bytes = fetched.bytes = done + min64(piece, am->bytes - done);
        if (am->fetches)
            pending_op_expect(op, fetched);
        if (am_gives_data(am) && !am_inline_data(am))
            pending_op_send(op, am_attachment_tag(am), given);
    }
}

static void send_am(struct pending_op *op) {
    const struct am_header *am = &op->am;
    int outer_failure = device_swap_failure(MPI_SUCCESS);
    fill_inline(op);
    op->error = device_swap_failure(outer_failure);
    pending_op_send(op, AM_TAG, cursor_of_bytes(am, am_length(am)));
    if (op->description && !am_inline_description(am))
        pending_op_send(op, am_attachment_tag(am), cursor_of_bytes(op->description, am->description_bytes));
    start_pieces(op);
    if (am->wants_ack)
        pending_op_expect(op, cursor_of_bytes(&op->ack, sizeof op->ack));
}

static struct cursor origin_side(const struct rma_access *access) {
    return access->kind == ACCESS_PUT ? access->given : access->fetched;
}

static bool suits_fabric(const struct target *target, const struct rma_access *access) {
    return access->place.bytes > settings.network_eager_limit && access->kind != ACCESS_ACCUMULATE &&
           !access->place.type && !origin_side(access).type && !target->checks_addresses &&
           !peer_is_local(target->peer) && !target->may_be_on_device && network_has_remote_access() &&
           (!target->key || target->key->is_valid);
}

/* A flush may have gone ahead by now, so a put that needs an active message after all has it confirmed. */
static void access_by_fabric(struct pending_op *op) {
    struct envelope envelope = envelope_to_helper(op, AM_TAG);
    struct remote_access access = {op->target->key, op->am.offset, op->am.bytes,
                                   origin_side(&op->access).base, op->am.kind == AM_PUT};
    if (access.key->is_valid && completion_access(&op->completion, &envelope, &access))
        return;
    op->target->key->is_valid = false;
    op->am.wants_ack = access.writes;
    send_am(op);
}

static void request_key(struct pending_op *op) {
    struct key_request *key_request = op->key_request = memory_zeroed(1, sizeof *key_request);
    key_request->am = (struct am_header){.window = op->am.window, .kind = AM_KEY};
    pending_op_send(op, AM_TAG, cursor_of_bytes(&key_request->am, sizeof key_request->am));
    pending_op_expect(op, cursor_of_bytes(&key_request->reply, sizeof key_request->reply));
}

/* Call when its transfers have finished. Returns false if it has started more. */
static bool pending_op_is_over(struct pending_op *op) {
    struct target *target = op->target;
    struct key_request *key_request = op->key_request;
    op->key_request = NULL;
    bool goes_on = key_request && !op->completion.error;
    if (goes_on && !target->key)
        target->key = memory_copy(&key_request->reply, sizeof key_request->reply);
    free(key_request);
    if (!goes_on)
        return true;
    target->key_am = op->number;
    completion_open(&op->completion, &op->task);
    access_by_fabric(op);
    return completion_seal(&op->completion, op->win->lane);
}

static enum task_result pending_op_finish(struct task *task) {
    struct pending_op *op = container_of(task, struct pending_op, task);
    struct win *win = op->win;
    mutex_lock(&win->lock);
    if (!pending_op_is_over(op)) {
        mutex_unlock(&win->lock);
        return TASK_DONE;
    }
    pending_op_report(op);
    list_remove(&op->in_pending);
    if (load_relaxed(&op->target->is_open))
        backlog_start(win, op->target, false);
    window_unlock_state(win);
    access_release_types(&op->access);
    free(op);
    object_release(&win->object);
    return TASK_DONE;
}

static void pending_op_seal(struct pending_op *op) {
    if (completion_seal(&op->completion, op->win->lane) && pending_op_is_over(op)) {
        pending_op_report(op);
        free(op);
        return;
    }
    /* Its task needs the window's lock, so it cannot run before this is done. */
    object_retain(&op->win->object);
    access_retain_types(&op->access);
    if (op->am.kind == AM_CREDIT)
        list_init(&op->in_pending); /* no local flush is to wait for it */
    else
        list_append(&op->target->pending_ops, &op->in_pending);
}

bool helper_has_room(const struct win *win, const struct target *target) {
    return target->weight_sent - target->weight_served < window_queue_limit(win) &&
           target->fabric_accesses < MOST_FABRIC_ACCESSES;
}

static void ask_for_credit_in_time(struct win *win, struct target *target) {
    if (target->weight_sent - max64(target->weight_asked, target->weight_served) <
        window_queue_limit(win) / 4)
        return;
    target->weight_asked = target->weight_sent;
    struct pending_op *op =
        pending_op_new(win, target, (struct am_header){.kind = AM_CREDIT, .wants_ack = true}, 0);
    target->is_unacknowledged = true; /* so that the window is not freed before the reply has come */
    send_am(op);
    pending_op_seal(op);
}

void am_send_access(struct win *win, struct target *target, const struct rma_access *access) {
    const struct update *update = &access->update;
    int64_t description_bytes = 0;
    void *description = access->place.type ? datatype_encode(access->place.type, &description_bytes) : NULL;
    bool fetches = access->fetched.bytes > 0;
    /* The origin knows the bounds of every other window, so only one of addresses, or a GPU, can refuse an
     * access. */
    struct am_header am = {.kind = (uint8_t)access->kind,
                           .op = update->op ? (uint8_t)update->op->code : 0,
                           .wants_ack = (target->checks_addresses || target->may_be_on_device) && fetches,
                           .fetches = fetches,
                           .compares = update->compare != NULL,
                           .element = update->element ? update->element->identity : 0,
                           .description_bytes = description_bytes,
                           .offset = (intptr_t)access->place.base,
                           .bytes = access->place.bytes};
    struct pending_op *op = pending_op_new(win, target, am, am_weight(access) + description_bytes);
    op->access = *access;
    op->description = description;
    op->is_for_fabric = suits_fabric(target, access);
    target->fabric_accesses += op->is_for_fabric;
    /* What has been fetched has been done. */
    target->is_unacknowledged |= !fetches && !op->is_for_fabric;
    if (!op->is_for_fabric)
        send_am(op);
    else if (target->key_am > target->barrier_am)
        access_by_fabric(op);
    else
        request_key(op);
    pending_op_seal(op);
    ask_for_credit_in_time(win, target);
}

uint64_t am_send_sync(struct win *win, struct target *target, enum am_kind kind, bool wants_ack) {
    struct am_header am = {.kind = (uint8_t)kind,
                           .lock_kind = target->lock_request.kind,
                           .wants_ack = wants_ack,
                           .is_nested = target->lock_request.is_nested};
    struct pending_op *op = pending_op_new(win, target, am, LEAST_AM_WEIGHT);
    target->is_unacknowledged = !wants_ack;
    if (kind != AM_FLUSH && kind != AM_UNLOCK)
        target->barrier_am = op->number;
    send_am(op);
    pending_op_seal(op);
    uint64_t number = target->ams_sent;
    if (!wants_ack)
        ask_for_credit_in_time(win, target);
    return number;
}

bool am_are_complete(const struct target *target, uint64_t number) {
    return list_is_empty(&target->pending_ops) ||
           container_of(target->pending_ops.next, struct pending_op, in_pending)->number > number;
}
