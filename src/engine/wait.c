/* The polling half of the one wait. */
#include "engine/wait.h"

#include "base/clock.h"
#include "base/cpu.h"
#include "engine/neighbor.h"
#include "engine/pace.h"
#include "engine/protocol.h"
#include "engine/vigil.h"

enum { POLLS_PER_LOOK_AROUND = 128, MOST_DISPLACEMENTS = 8 };

void wake_own_waiters(void) {
    doorbell_signal(&own_member->doorbell, DOORBELL_FLAG);
}

static bool any_request_is_done(const struct waiter *waiter) {
    for (int i = 0; unlikely(i < waiter->asked_count); i++)
        if (waiter->asked[i])
            request_poll(waiter->asked[i]);
    for (int i = 0; i < waiter->request_count; i++)
        if (waiter->requests[i] && request_is_done(waiter->requests[i]))
            return true;
    return false;
}

bool waiter_is_satisfied(struct waiter *waiter) {
    if (!waiter->ready)
        return any_request_is_done(waiter);
    /* Failures are read first: what a peer did before it died still counts. */
    int failed = waiter->peers && unlikely(peers_failure_count()) ? peers_find_failed(waiter->peers) : -1;
    if (waiter->error || waiter->has_lost_patience || waiter->ready(waiter->argument))
        return true;
    if (failed >= 0)
        waiter->error = peer_failure_error(failed);
    return failed >= 0;
}

static bool advance_own_lanes(const struct waiter *waiter) {
    const struct request *until = waiter->request_count == 1 ? waiter->requests[0] : NULL;
    bool moved = false;
    for (uint64_t left = waiter->own_lanes; left; left &= left - 1) {
        struct lane *lane = lanes[__builtin_ctzll(left)];
        lane_visit(lane);
        moved |= lane_advance(lane, until);
    }
    return moved;
}

/* Only one thread polls a lane, since others would just fight it for the lock. A new wait takes over; an
 * older one gets the job back when it falls free, until it has lost it so often that it is evidently there
 * for long. */
static bool may_poll(struct waiter *waiter, bool did_poll) {
    struct lane *lane = waiter->lane;
    if (likely(!threads_enabled()))
        return true;
    struct thread_record *self = thread_record(), *poller = load_relaxed(&lane->poller);
    if (poller == self || waiter->own_lanes != lane_event(lane))
        return true;
    waiter->displacements += did_poll;
    if (poller || waiter->displacements > MOST_DISPLACEMENTS)
        return false;
    store_relaxed(&lane->poller, self);
    return true;
}

static void stop_polling(struct lane *lane) {
    if (unlikely(threads_enabled()) && load_relaxed(&lane->poller) == thread_record_if_made)
        store_relaxed(&lane->poller, NULL);
}

/* Work for other lanes earns only a short stay, or a parked thread would spin along with their traffic. */
static bool may_stay_long(struct waiter *waiter, int64_t now) {
    if (!waiter->own_idle_since)
        waiter->own_idle_since = now;
    return now - waiter->own_idle_since < settings.spin_microseconds * 1000;
}

/* Returns true once the wait is over, and false when it should sleep. */
static bool waiter_poll(struct waiter *waiter) {
    int64_t idle_since = 0;
    bool is_poller = false;
    for (unsigned polls = 1;; polls++) {
        is_poller = may_poll(waiter, is_poller);
        bool moved = is_poller && advance_own_lanes(waiter);
        if (waiter_is_satisfied(waiter))
            return true;
        if (is_poller && (pace_spins() || !peers_outnumber_cpus()))
            moved |= mailbox_poll(own_mailbox);
        if (moved)
            waiter->own_idle_since = 0;
        bool is_patient = is_poller && pace_spins();
        if (polls % POLLS_PER_LOOK_AROUND == 0 || (!moved && !is_patient)) {
            moved |= progress_sweep(waiter->own_lanes);
            vigil_look(waiter);
        }
        if (moved) {
            idle_since = 0;
        } else if (is_patient && polls % POLLS_PER_LOOK_AROUND != 0) {
            cpu_relax();
        } else {
            int64_t now = clock_nanoseconds();
            idle_since = idle_since ? idle_since : now;
            if (!pace_keep_polling(now, idle_since, is_poller && may_stay_long(waiter, now)))
                return false;
        }
    }
}

