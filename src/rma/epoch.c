#include "rma/epoch.h"

#include "base/memory.h"
#include "object/error.h"

#include <stdlib.h>

enum { ORDERS_PER_PROGRESS = 64 };

_Thread_local unsigned window_orderings;

struct deferred {
    struct list in_queue;
    struct access access;
};

void window_leave(struct win *win) {
    struct list *node = win->spent.next;
    list_init(&win->spent);
    mutex_unlock(&win->lock);
    /* The last one still points to the head. */
    while (unlikely(node != &win->spent)) {
        struct deferred *deferred = container_of(node, struct deferred, in_queue);
        node = node->next;
        access_release_types(&deferred->access);
        free(deferred);
    }
}

static int perform(struct win *win, struct target *target, const struct access *access) {
    return access_perform(win, target, access, load_relaxed(&target->is_alone) && !threads_enabled());
}

/* With an error, they fail instead. */
static void run_deferred(struct win *win, struct target *target, int error) {
    list_each_safe (node, &target->deferred) {
        const struct access *access = &container_of(node, struct deferred, in_queue)->access;
        if (!error && target->way == WAY_ORDERS)
            order_access(win, target, access);
        else
            access_conclude(target, access, error ? error : perform(win, target, access));
        list_remove(node);
        list_append(&win->spent, node);
    }
}

static void open_target(struct win *win, struct target *target) {
    store_relaxed(&target->is_alone, target->claim.kind == LOCK_EXCLUSIVE);
    run_deferred(win, target, MPI_SUCCESS);
    store_release(&target->open_bytes, target->way == WAY_MAPPED ? target->size : 0);
    store_release(&target->is_flushed,
                  target->epoch >= EPOCH_LOCK && target->way != WAY_ORDERS && !target->error);
    store_release(&target->is_open, true);
}

static bool has_earlier_lock(const struct win *win, const struct target *target) {
    list_each (node, &win->obstructed) {
        const struct target *earlier = container_of(node, struct target, in_obstructed);
        if (earlier == target || pthread_equal(earlier->locker, target->locker))
            return earlier != target;
    }
    return false;
}

/* A helper holds accesses back itself, so its target is open as soon as the lock has been asked for. */
static bool obstacle_is_gone(struct win *win, struct target *target) {
    if (target->obstacle == OBSTACLE_POST) {
        bool has_posted = load_acquire(&target->control->signals[win->rank].posts) != target->starts;
        target->starts += has_posted;
        return has_posted;
    }
    if (target->obstacle == OBSTACLE_EARLIER_LOCK) {
        if (has_earlier_lock(win, target))
            return false;
        target->obstacle = OBSTACLE_LOCK;
        if (target->way == WAY_ORDERS) {
            target->lock_order = order_send(win, target, ORDER_LOCK, true);
            open_target(win, target);
        }
    }
    return target->way == WAY_ORDERS ? orders_are_settled(target, target->lock_order)
                                     : lock_try(&target->control->lock, &target->claim, win);
}

static void try_obstacle(struct win *win, struct target *target) {
    if (target->obstacle == OBSTACLE_NONE || !obstacle_is_gone(win, target))
        return;
    target->obstacle = OBSTACLE_NONE;
    list_remove(&target->in_obstructed);
    open_target(win, target);
}

static void try_obstacles(struct win *win) {
    list_each_safe (node, &win->obstructed)
        try_obstacle(win, container_of(node, struct target, in_obstructed));
}

static enum task_result watch_obstacles(struct task *task) {
    struct win *win = container_of(task, struct win, watch);
    mutex_lock(&win->lock);
    try_obstacles(win);
    bool goes_on = win->is_watching = !list_is_empty(&win->obstructed);
    window_leave(win);
    if (goes_on)
        return TASK_WATCH;
    object_release(&win->object);
    return TASK_DONE;
}

static void start_watching(struct win *win) {
    if (win->is_watching)
        return;
    win->is_watching = true;
    win->watch.run = watch_obstacles;
    object_retain(&win->object);
    task_post(win->lane, &win->watch);
}

void epoch_begin(struct win *win, struct target *target, enum epoch epoch, enum obstacle obstacle) {
    target->epoch = (uint8_t)epoch;
    target->obstacle = (uint8_t)obstacle;
    if (obstacle == OBSTACLE_NONE) {
        open_target(win, target);
        return;
    }
    list_append(&win->obstructed, &target->in_obstructed);
    try_obstacle(win, target);
    /* Others queue behind a claim, so it has to move on even if nothing is deferred. */
    if (obstacle != OBSTACLE_POST && !load_relaxed(&target->is_open))
        start_watching(win);
}

void epoch_end(struct win *win, struct target *target) {
    if (target->obstacle != OBSTACLE_NONE)
        list_remove(&target->in_obstructed);
    if (unlikely(!list_is_empty(&target->deferred)))
        run_deferred(win, target, error_new(MPIX_ERR_PROC_FAILED, "a member of the window has failed"));
    target->obstacle = OBSTACLE_NONE;
    target->epoch = EPOCH_NONE;
    target->claim = (struct lock_claim){0};
    store_relaxed(&target->open_bytes, 0);
    store_relaxed(&target->is_flushed, false);
    store_relaxed(&target->is_open, false);
}

void epoch_begin_for_all(struct win *win, enum epoch epoch) {
    for (int rank = 0; rank < win->size; rank++)
        epoch_begin(win, &win->targets[rank], epoch, OBSTACLE_NONE);
    win->epoch = epoch;
}

