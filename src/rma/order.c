/* Sending orders to a helper, and collecting its answers. */
#include "rma/order.h"

#include "base/memory.h"
#include "base/settings.h"
#include "datatype/wire.h"
#include "device/device.h"
#include "engine/peer/peer.h"
#include "object/error.h"
#include "rma/backlog.h"
#include "transport/network.h"

#include <stdlib.h>

enum { MOST_FABRIC_ACCESSES = 1024 };

struct key_question {
    struct order order;
    struct remote_key answer;
};

struct errand {
    struct list in_errands;
    struct task task;
    struct completion completion;
    struct win *win;
    struct target *target;
    uint64_t number;
    int64_t weight_sent; /* with this one */
    struct access access;
    void *description;
    int error; /* of the driver, in packing */
    int32_t verdict;
    bool is_for_fabric;
    struct key_question *question; /* while the access waits for the answer */
    struct order order;            /* what is inline follows */
};

static int errand_error(const struct errand *errand) {
    int rank = window_rank_of(errand->win, errand->target);
    if (errand->error || errand->completion.error || errand->verdict == VERDICT_DONE ||
        errand->verdict == VERDICT_LOCK_TAKEN)
        return first_error(errand->error, errand->completion.error);
    if (errand->verdict == VERDICT_OUT_OF_RANGE)
        return error_new(MPI_ERR_RMA_RANGE, "an access was not all in memory of the window of rank %d", rank);
    return error_new(MPI_ERR_OTHER, "rank %d refused a one-sided operation that %s", rank,
                     errand->verdict == VERDICT_MALFORMED       ? "made no sense to it"
                     : errand->verdict == VERDICT_DEVICE_FAILED ? "its GPU failed to carry out"
                                                                : "did not arrive whole");
}

/* With the window's lock held. */
static void errand_report(struct errand *errand) {
    struct target *target = errand->target;
    const struct order *order = &errand->order;
    if (order->kind != ORDER_CREDIT)
        access_conclude(target, &errand->access, errand_error(errand));
    if (errand->verdict == VERDICT_LOCK_TAKEN)
        errand->win->lock_all.is_refused = true;
    if ((order->fetches || order->wants_verdict) && !errand->is_for_fabric)
        target->weight_served = max64(target->weight_served, errand->weight_sent);
    target->fabric_accesses -= errand->is_for_fabric;
    free(errand->description);
}

static enum task_result errand_finish(struct task *task);

static struct errand *errand_new(struct win *win, struct target *target, struct order order, int64_t weight) {
    struct errand *errand = memory_alloc(offsetof(struct errand, order) + (size_t)order_length(&order));
    order.window = window_number(win);
    *errand = (struct errand){
        .task.run = errand_finish, .win = win, .target = target, .number = ++target->orders_sent};
    errand->weight_sent = target->weight_sent += weight;
    errand->order = order;
    completion_open(&errand->completion, &errand->task);
    return errand;
}

static struct envelope envelope_to_helper(const struct errand *errand, int tag) {
    const struct win *win = errand->win;
    return (struct envelope){win->comm->context, errand->target->peer, errand->target->helper, win->rank,
                             tag};
}

static void errand_send(struct errand *errand, int tag, struct cursor data) {
    struct envelope envelope = envelope_to_helper(errand, tag);
    completion_send(&errand->completion, &envelope, data);
}

static void errand_expect(struct errand *errand, struct cursor data) {
    completion_receive(&errand->completion,
                       &(struct match_key){errand->win->comm->context, errand->target->peer, ANSWER_TAG},
                       data);
}

static void fill_inline(struct errand *errand) {
    const struct order *order = &errand->order;
    struct cursor given = errand->access.given;
    char *description = (char *)(&errand->order + 1), *data = description + order_inline_description(order);
    if (order_inline_description(order))
        memcpy(description, errand->description, (size_t)order->description_bytes);
    if (order_inline_data(order))
        cursor_pack(&given, data, order->bytes);
    if (order->compares)
        memcpy(data + order->bytes, errand->access.update.compare, (size_t)order->bytes);
}

static void start_pieces(struct errand *errand) {
    const struct order *order = &errand->order;
    struct cursor given = errand->access.given, fetched = errand->access.fetched;
    int64_t piece = order_piece_bytes(order, errand->access.update.element);
    for (int64_t done = 0; done < order->bytes; done += piece) {
        given.position = fetched.position = done;
        given.bytes = fetched.bytes = done + min64(piece, order->bytes - done);
        if (order->fetches)
            errand_expect(errand, fetched);
        if (order_gives_data(order) && !order_inline_data(order))
            errand_send(errand, order_attachment_tag(order), given);
    }
}

static void give_order(struct errand *errand) {
    const struct order *order = &errand->order;
    int outer_failure = device_swap_failure(MPI_SUCCESS);
    fill_inline(errand);
    errand->error = device_swap_failure(outer_failure);
    errand_send(errand, ORDER_TAG, cursor_of_bytes(order, order_length(order)));
    if (errand->description && !order_inline_description(order))
        errand_send(errand, order_attachment_tag(order),
                    cursor_of_bytes(errand->description, order->description_bytes));
    start_pieces(errand);
    if (order->wants_verdict)
        errand_expect(errand, cursor_of_bytes(&errand->verdict, sizeof errand->verdict));
}

static struct cursor origin_side(const struct access *access) {
    return access->kind == ACCESS_PUT ? access->given : access->fetched;
}

