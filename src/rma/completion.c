/* Waiting for an epoch to open, and for its accesses to complete. */
#include "rma/epoch.h"

/* How long a backlog at its limit waits before it grows: some 10 MB a second. */
enum { PATIENCE_NS_PER_WEIGHT = 128, PATIENCE_NS_PER_ACCESS = 12000 };

/* How long MPI_Win_lock_all waits for other ranks' locks; and after how long a wait for a lock counts as
 * deadlocked where the launcher cannot tell. */
#define LOCK_ALL_PATIENCE_NS INT64_C(20000000)
#define DEADLOCK_PATIENCE_NS INT64_C(5000000000)

struct awaited {
    struct win *win;
    struct target *target;
    uint64_t order;
};

static bool has_short_backlog(void *argument) {
    struct awaited *awaited = argument;
    mutex_lock(&awaited->win->lock);
    bool is_short = awaited->target->backlog.count <= backlog_count_limit(&awaited->target->backlog) / 2;
    mutex_unlock(&awaited->win->lock);
    return is_short;
}

void epoch_await_short_backlog(struct win *win, struct target *target, int64_t count) {
    /* A failure is for the call that completes the accesses to report. */
    wait_for_bound(win->lane, has_short_backlog, &(struct awaited){.win = win, .target = target},
                   &win->comm->context->senders, count * PATIENCE_NS_PER_ACCESS);
    mutex_lock(&win->lock);
    target->backlog.count_doublings += target->backlog.count >= backlog_count_limit(&target->backlog);
    mutex_unlock(&win->lock);
}

/* With the window's lock held. */
static bool is_underway(struct win *win, struct target *target) {
    if (!load_relaxed(&target->is_open))
        epoch_try_obstacles(win);
    return (load_relaxed(&target->is_open) && !target->backlog.count) || target->epoch == EPOCH_NONE;
}

static bool has_opened(void *argument) {
    struct awaited *awaited = argument;
    mutex_lock(&awaited->win->lock);
    bool is_over = is_underway(awaited->win, awaited->target);
    window_leave(awaited->win);
    return is_over;
}

/* For a condition that depends on the lock of `turn`. Only once the wait is deadlocked does it let
 * MPI_Win_lock_all release the rank's own lock, by way of `need`. */
static int await_lock(struct awaited *awaited, bool (*ready)(void *), struct lock_turn *turn,
                      void (*need)(struct lock_turn *)) {
    struct win *win = awaited->win;
    if (window_poll_briefly(win, ready, awaited))
        return MPI_SUCCESS;
    TRY(wait_for_bound(win->lane, ready, awaited, &win->comm->context->senders, DEADLOCK_PATIENCE_NS));
    if (ready(awaited))
        return MPI_SUCCESS;
    mutex_lock(&win->lock);
    need(turn);
    mutex_unlock(&win->lock);
    return window_wait_until(win, ready, awaited);
}

NOINLINE static int await_open_slowly(struct win *win, struct target *target) {
    struct awaited awaited = {.win = win, .target = target};
    if (load_acquire(&target->is_open) && has_opened(&awaited))
        return MPI_SUCCESS;
    return target->epoch >= EPOCH_LOCK ? await_lock(&awaited, has_opened, epoch_turn(win, target), turn_need)
                                       : window_wait_until(win, has_opened, &awaited);
}

/* Only a helper leaves a backlog at an open target. */
ALWAYS_INLINE int await_open(struct win *win, struct target *target) {
    return likely(load_acquire(&target->is_open) && target->way != WAY_ORDERS)
               ? MPI_SUCCESS
               : await_open_slowly(win, target);
}

int epoch_await_open(struct win *win, struct target *target) {
    return await_open(win, target);
}

static bool has_own_lock(void *argument) {
    struct win *win = ((struct awaited *)argument)->win;
    mutex_lock(&win->lock);
    epoch_try_obstacles(win);
    bool has_it = window_own(win)->claim.is_held;
    window_leave(win);
    return has_it;
}

int epoch_await_own_lock(struct win *win) {
    struct awaited awaited = {.win = win, .target = window_own(win)};
    if (load_acquire(&awaited.target->is_open))
        return MPI_SUCCESS;
    int error =
        wait_for_bound(win->lane, has_opened, &awaited, &win->comm->context->senders, LOCK_ALL_PATIENCE_NS);
    mutex_lock(&win->lock);
    win->lock_all.is_in_call = false;
    mutex_unlock(&win->lock);
    return error ? error : await_lock(&awaited, has_own_lock, &win->lock_all.turn, turn_need_earlier);
}

