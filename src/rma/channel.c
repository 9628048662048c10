/* The helper's side of one origin's orders for one window. It never waits: each step starts some transfers,
 * and the next runs once they are done, so an origin that is slow holds up no other. */
#include "base/log.h"
#include "base/memory.h"
#include "base/sync/fence.h"
#include "datatype/wire.h"
#include "device/device.h"
#include "engine/progress/wait.h"
#include "object/error.h"
#include "rma/helper.h"
#include "rma/regions.h"
#include "transport/network.h"

#include <stdlib.h>

struct queued_order {
    struct list in_channel;
    int64_t length;
    struct order order; /* what is inline follows */
};

struct channel;

/* A step names the next one, unless it has to wait for a lock or a post. */
typedef void am_step(struct channel *, const struct order *);
static am_step begin, prepare, receive_piece, apply_piece, answer, end;

struct channel {
    struct task task;
    struct completion completion;
    struct win *win;
    struct context *context;
    int origin;
    struct list orders;
    struct lock_claim claim;
    bool is_cut_off; /* from its lock or post, for good, so no access may follow */
    uint32_t starts;
    enum verdict unreported;

    /* Of the first order. */
    am_step *step;
    int32_t verdict;
    char *description, *given, *fetched; /* from malloc, where they are needed */
    struct datatype *type, *twin, *element;
    struct cursor place; /* the current piece, as an offset in the window */
};

static struct queued_order *first_order(const struct channel *channel) {
    return container_of(channel->orders.next, struct queued_order, in_channel);
}

static void receive_attachment(struct channel *channel, const struct order *order, struct cursor data) {
    int peer = channel->win->targets[channel->origin].peer;
    completion_receive(&channel->completion,
                       &(struct match_key){channel->context, peer, order_attachment_tag(order)}, data);
}

static void send_answer(struct channel *channel, struct cursor data) {
    struct envelope envelope = comm_envelope(channel->win->comm, channel->origin, ANSWER_TAG);
    envelope.context = channel->context;
    completion_send(&channel->completion, &envelope, data);
}

static void refuse(struct channel *channel, enum verdict verdict) {
    if (channel->verdict == VERDICT_DONE)
        channel->verdict = (int32_t)verdict;
}

/* A verdict has no room for the driver's text. */
static void refuse_after(struct channel *channel, int error, enum verdict verdict) {
    char text[MPI_MAX_ERROR_STRING];
    if (likely(!error))
        return;
    refuse(channel, verdict);
    if (channel->twin && error_text(error, text))
        log_warning("a one-sided operation of rank %d has failed: %s", channel->origin, text);
}

static bool accumulate_makes_sense(const struct order *order, const struct datatype *element) {
    if (!element || !element->size || order->op >= OP_USER || order->bytes % element->size)
        return false;
    if (!order->fetches && (order->compares || order->op == OP_NO_OP))
        return false;
    if (order->compares &&
        (order->op != OP_REPLACE || order->description_bytes || order->bytes != element->size))
        return false;
    return op_check_accumulate(op_predefined(order->op), element) == MPI_SUCCESS;
}

/* Whether the messages that belong to the order can even be told. */
static bool order_makes_sense(struct channel *channel, const struct order *order) {
    if (order->kind >= ORDER_KIND_LIMIT || order->bytes < 0 || order->description_bytes < 0 ||
        order_length(order) != first_order(channel)->length)
        return false;
    switch (order->kind) {
    case ORDER_PUT:
    case ORDER_GET:
        return order->bytes && !order->compares && order->fetches == (order->kind == ORDER_GET);
    case ORDER_ACCUMULATE:
        channel->element =
            order->element == (int)order->element ? datatype_from_identity((int)order->element) : NULL;
        return order->bytes && accumulate_makes_sense(order, channel->element);
    case ORDER_LOCK:
        return !channel->claim.is_held && order->lock_kind != LOCK_NONE && order->lock_kind < LOCK_KIND_LIMIT;
    case ORDER_UNLOCK:
        return channel->claim.is_held;
    case ORDER_RESERVE:
        return channel->claim.kind == LOCK_SHARED_WITH_ALL;
    default:
        return true;
    }
}