static bool suits_fabric(const struct target *target, const struct access *access) {
    return access->place.bytes > settings.network_eager_limit && access->kind != ACCESS_ACCUMULATE &&
           !access->place.type && !origin_side(access).type && !target->checks_addresses &&
           !peer_is_local(target->peer) && !target->has_twin && network_has_remote_access() &&
           (!target->key || target->key->is_valid);
}

/* A flush may have gone ahead by now, so a put that needs an order after all has it confirmed. */
static void access_by_fabric(struct errand *errand) {
    struct envelope envelope = envelope_to_helper(errand, ORDER_TAG);
    struct remote_access access = {errand->target->key, errand->order.offset, errand->order.bytes,
                                   origin_side(&errand->access).base, errand->order.kind == ORDER_PUT};
    if (access.key->is_valid && completion_access(&errand->completion, &envelope, &access))
        return;
    errand->target->key->is_valid = false;
    errand->order.wants_verdict = access.writes;
    give_order(errand);
}

static void ask_for_key(struct errand *errand) {
    struct key_question *question = errand->question = memory_zeroed(1, sizeof *question);
    question->order = (struct order){.window = errand->order.window, .kind = ORDER_KEY};
    errand_send(errand, ORDER_TAG, cursor_of_bytes(&question->order, sizeof question->order));
    errand_expect(errand, cursor_of_bytes(&question->answer, sizeof question->answer));
}

/* Call when its transfers have finished. Returns false if it has started more. */
static bool errand_is_over(struct errand *errand) {
    struct target *target = errand->target;
    struct key_question *question = errand->question;
    errand->question = NULL;
    bool goes_on = question && !errand->completion.error;
    if (goes_on && !target->key)
        target->key = memory_copy(&question->answer, sizeof question->answer);
    free(question);
    if (!goes_on)
        return true;
    target->key_order = errand->number;
    completion_open(&errand->completion, &errand->task);
    access_by_fabric(errand);
    return completion_seal(&errand->completion, errand->win->lane);
}

static enum task_result errand_finish(struct task *task) {
    struct errand *errand = container_of(task, struct errand, task);
    struct win *win = errand->win;
    mutex_lock(&win->lock);
    if (!errand_is_over(errand)) {
        mutex_unlock(&win->lock);
        return TASK_DONE;
    }
    errand_report(errand);
    list_remove(&errand->in_errands);
    if (load_relaxed(&errand->target->is_open))
        backlog_start(win, errand->target, false);
    window_leave(win);
    access_release_types(&errand->access);
    free(errand);
    object_release(&win->object);
    return TASK_DONE;
}

static void errand_seal(struct errand *errand) {
    if (completion_seal(&errand->completion, errand->win->lane) && errand_is_over(errand)) {
        errand_report(errand);
        free(errand);
        return;
    }
    /* Its task needs the window's lock, so it cannot run before this is done. */
    object_retain(&errand->win->object);
    access_retain_types(&errand->access);
    if (errand->order.kind == ORDER_CREDIT)
        list_init(&errand->in_errands); /* no local flush is to wait for it */
    else
        list_append(&errand->target->errands, &errand->in_errands);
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
    struct errand *errand =
        errand_new(win, target, (struct order){.kind = ORDER_CREDIT, .wants_verdict = true}, 0);
    target->is_unconfirmed = true; /* so that the window is not freed before the answer has come */
    give_order(errand);
    errand_seal(errand);
}

void order_access(struct win *win, struct target *target, const struct access *access) {
    const struct update *update = &access->update;
    int64_t description_bytes = 0;
    void *description = access->place.type ? datatype_encode(access->place.type, &description_bytes) : NULL;
    bool fetches = access->fetched.bytes > 0;
    /* The origin knows the bounds of every other window, so only one of addresses, or a GPU, can refuse an
     * access. */
    struct order order = {.kind = (uint8_t)access->kind,
                          .op = update->op ? (uint8_t)update->op->code : 0,
                          .wants_verdict = (target->checks_addresses || target->has_twin) && fetches,
                          .fetches = fetches,
                          .compares = update->compare != NULL,
                          .element = update->element ? update->element->identity : 0,
                          .description_bytes = description_bytes,
                          .offset = (intptr_t)access->place.base,
                          .bytes = access->place.bytes};
    struct errand *errand = errand_new(win, target, order, order_weight(access) + description_bytes);
    errand->access = *access;
    errand->description = description;
    errand->is_for_fabric = suits_fabric(target, access);
    target->fabric_accesses += errand->is_for_fabric;
    /* What has been fetched has been done. */
    target->is_unconfirmed |= !fetches && !errand->is_for_fabric;
    if (!errand->is_for_fabric)
        give_order(errand);
    else if (target->key_order > target->gate_order)
        access_by_fabric(errand);
    else
        ask_for_key(errand);
    errand_seal(errand);
    ask_for_credit_in_time(win, target);
}

uint64_t order_send(struct win *win, struct target *target, enum order_kind kind, bool wants_verdict) {
    struct order order = {.kind = (uint8_t)kind,
                          .lock_kind = target->claim.kind,
                          .wants_verdict = wants_verdict,
                          .is_nested = target->claim.is_nested};
    struct errand *errand = errand_new(win, target, order, LEAST_ORDER_WEIGHT);
    target->is_unconfirmed = !wants_verdict;
    if (kind != ORDER_FLUSH && kind != ORDER_UNLOCK)
        target->gate_order = errand->number;
    give_order(errand);
    errand_seal(errand);
    uint64_t number = target->orders_sent;
    if (!wants_verdict)
        ask_for_credit_in_time(win, target);
    return number;
}

bool orders_are_settled(const struct target *target, uint64_t number) {
    return list_is_empty(&target->errands) ||
           container_of(target->errands.next, struct errand, in_errands)->number > number;
}
