#include "engine/progress/helper.h"

#include "base/memory.h"
#include "boot/boot.h"
#include "engine/progress/waiter.h"
#include "engine/protocol/protocol.h"

#include <stdlib.h>

/* Nanoseconds */
enum {
    SHORTEST_SLEEP = 50000,
    LONGEST_SLEEP = 10000000,
    IDLE_BEFORE_SLEEP = 30000, /* it does not yield, which would give its rank a whole time slice */
    SCAN_PER_TRANSFER = 100,   /* so that looking through a large pool takes a small part of a wait */
};

static struct {
    pthread_mutex_t lock;
    pthread_t thread;
    _Atomic enum { HELPER_UNSTARTED, HELPER_RUNNING, HELPER_STOPPING, HELPER_IMPOSSIBLE } state;
    _Atomic bool is_idle; /* it sleeps with no time limit */
} helper = {.lock = PTHREAD_MUTEX_INITIALIZER};

static bool needs_helper(const struct helper_words *words) {
    return load_relaxed(&words->pending_work) > 0 && !load_relaxed(&words->waiting_threads);
}

/* The side that waits */

static void call(struct helper_words *words) {
    if (needs_helper(words) && !atomic_exchange(&words->is_called, true))
        doorbell_ring(&words->doorbell, UINT32_MAX);
}

static void call_peer(int peer) {
    if (peer != job.rank && peer_is_local(peer))
        call(&peer_member(peer)->helper);
}

static void call_conn(struct conn *conn, void *unused) {
    (void)unused;
    call_peer(conn->peer);
}

struct awaited_search {
    struct awaited_ranks *marks; /* or NULL */
    int last_peer;
    bool awaits_anyone;
};

/* Another job's memory may be unmapped while the thread sleeps, so its processes get no marks. */
static void note_awaited(struct awaited_search *search, int peer) {
    struct awaited_ranks *marks = search->marks;
    search->awaits_anyone |= peer == ANY_PEER;
    if (peer < 0 || peer == search->last_peer)
        return;
    search->last_peer = peer;
    if (marks && peer < job.size && peer != job.rank && peer_is_local(peer)) {
        marks->peers = memory_grow(marks->peers, &marks->capacity, marks->count, sizeof *marks->peers);
        marks->peers[marks->count++] = peer;
        atomic_fetch_add(&peer_member(peer)->helper.sleepers, 1);
        atomic_thread_fence(memory_order_seq_cst);
    }
    call_peer(peer);
}

static void note_transfer(struct transfer *transfer, void *search) {
    note_awaited(search,
                 transfer_awaits_message(transfer) ? transfer->posted.entry.key.peer : transfer->conn->peer);
}

static void call_awaited(uint64_t wanted, struct awaited_ranks *marks) {
    each_lane_in (lane, wanted) {
        struct awaited_search search = {marks, -1, false};
        lane_lock(lane);
        transfers_each(lane, note_transfer, &search);
        struct task *task = lane->first_task;
        for (int left = lane->task_count; left > 0; left--, task = task->next)
            note_awaited(&search, task->awaits_peer ? task->peer : -2);
        if (search.awaits_anyone)
            conns_each(lane, call_conn, NULL);
        lane_unlock(lane);
    }
}

void helpers_call(uint64_t wanted) {
    static _Thread_local int64_t due;
    if (!load_relaxed(&own_segment->header->has_helpers) && !other_jobs_need_checking())
        return;
    int64_t now = clock_nanoseconds();
    if (now < due)
        return;
    call_awaited(wanted, NULL);
    due = now + HELPER_DELAY_NS +
          SCAN_PER_TRANSFER * (int64_t)load_relaxed(&lanes[__builtin_ctzll(wanted)]->transfer_count);
}

void helpers_call_and_mark(uint64_t wanted, struct awaited_ranks *marks) {
    if (job.local_size > 1)
        call_awaited(wanted, marks);
}

void helpers_unmark(struct awaited_ranks *marks) {
    for (uint32_t i = 0; i < marks->count; i++)
        atomic_fetch_sub(&peer_member(marks->peers[i])->helper.sleepers, 1);
    free(marks->peers);
    *marks = (struct awaited_ranks){0};
}

/* The side that is away. A rank that sleeps cannot call again, so its mark stands for a call. */

static void call_own_if_awaited(void) {
    if (unlikely(atomic_load(&own_member->helper.sleepers)) && atomic_load(&helper.is_idle))
        call(&own_member->helper);
}

void helper_note_waiting(bool is_waiting) {
    atomic_fetch_add(&own_member->helper.waiting_threads, is_waiting ? 1 : -1);
    if (!is_waiting)
        call_own_if_awaited();
}

static bool advance(uint64_t served) {
    bool moved = false;
    each_lane_in (lane, served) {
        lane_lock(lane);
        moved |= lane_move_packets(lane, NULL);
        if (lane->task_count && lane_run_tasks(lane, true)) {
            moved = true;
            peer_wake_self();
        }
        lane_unlock(lane);
    }
    return moved;
}

