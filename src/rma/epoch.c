#include "rma/epoch.h"

#include "object/tolerate.h"
#include "rma/lock_all.h"

enum { ACCESSES_PER_PROGRESS = 64 };

_Thread_local unsigned window_orderings;

/* After a fence, the first access to each target has to come by epoch_access, which notes it. */
static void open_target(struct win *win, struct target *target) {
    store_relaxed(&target->is_alone, target->claim.kind == LOCK_EXCLUSIVE);
    if (unlikely(target->backlog.count))
        backlog_start(win, target, false);
    store_release(&target->open_bytes, target->epoch == EPOCH_FENCE ? 0 : target->mapped_bytes);
    store_release(&target->is_flushed,
                  target->epoch >= EPOCH_LOCK && target->way != WAY_ORDERS && !target->error);
    store_release(&target->is_open, true);
}

static void note_fenced_access(struct win *win, struct target *target) {
    if (!load_relaxed(&win->has_fenced_access))
        store_relaxed(&win->has_fenced_access, true);
    if (load_relaxed(&target->open_bytes) != target->mapped_bytes)
        store_release(&target->open_bytes, target->mapped_bytes);
}

void epoch_forget_fenced_accesses(struct win *win) {
    if (!load_relaxed(&win->has_fenced_access))
        return;
    store_relaxed(&win->has_fenced_access, false);
    for (int rank = 0; rank < win->size; rank++)
        store_relaxed(&win->targets[rank].open_bytes, 0);
}

struct lock_turn *epoch_turn(struct win *win, struct target *target) {
    return target->epoch == EPOCH_LOCK_ALL ? &win->lock_all.turn : &target->turn;
}