/* Exposing may pin the memory, so it is done only for a window that needs it. */
static void send_key(struct channel *channel) {
    struct win *win = channel->win;
    const struct target *own = window_own(win);
    if (!win->key) {
        win->key = memory_zeroed(1, sizeof *win->key);
        if (!own->checks_addresses && own->size)
            win->exposure = network_expose(channel->context->id.lane, own->base, own->size, win->key);
    }
    send_answer(channel, cursor_of_bytes(win->key, sizeof *win->key));
}

/* Returns false if it has to wait. */
static bool synchronize(struct channel *channel, const struct order *order) {
    struct win *win = channel->win;
    struct control *control = window_own(win)->control;
    fence_memory();
    switch (order->kind) {
    case ORDER_LOCK:
        channel->claim.kind = order->lock_kind;
        channel->claim.is_nested = order->is_nested;
        if (!lock_try(&control->lock, &channel->claim, win) && order->lock_kind == LOCK_SHARED_WITH_ALL)
            refuse(channel, VERDICT_LOCK_TAKEN);
        return channel->claim.is_held || order->lock_kind == LOCK_SHARED_WITH_ALL;
    case ORDER_RESERVE:
        return lock_reserve(&control->lock, &channel->claim, win);
    case ORDER_START:
        if (load_acquire(&control->signals[channel->origin].posts) == channel->starts)
            return false;
        channel->starts++;
        break;
    case ORDER_UNLOCK:
        lock_release(&control->lock, &channel->claim, win);
        break;
    case ORDER_COMPLETE:
        atomic_fetch_add(&win->targets[channel->origin].helped_completions, 1);
        wake_own_waiters();
        break;
    case ORDER_KEY:
        send_key(channel);
    }
    return true;
}

static void begin(struct channel *channel, const struct order *order) {
    if (!order_makes_sense(channel, order)) {
        refuse(channel, VERDICT_MALFORMED);
    } else if (order->kind <= ORDER_ACCUMULATE) {
        channel->step = prepare;
        if (order->description_bytes > order_inline_description(order)) {
            channel->description = malloc((size_t)order->description_bytes);
            int64_t room = channel->description ? order->description_bytes : 0;
            receive_attachment(channel, order, cursor_of_bytes(channel->description, room));
        }
        return;
    } else if (!synchronize(channel, order)) {
        if (!load_acquire(&channel->win->is_closing))
            return;
        refuse(channel, VERDICT_CUT_OFF);
        channel->is_cut_off = true;
    }
    channel->step = answer;
}

static enum verdict locate(struct channel *channel, const struct order *order) {
    struct win *win = channel->win;
    struct cursor place = cursor_of_bytes(address_add(NULL, order->offset), order->bytes);
    if (order->description_bytes) {
        const void *description = channel->description ? channel->description : (const char *)(order + 1);
        if (datatype_decode(description, order->description_bytes, &channel->type) || !channel->type->size)
            return VERDICT_MALFORMED;
        place.type = channel->type;
    }
    channel->place = place;
    struct target *own = window_own(win);
    int error = access_check_bounds(win, own, &place);
    if (!error && own->checks_addresses)
        error = regions_check(win, own, place);
    channel->twin = access_twin_for(own, &channel->place);
    return error ? VERDICT_OUT_OF_RANGE : VERDICT_DONE;
}

static void prepare(struct channel *channel, const struct order *order) {
    if (channel->verdict == VERDICT_DONE)
        refuse(channel, channel->is_cut_off ? VERDICT_CUT_OFF : locate(channel, order));
    channel->place.position = channel->place.bytes = 0;
    channel->step = receive_piece;
    if (order->kind != ORDER_ACCUMULATE)
        return;
    size_t room = (size_t)min64(order->bytes, order_piece_bytes(order, channel->element));
    if (order_gives_data(order) && !order_inline_data(order))
        channel->given = memory_alloc(room);
    if (order->fetches)
        channel->fetched = memory_alloc(room);
}

/* An order that was refused still takes its messages and gives its answers, with no bytes in them. */
static struct cursor piece_in(const struct channel *channel, char *buffer) {
    struct cursor place = channel->place;
    if (channel->verdict != VERDICT_DONE)
        return cursor_of_bytes(NULL, 0);
    if (buffer)
        return cursor_of_bytes(buffer, cursor_left(&place));
    place.base = address_add(window_own(channel->win)->base, (intptr_t)place.base);
    return place;
}