/* The shared lanes that no thread has polled since the last call. */
static uint64_t unattended_lanes(uint32_t *visits) {
    uint64_t unattended = 0;
    each_lane (lane) {
        uint32_t before = visits[lane->index];
        visits[lane->index] = load_relaxed(&lane->visits);
        if (!lane->is_private && visits[lane->index] == before && !biased_lock_seems_held(&lane->lock))
            unattended |= lane_bit(lane);
    }
    return unattended;
}

/* Until nothing has moved for a moment, or the rank is back. Returns whether anything has. */
static bool serve(uint32_t *visits) {
    uint64_t served = unattended_lanes(visits);
    bool has_moved = false;
    for (int64_t moved_at = clock_nanoseconds(); served && needs_helper(&own_member->helper);
         served &= unattended_lanes(visits)) {
        if (advance(served)) {
            has_moved = true;
            moved_at = clock_nanoseconds();
        } else if (!backoff_spins() || clock_nanoseconds() - moved_at > IDLE_BEFORE_SLEEP) {
            helpers_call(served); /* it may be waiting for a third rank */
            break;
        }
    }
    return has_moved;
}

/* Returns whether it was called. */
static bool sleep_unless_called(int64_t nanoseconds) {
    struct helper_words *words = &own_member->helper;
    uint32_t rings = doorbell_rings(&words->doorbell);
    if (!atomic_load(&words->is_called) && atomic_load(&helper.state) == HELPER_RUNNING)
        doorbell_sleep(&words->doorbell, rings, UINT32_MAX, nanoseconds);
    return atomic_exchange(&words->is_called, false);
}

static bool is_awaited(void) {
    return atomic_load(&own_member->helper.sleepers) > 0 && needs_helper(&own_member->helper);
}

static void *run(void *unused) {
    uint32_t visits[LANE_LIMIT] = {0};
    for (int64_t pause = 0; atomic_load(&helper.state) == HELPER_RUNNING;) {
        if (!pause) {
            atomic_store(&helper.is_idle, true);
            if (!is_awaited())
                sleep_unless_called(0);
            atomic_store(&helper.is_idle, false);
            unattended_lanes(visits); /* the first pause shows whether the rank is really away */
            pause = SHORTEST_SLEEP;
        }
        bool was_called = sleep_unless_called(pause);
        if (serve(visits) || was_called)
            pause = SHORTEST_SLEEP;
        else if (atomic_load(&own_member->helper.sleepers) &&
                 !load_relaxed(&own_member->helper.waiting_threads) &&
                 (pause < LONGEST_SLEEP || is_awaited()))
            pause = min64(2 * pause, LONGEST_SLEEP);
        else
            pause = 0;
    }
    return unused;
}

/* Without a thread, work waits for the next MPI call, as the standard allows. */
COLD static void start(void) {
    pthread_mutex_lock(&helper.lock);
    if (helper.state == HELPER_UNSTARTED) {
        fence_register(); /* which is slow once there are two threads */
        threads_enable();
        helper.state = HELPER_RUNNING;
        if (threads_start_outsider(&helper.thread, "tern-helper", run, NULL))
            helper.state = HELPER_IMPOSSIBLE;
        store_relaxed(&own_segment->header->has_helpers, true);
    }
    pthread_mutex_unlock(&helper.lock);
}

void helper_stop(void) {
    if (atomic_load(&helper.state) != HELPER_RUNNING)
        return;
    atomic_store(&helper.state, HELPER_STOPPING);
    doorbell_ring(&own_member->helper.doorbell, UINT32_MAX);
    pthread_join(helper.thread, NULL);
    atomic_store(&helper.state, HELPER_UNSTARTED);
}

static bool can_be_called(void) {
    return settings.helper_thread && (job.local_size > 1 || other_jobs_need_checking());
}

static void stand_by(void) {
    if (unlikely(load_relaxed(&helper.state) == HELPER_UNSTARTED) && can_be_called())
        start();
    call_own_if_awaited();
}

void helper_add_work(void) {
    atomic_fetch_add(&own_member->helper.pending_work, 1);
    stand_by();
}

void helper_remove_work(void) {
    atomic_fetch_sub(&own_member->helper.pending_work, 1);
}

/* A synchronous send whose data has left only waits for its FIN. */
NOINLINE void helper_take_slowly(struct request *request) {
    const struct transfer *transfer = transfer_of(request);
    lane_lock(request->lane);
    bool is_taken = !request_is_done(request) && !(request->sleepers & REQUEST_IS_HELPED) &&
                    !(transfer->stage == STAGE_RTS_SENT && transfer->send.is_eager);
    if (is_taken) {
        request->sleepers |= REQUEST_IS_HELPED;
        atomic_fetch_add(&own_member->helper.pending_work, 1);
    }
    lane_unlock(request->lane);
    if (is_taken)
        stand_by();
}