/* A helper holds accesses back itself, so its target is open as soon as the lock has been asked for. */
static bool obstacle_is_gone(struct win *win, struct target *target) {
    if (target->obstacle == OBSTACLE_POST) {
        bool has_posted = load_acquire(&target->control->signals[win->rank].posts) != target->starts;
        target->starts += has_posted;
        return has_posted;
    }
    if (target->obstacle == OBSTACLE_EARLIER_LOCK) {
        if (!turn_is_due(&target->turn))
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

static void stop_locking_all(struct win *win) {
    win->lock_all.step = LOCK_ALL_IDLE;
    turn_leave(&win->lock_all.turn);
}

static void try_all_locks(struct win *win) {
    if (win->lock_all.step == LOCK_ALL_IDLE || !lock_all_advance(win))
        return;
    stop_locking_all(win);
    for (struct target *target = win->targets; target < win->targets + win->size; target++) {
        target->obstacle = OBSTACLE_NONE;
        open_target(win, target);
    }
}

static void remove_obstacle(struct target *target) {
    target->obstacle = OBSTACLE_NONE;
    list_remove(&target->in_obstructed);
    if (unlikely(target->turn.is_queued))
        turn_leave(&target->turn);
}

static void try_obstacle(struct win *win, struct target *target) {
    if (unlikely(target->obstacle == OBSTACLE_ALL_LOCKS)) {
        try_all_locks(win);
    } else if (target->obstacle != OBSTACLE_NONE && obstacle_is_gone(win, target)) {
        remove_obstacle(target);
        open_target(win, target);
    }
}

void epoch_try_obstacles(struct win *win) {
    try_all_locks(win);
    list_each_safe (node, &win->obstructed)
        try_obstacle(win, container_of(node, struct target, in_obstructed));
}

static enum task_result watch_obstacles(struct task *task) {
    struct win *win = container_of(task, struct win, watch);
    mutex_lock(&win->lock);
    epoch_try_obstacles(win);
    bool goes_on = win->is_watching = !list_is_empty(&win->obstructed) || win->lock_all.step != LOCK_ALL_IDLE;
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
    if (obstacle != OBSTACLE_POST && target->obstacle != OBSTACLE_NONE) {
        turn_join(&target->turn);
        start_watching(win);
    }
}

void epoch_begin_locking_all(struct win *win, bool is_unchecked) {
    epoch_end_for_all(win);
    if (is_unchecked) {
        epoch_begin_for_all(win, EPOCH_LOCK_ALL);
        return;
    }
    for (struct target *target = win->targets; target < win->targets + win->size; target++) {
        target->epoch = EPOCH_LOCK_ALL;
        target->obstacle = OBSTACLE_ALL_LOCKS;
        target->claim.kind = LOCK_SHARED_WITH_ALL;
    }
    win->epoch = EPOCH_LOCK_ALL;
    win->lock_all.step = LOCK_ALL_IN_TURN;
    win->lock_all.is_in_call = true;
    try_all_locks(win);
    if (win->lock_all.step != LOCK_ALL_IDLE) {
        turn_join(&win->lock_all.turn);
        start_watching(win);
    }
}

/* For an epoch that its closing call has not seen through. */
COLD static void abandon(struct win *win, struct target *target) {
    if (target->obstacle == OBSTACLE_ALL_LOCKS)
        stop_locking_all(win);
    else if (target->obstacle != OBSTACLE_NONE)
        remove_obstacle(target);
    if (target->claim.is_held || target->claim.has_reserved)
        lock_release(&target->control->lock, &target->claim, win);
    if (target->epoch == EPOCH_FENCE)
        backlog_start(win, target, true);
    else if (target->backlog.count)
        backlog_fail(win, target, error_new(MPIX_ERR_PROC_FAILED, "a member of the window has failed"));
    target->obstacle = OBSTACLE_NONE;
}

void epoch_end(struct win *win, struct target *target) {
    if (unlikely(target->obstacle != OBSTACLE_NONE || target->backlog.count || target->claim.is_held))
        abandon(win, target);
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
    store_relaxed(&win->has_fenced_access, false);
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
        TRY(access_perform(win, target, access));
    if (access->request)
        request_finish(access->request, MPI_SUCCESS);
    return MPI_SUCCESS;
}

static int defer(struct win *win, struct target *target, const struct access *access) {
    int64_t borrowers = target->backlog.borrowers;
    TRY(backlog_add(win, target, access));
    if (load_relaxed(&target->is_open))
        return MPI_SUCCESS;
    start_watching(win);
    if (access->request && target->backlog.borrowers > borrowers)
        turn_need(epoch_turn(win, target), true);
    return MPI_SUCCESS;
}

/* Releases the window's lock. */
static int send_or_defer(struct win *win, struct target *target, const struct access *access) {
    int error = MPI_SUCCESS;
    bool is_open = load_relaxed(&target->is_open);
    if (is_open && !target->backlog.count && helper_has_room(win, target))
        order_access(win, target, access);
    else
        error = defer(win, target, access);
    int64_t queued = target->backlog.count;
    bool needs_progress =
        queued ? queued % ACCESSES_PER_PROGRESS == 0 : ++target->accesses_sent % ACCESSES_PER_PROGRESS == 0;
    bool is_too_far_ahead = queued >= backlog_count_limit(&target->backlog);
    window_leave(win);
    if (is_too_far_ahead)
        epoch_await_short_backlog(win, target, queued);
    else if (needs_progress)
        progress_lane(win->lane);
    return error;
}

int epoch_access(struct win *win, struct target *target, const struct access *access) {
    if (target->epoch == EPOCH_FENCE && access->place.bytes)
        note_fenced_access(win, target);
    if (load_acquire(&target->is_open) && target->way != WAY_ORDERS)
        return perform_now(win, target, access);
    mutex_lock(&win->lock);
    if (!load_relaxed(&target->is_open))
        try_obstacle(win, target);
    bool is_in_epoch = target->epoch != EPOCH_NONE;
    bool is_beside_epoch = !is_in_epoch && win->epoch == EPOCH_LOCK;
    if (is_in_epoch && access->place.bytes && (target->way == WAY_ORDERS || !load_relaxed(&target->is_open)))
        return send_or_defer(win, target, access);
    int error =
        is_in_epoch || (is_beside_epoch && !access->place.bytes) ? MPI_SUCCESS : no_epoch(win, target);
    window_leave(win);
    if (is_beside_epoch && !error)
        tolerate("rank %d is not locked", window_rank_of(win, target));
    return error ? error : perform_now(win, target, access);
}

int epoch_check_assertions(int assertions) {
    int known =
        MPI_MODE_NOCHECK | MPI_MODE_NOSTORE | MPI_MODE_NOPUT | MPI_MODE_NOPRECEDE | MPI_MODE_NOSUCCEED;
    if (likely(!(assertions & ~known)))
        return MPI_SUCCESS;
    return error_new(MPI_ERR_ASSERT, "assert is %d; it must be 0, or MPI_MODE_ assertions joined with |",
                     assertions);
}
