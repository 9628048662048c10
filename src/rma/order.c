/* Sending orders to a helper, and collecting its answers. */
#include "rma/order.h"

#include "base/memory.h"
#include "datatype/wire.h"
#include "object/error.h"

#include <stdlib.h>

struct errand {
    struct list in_errands;
    struct task task;
    struct latch latch;
    struct win *win;
    struct target *target;
    uint64_t number;
    struct access access;
    void *description;
    int32_t verdict;
    struct order order; /* what is inline follows */
};

static int errand_error(const struct errand *errand) {
    int rank = window_rank_of(errand->win, errand->target);
    if (errand->latch.error || errand->verdict == VERDICT_DONE)
        return errand->latch.error;
    if (errand->verdict == VERDICT_OUT_OF_RANGE)
        return error_new(MPI_ERR_RMA_RANGE, "an access was not all in memory that rank %d has attached",
                         rank);
    return error_new(MPI_ERR_OTHER, "rank %d refused a one-sided operation that %s", rank,
                     errand->verdict == VERDICT_MALFORMED ? "made no sense to it" : "did not arrive whole");
}

/* With the window's lock held. */
static void errand_report(struct errand *errand) {
    access_conclude(errand->target, &errand->access, errand_error(errand));
    free(errand->description);
}

static enum task_result errand_finish(struct task *task) {
    struct errand *errand = container_of(task, struct errand, task);
    struct win *win = errand->win;
    mutex_lock(&win->lock);
    errand_report(errand);
    list_remove(&errand->in_errands);
    mutex_unlock(&win->lock);
    access_release_types(&errand->access);
    free(errand);
    object_release(&win->object);
    return TASK_DONE;
}

static struct errand *errand_new(struct win *win, struct target *target, struct order order) {
    struct errand *errand = memory_alloc(offsetof(struct errand, order) + (size_t)order_length(&order));
    order.window = window_number(win);
    *errand = (struct errand){
        .task.run = errand_finish, .win = win, .target = target, .number = ++target->orders_sent};
    errand->order = order;
    latch_open(&errand->latch, &errand->task);
    return errand;
}

static void errand_send(struct errand *errand, int tag, struct cursor data) {
    struct win *win = errand->win;
    struct envelope envelope = {win->comm->context, errand->target->peer, errand->target->helper, win->rank,
                                tag};
    latch_send(&errand->latch, &envelope, data);
}

static void errand_expect(struct errand *errand, struct cursor data) {
    latch_receive(&errand->latch,
                  &(struct pattern){errand->win->comm->context, errand->target->peer, ANSWER_TAG}, data);
}

static void errand_seal(struct errand *errand) {
    if (errand->order.wants_verdict)
        errand_expect(errand, cursor_of_bytes(&errand->verdict, sizeof errand->verdict));
    if (latch_seal(&errand->latch, errand->win->lane)) {
        errand_report(errand);
        free(errand);
        return;
    }
    /* Its task needs the window's lock, so it cannot run before this is done. */
    object_retain(&errand->win->object);
    access_retain_types(&errand->access);
    list_append(&errand->target->errands, &errand->in_errands);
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

void order_access(struct win *win, struct target *target, const struct access *access) {
    const struct update *update = &access->update;
    int64_t description_bytes = 0;
    void *description = access->place.type ? datatype_encode(access->place.type, &description_bytes) : NULL;
    bool fetches = access->fetched.bytes > 0;
    /* The origin knows the bounds of every other window, so only a dynamic one can refuse an access. */
    struct order order = {.kind = (uint8_t)access->kind,
                          .op = update->op ? (uint8_t)update->op->code : 0,
                          .wants_verdict = win->flavor == FLAVOR_DYNAMIC && fetches,
                          .fetches = fetches,
                          .compares = update->compare != NULL,
                          .element = update->element ? update->element->identity : 0,
                          .description_bytes = description_bytes,
                          .offset = (intptr_t)access->place.base,
                          .bytes = access->place.bytes};
    struct errand *errand = errand_new(win, target, order);
    /* What has been fetched has been done. */
    target->is_unconfirmed |= !fetches;
    errand->access = *access;
    errand->description = description;
    fill_inline(errand);
    errand_send(errand, ORDER_TAG, cursor_of_bytes(&errand->order, order_length(&order)));
    if (description && !order_inline_description(&order))
        errand_send(errand, order_attachment_tag(&errand->order),
                    cursor_of_bytes(description, description_bytes));
    start_pieces(errand);
    errand_seal(errand);
}

uint64_t order_send(struct win *win, struct target *target, enum order_kind kind, bool wants_verdict) {
    struct order order = {
        .kind = (uint8_t)kind, .lock_kind = target->claim.kind, .wants_verdict = wants_verdict};
    struct errand *errand = errand_new(win, target, order);
    target->is_unconfirmed = !wants_verdict;
    errand_send(errand, ORDER_TAG, cursor_of_bytes(&errand->order, sizeof order));
    errand_seal(errand);
    return target->orders_sent;
}

bool orders_are_settled(const struct target *target, uint64_t number) {
    return list_is_empty(&target->errands) ||
           container_of(target->errands.next, struct errand, in_errands)->number > number;
}