static bool may_end(void *argument) {
    struct awaited *awaited = argument;
    struct target *target = awaited->target;
    mutex_lock(&awaited->win->lock);
    bool may = !target->fabric_accesses && helper_has_room(awaited->win, target);
    mutex_unlock(&awaited->win->lock);
    return may;
}

int epoch_prepare_to_end(struct win *win, struct target *target) {
    TRY(await_open(win, target));
    if (target->way == WAY_ORDERS)
        wait_until(win->lane, may_end, &(struct awaited){.win = win, .target = target}, NULL);
    return MPI_SUCCESS;
}

int epoch_ask_to_confirm(struct win *win, struct target *target) {
    TRY(await_open(win, target));
    mutex_lock(&win->lock);
    if (target->is_unconfirmed)
        order_send(win, target, ORDER_FLUSH, true);
    mutex_unlock(&win->lock);
    return MPI_SUCCESS;
}

static bool has_settled(void *argument) {
    struct awaited *awaited = argument;
    mutex_lock(&awaited->win->lock);
    bool is_settled = orders_are_settled(awaited->target, awaited->order);
    mutex_unlock(&awaited->win->lock);
    return is_settled;
}

int epoch_settle(struct win *win, struct target *target) {
    TRY(await_open(win, target));
    mutex_lock(&win->lock);
    struct awaited awaited = {win, target, target->orders_sent};
    if (!orders_are_settled(target, awaited.order)) {
        mutex_unlock(&win->lock);
        /* Each of its transfers ends by itself if the target fails. */
        wait_until(win->lane, has_settled, &awaited, NULL);
        mutex_lock(&win->lock);
    }
    int error = target->error;
    target->error = MPI_SUCCESS;
    mutex_unlock(&win->lock);
    return error;
}

/* A round of tries ends soon, so it is waited for: the accesses then leave before the program goes on. */
static bool has_opened_or_copied(void *argument) {
    struct awaited *awaited = argument;
    struct win *win = awaited->win;
    struct target *target = awaited->target;
    mutex_lock(&win->lock);
    bool is_over = is_underway(win, target) || load_relaxed(&target->is_open);
    is_over |= !target->backlog.borrowers && win->lock_all.step != LOCK_ALL_TRYING;
    window_leave(win);
    return is_over;
}

static bool is_below_limit(void *argument) {
    struct awaited *awaited = argument;
    struct backlog *backlog = &awaited->target->backlog;
    mutex_lock(&awaited->win->lock);
    bool is_below = backlog->weight < backlog_weight_limit(awaited->win, backlog);
    mutex_unlock(&awaited->win->lock);
    return is_below;
}

static int await_room(struct win *win, struct target *target) {
    struct awaited awaited = {.win = win, .target = target};
    mutex_lock(&win->lock);
    int64_t limit = backlog_weight_limit(win, &target->backlog);
    mutex_unlock(&win->lock);
    if (is_below_limit(&awaited))
        return MPI_SUCCESS;
    TRY(wait_for_bound(win->lane, is_below_limit, &awaited, &win->comm->context->senders,
                       limit * PATIENCE_NS_PER_WEIGHT));
    mutex_lock(&win->lock);
    while (target->backlog.weight >= backlog_weight_limit(win, &target->backlog))
        target->backlog.weight_doublings++;
    mutex_unlock(&win->lock);
    return MPI_SUCCESS;
}

int epoch_settle_locally(struct win *win, struct target *target) {
    if (target->epoch != EPOCH_LOCK_ALL || load_acquire(&target->is_open))
        return epoch_settle(win, target);
    TRY(await_lock(&(struct awaited){.win = win, .target = target}, has_opened_or_copied, &win->lock_all.turn,
                   turn_need));
    return load_acquire(&target->is_open) ? epoch_settle(win, target) : await_room(win, target);
}

int epoch_flush_all(struct win *win, bool there) {
    int error = MPI_SUCCESS;
    for (int rank = 0; there && win->sends_orders && rank < win->size; rank++)
        if (win->targets[rank].way == WAY_ORDERS)
            error = first_error(error, epoch_ask_to_confirm(win, &win->targets[rank]));
    for (int rank = 0; rank < win->size; rank++)
        if (!load_acquire(&win->targets[rank].is_flushed))
            error =
                first_error(error, (there ? epoch_settle : epoch_settle_locally)(win, &win->targets[rank]));
    return error;
}