void epoch_end_for_all(struct win *win) {
    for (int rank = 0; rank < win->size; rank++)
        epoch_end(win, &win->targets[rank]);
    win->epoch = EPOCH_NONE;
}

int epoch_conflict(const struct win *win) {
    static const char *const states[] = {
        [EPOCH_NONE] = "in no access epoch",
        [EPOCH_FENCE] = "in an epoch that MPI_Win_fence began",
        [EPOCH_START] = "in an epoch that MPI_Win_start began, and MPI_Win_complete has not ended",
        [EPOCH_LOCK] = "in an epoch that MPI_Win_lock began, and MPI_Win_unlock has not ended",
        [EPOCH_LOCK_ALL] = "in an epoch that MPI_Win_lock_all began, and MPI_Win_unlock_all has not ended"};
    return error_new(MPI_ERR_RMA_SYNC, "the window is %s", states[win->epoch]);
}

COLD static int no_epoch(const struct win *win, const struct target *target) {
    if (win->epoch == EPOCH_NONE)
        return error_new(MPI_ERR_RMA_SYNC, "the window is in no access epoch; begin one with MPI_Win_fence, "
                                           "MPI_Win_start, MPI_Win_lock or MPI_Win_lock_all");
    return error_new(MPI_ERR_RMA_SYNC, "rank %d is not %s", window_rank_of(win, target),
                     win->epoch == EPOCH_START ? "in the group that MPI_Win_start was given" : "locked");
}

static int perform_now(struct win *win, struct target *target, const struct access *access) {
    if (access->place.bytes)
        TRY(perform(win, target, access));
    if (access->request)
        request_finish(access->request, MPI_SUCCESS);
    return MPI_SUCCESS;
}

static void defer(struct win *win, struct target *target, const struct access *access) {
    struct deferred *deferred = memory_alloc(sizeof *deferred);
    deferred->access = *access;
    access_retain_types(access);
    list_append(&target->deferred, &deferred->in_queue);
    start_watching(win);
}

int epoch_access(struct win *win, struct target *target, const struct access *access) {
    if (load_acquire(&target->is_open) && target->way != WAY_ORDERS)
        return perform_now(win, target, access);
    mutex_lock(&win->lock);
    if (!load_relaxed(&target->is_open))
        try_obstacle(win, target);
    bool is_open = load_relaxed(&target->is_open);
    bool is_direct = !access->place.bytes || (is_open && target->way != WAY_ORDERS);
    int error = target->epoch == EPOCH_NONE ? no_epoch(win, target) : MPI_SUCCESS;
    if (!error && !is_direct)
        (is_open ? order_access : defer)(win, target, access);
    bool has_backlog = !list_is_empty(&target->errands) && target->orders_sent % ORDERS_PER_PROGRESS == 0;
    window_leave(win);
    if (has_backlog)
        progress_lane(win->lane);
    return error || !is_direct ? error : perform_now(win, target, access);
}

struct awaited {
    struct win *win;
    struct target *target;
    uint64_t order;
};

static bool has_opened(void *argument) {
    struct awaited *awaited = argument;
    mutex_lock(&awaited->win->lock);
    try_obstacles(awaited->win);
    bool has_no_obstacle = load_relaxed(&awaited->target->is_open) || awaited->target->epoch == EPOCH_NONE;
    window_leave(awaited->win);
    return has_no_obstacle;
}

int epoch_await_open(struct win *win, struct target *target) {
    if (load_acquire(&target->is_open))
        return MPI_SUCCESS;
    return window_wait_until(win, has_opened, &(struct awaited){.win = win, .target = target});
}

static bool has_no_fabric_access(void *argument) {
    struct awaited *awaited = argument;
    mutex_lock(&awaited->win->lock);
    bool has_none = awaited->target->fabric_accesses == 0;
    mutex_unlock(&awaited->win->lock);
    return has_none;
}

int epoch_prepare_to_end(struct win *win, struct target *target) {
    TRY(epoch_await_open(win, target));
    if (target->way == WAY_ORDERS)
        wait_until(win->lane, has_no_fabric_access, &(struct awaited){.win = win, .target = target}, NULL);
    return MPI_SUCCESS;
}

int epoch_ask_to_confirm(struct win *win, struct target *target) {
    TRY(epoch_await_open(win, target));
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
    TRY(epoch_await_open(win, target));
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

int epoch_flush_all(struct win *win, bool there) {
    int error = MPI_SUCCESS;
    for (int rank = 0; there && win->sends_orders && rank < win->size; rank++)
        if (win->targets[rank].way == WAY_ORDERS)
            error = first_error(error, epoch_ask_to_confirm(win, &win->targets[rank]));
    for (int rank = 0; rank < win->size; rank++)
        if (!load_acquire(&win->targets[rank].is_flushed))
            error = first_error(error, epoch_settle(win, &win->targets[rank]));
    return error;
}

int epoch_check_assertions(int assertions) {
    int known =
        MPI_MODE_NOCHECK | MPI_MODE_NOSTORE | MPI_MODE_NOPUT | MPI_MODE_NOPRECEDE | MPI_MODE_NOSUCCEED;
    if (likely(!(assertions & ~known)))
        return MPI_SUCCESS;
    return error_new(MPI_ERR_ASSERT, "assert is %d; it must be 0, or MPI_MODE_ assertions joined with |",
                     assertions);
}