static void tend_offers(const struct waiter *waiter, bool tends) {
    if (unlikely(waiter->tends_offers))
        store_relaxed(&lane_inbox(waiter->lane)->offers_are_tended, tends);
}

static bool awaits_open_offers(struct lane *lane, struct request *const *requests, int count) {
    lane_lock(lane);
    bool awaits = unlikely(lane->open_offers) && sends_cover_open_offers(lane, requests, count);
    lane_unlock(lane);
    return awaits;
}

NOINLINE static void waiter_run(struct waiter *waiter) {
    if (unlikely(threads_enabled()))
        store_relaxed(&waiter->lane->poller, thread_record());
    for (;;) {
        tend_offers(waiter, true);
        bool is_satisfied = waiter_poll(waiter);
        tend_offers(waiter, false);
        stop_polling(waiter->lane);
        if (is_satisfied || waiter_sleep(waiter) == WOKE_SATISFIED)
            break;
        waiter->displacements = MOST_DISPLACEMENTS;
    }
    if (unlikely(waiter->has_slept))
        waiter_leave(waiter);
}

/* Has the waiter serve the lanes of all those requests that are not done, and returns how many are. */
ALWAYS_INLINE int waiter_attend_to(struct waiter *waiter, struct request *const *requests, int count) {
    int done = 0;
    for (int i = 0; i < count; i++) {
        const struct request *request = requests[i];
        if (!request)
            continue;
        if (request_is_done(request)) {
            done++;
            continue;
        }
        waiter->lane = request->lane;
        waiter->own_lanes |= lane_event(request->lane);
        if (unlikely(request->class && request->class->poll)) {
            waiter->asked = requests;
            waiter->asked_count = count;
        }
    }
    return done;
}

void wait_for_any(struct request *const *requests, int count) {
    struct waiter waiter = {.requests = requests, .request_count = count};
    if (waiter_attend_to(&waiter, requests, count) == 0 && waiter.lane)
        waiter_run(&waiter);
}

NOINLINE void wait_for_all(struct request *const *requests, int count) {
    struct waiter for_all = {.request_count = 1};
    waiter_attend_to(&for_all, requests, count);
    if (!for_all.lane)
        return;
    bool tends_offers = awaits_open_offers(for_all.lane, requests, count);
    /* The last is likely to finish last, and then one wait serves for all. */
    for (int i = count - 1; i >= 0; i--)
        if (requests[i] && !request_is_done(requests[i])) {
            struct waiter waiter = for_all;
            waiter.requests = &requests[i];
            waiter.lane = requests[i]->lane;
            waiter.own_lanes |= lane_event(waiter.lane);
            waiter.tends_offers = tends_offers && waiter.lane == for_all.lane;
            waiter_run(&waiter);
            for_all.limit = waiter.limit;
            for_all.has_reported = waiter.has_reported;
        }
}

void wait_for_request(struct request *request) {
    if (!request_is_done(request))
        wait_for_all(&request, 1);
}

int wait_until(struct lane *lane, bool (*ready)(void *), void *argument, const struct peer_set *peers) {
    if (ready(argument))
        return MPI_SUCCESS;
    struct waiter waiter = {
        .ready = ready, .argument = argument, .peers = peers, .lane = lane, .own_lanes = lane_event(lane)};
    waiter_run(&waiter);
    return waiter.error;
}

int wait_for_bound(struct lane *lane, bool (*ready)(void *), void *argument, const struct peer_set *peers,
                   int64_t patience) {
    struct deadline deadline = deadline_after(patience);
    struct waiter waiter = {.ready = ready,
                            .argument = argument,
                            .peers = peers,
                            .patience = &deadline,
                            .lane = lane,
                            .own_lanes = lane_event(lane)};
    waiter_run(&waiter);
    return waiter.error;
}