static void receive_piece(struct channel *channel, const struct order *order) {
    struct cursor *place = &channel->place;
    place->position = place->bytes;
    place->bytes += min64(order->bytes - place->position, order_piece_bytes(order, channel->element));
    if (order_gives_data(order) && !order_inline_data(order))
        receive_attachment(channel, order, piece_in(channel, channel->given));
    channel->step = apply_piece;
}

static void apply_piece(struct channel *channel, const struct order *order) {
    const char *data = (const char *)(order + 1) + order_inline_description(order);
    int64_t bytes = cursor_left(&channel->place);
    struct cursor place = piece_in(channel, NULL);
    int outer_failure = device_swap_failure(MPI_SUCCESS);
    if (channel->verdict == VERDICT_DONE && order->kind == ORDER_ACCUMULATE) {
        struct access access = {
            .given =
                cursor_of_bytes(channel->given ? channel->given : data, order_gives_data(order) ? bytes : 0),
            .fetched = cursor_of_bytes(channel->fetched, order->fetches ? bytes : 0),
            .update = {op_predefined(order->op), channel->element, order->compares ? data + bytes : NULL}};
        access_accumulate(channel->win, window_own(channel->win), &access, place,
                          channel->claim.is_held && channel->claim.kind == LOCK_EXCLUSIVE);
    } else if (channel->verdict == VERDICT_DONE && order_inline_data(order)) {
        cursor_unpack(&place, data, bytes);
    }
    refuse_after(channel, device_swap_failure(outer_failure), VERDICT_DEVICE_FAILED);
    if (order->fetches)
        send_answer(channel, piece_in(channel, channel->fetched));
    channel->step = channel->place.bytes < order->bytes ? receive_piece : answer;
}

static void answer(struct channel *channel, const struct order *order) {
    if (!order->wants_verdict) {
        channel->unreported = channel->unreported ? channel->unreported : (enum verdict)channel->verdict;
    } else {
        if (order->kind > ORDER_ACCUMULATE && order->kind != ORDER_CREDIT) {
            refuse(channel, channel->unreported);
            channel->unreported = VERDICT_DONE;
        }
        send_answer(channel, cursor_of_bytes(&channel->verdict, sizeof channel->verdict));
    }
    channel->step = end;
}

static void end(struct channel *channel, const struct order *order) {
    struct queued_order *queued = container_of((struct order *)order, struct queued_order, order);
    if (channel->type)
        object_release(&channel->type->object);
    if (channel->twin)
        object_release(&channel->twin->object);
    free(channel->description);
    free(channel->given);
    free(channel->fetched);
    channel->type = channel->twin = NULL;
    channel->description = channel->given = channel->fetched = NULL;
    channel->verdict = VERDICT_DONE;
    channel->step = begin;
    list_remove(&queued->in_channel);
    free(queued);
}

static enum task_result channel_run(struct task *task) {
    struct channel *channel = container_of(task, struct channel, task);
    while (!list_is_empty(&channel->orders)) {
        refuse_after(channel, channel->completion.error, VERDICT_CUT_OFF);
        completion_open(&channel->completion, task);
        am_step *step = channel->step;
        step(channel, &first_order(channel)->order);
        if (channel->step == step)
            return TASK_WATCH;
        if (!completion_seal(&channel->completion, channel->context->lane))
            return TASK_DONE;
    }
    /* From here on the window may be gone. */
    if (atomic_fetch_sub(&channel->win->busy_channels, 1) == 1)
        wake_own_waiters();
    return TASK_DONE;
}

void channel_accept(struct win *win, struct context *context, int origin, const struct order *order,
                    int64_t length) {
    struct channel *channel = win->channels[origin];
    if (!channel) {
        channel = win->channels[origin] = memory_alloc(sizeof *channel);
        *channel = (struct channel){
            .task.run = channel_run, .win = win, .context = context, .origin = origin, .step = begin};
        list_init(&channel->orders);
    }
    bool was_busy = !list_is_empty(&channel->orders);
    struct queued_order *queued = memory_alloc(offsetof(struct queued_order, order) + (size_t)length);
    queued->length = length;
    memcpy(&queued->order, order, (size_t)length);
    list_append(&channel->orders, &queued->in_channel);
    if (was_busy)
        atomic_fetch_sub(&win->busy_channels, 1);
    else if (channel_run(&channel->task) == TASK_WATCH)
        task_post(context->lane, &channel->task);
}
