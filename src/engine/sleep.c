/* The sleeping half of the one wait.
 *
 * A listener arms the doorbell for its own lanes and every shared one, and so wakes for anything that needs
 * progress. A lane has one listener; other threads that wait for its requests are followers, woken only by
 * their request or to take over. Where other threads keep polling a lane, arming it would cost their peers a
 * system call for each packet, so the listener leaves that lane to them and naps, to see whether they are
 * still there. */
#include "engine/jobs.h"
#include "engine/link.h"
#include "engine/neighbor.h"
#include "engine/notice.h"
#include "engine/remote.h"
#include "engine/statistics.h"
#include "engine/vigil.h"

#include <sched.h>

enum { SHORTEST_NAP_NS = 50000, LONGEST_NAP_NS = 2000000, SLEEPER_BITS = 31, DEPARTURES_TO_DOZE = 32 };

/* Guards each lane's listener and followers, and every waiter's nap. */
static struct mutex roles_lock;

/* How many waits have slept and ended. */
static _Atomic uint32_t departures;

static void waiter_introduce(struct waiter *waiter) {
    if (!waiter->has_slept) {
        list_init(&waiter->in_followers);
        waiter->departures_seen = load_relaxed(&departures);
    }
    waiter->has_slept = true;
    if (threads_enabled())
        waiter->sleeper = 1U << (thread_record()->number % SLEEPER_BITS);
}

static void mark_requests(const struct waiter *waiter, bool asleep) {
    for (int i = 0; waiter->sleeper && i < waiter->request_count; i++) {
        struct request *request = waiter->requests[i];
        if (!request)
            continue;
        lane_lock(request->lane);
        request->sleepers = asleep ? request->sleepers | waiter->sleeper : 0;
        lane_unlock(request->lane);
    }
}

static void stop_following(struct waiter *waiter) {
    list_remove(&waiter->in_followers);
    list_init(&waiter->in_followers);
}

/* Returns whether it has to listen. */
static bool take_role(struct waiter *waiter, bool naps) {
    struct lane *lane = waiter->lane;
    mutex_lock(&roles_lock);
    stop_following(waiter);
    waiter->nap = naps ? min64(max64(2 * waiter->nap, SHORTEST_NAP_NS), LONGEST_NAP_NS) : 0;
    bool may_follow = !waiter->ready && waiter->own_lanes == lane_event(lane);
    bool follows = may_follow && lane->listener && lane->listener != waiter && (naps || !lane->listener->nap);
    if (follows)
        list_append(&lane->followers, &waiter->in_followers);
    else if (may_follow)
        lane->listener = waiter;
    mutex_unlock(&roles_lock);
    return !follows;
}

static void give_up_role(struct waiter *waiter) {
    struct lane *lane = waiter->lane;
    mutex_lock(&roles_lock);
    stop_following(waiter);
    if (lane->listener == waiter)
        lane->listener = NULL;
    bool hands_over = !lane->listener && !list_is_empty(&lane->followers);
    uint32_t successor =
        hands_over ? container_of(lane->followers.next, struct waiter, in_followers)->sleeper : 0;
    mutex_unlock(&roles_lock);
    if (hands_over)
        doorbell_ring(&own_member->doorbell, successor);
}

void waiter_leave(struct waiter *waiter) {
    if (waiter->request_count > 1)
        mark_requests(waiter, false);
    give_up_role(waiter);
    atomic_fetch_add_explicit(&departures, 1, memory_order_relaxed);
    if (!threads_enabled())
        doorbell_disarm(&own_member->doorbell);
}

static void note_visits(uint32_t *visits) {
    for (uint32_t i = 0, count = load_acquire(&lane_count); i < count; i++)
        visits[i] = load_relaxed(&lanes[i]->visits);
}

/* A poller that has no CPU just now makes no visits. It gets until the longest nap to show that it is
 * there. */
static bool another_attends(const struct waiter *waiter, const struct lane *lane, uint32_t visits_before) {
    const struct thread_record *poller = load_relaxed(&lane->poller);
    return load_relaxed(&lane->visits) != visits_before || biased_lock_seems_held(&lane->lock) ||
           (poller && poller != thread_record_if_made && waiter->nap < LONGEST_NAP_NS);
}

/* The lanes that need this waiter to listen. `attended` tells whether it left any to other threads. */
static uint64_t lanes_to_cover(const struct waiter *waiter, const uint32_t *visits_before, bool *attended) {
    uint64_t covered = 0;
    for (uint32_t i = 0, count = load_acquire(&lane_count); i < count; i++) {
        if (lanes[i]->is_private && !(waiter->own_lanes & lane_event(lanes[i])))
            continue;
        if (threads_enabled() && another_attends(waiter, lanes[i], visits_before[i]))
            *attended = true;
        else
            covered |= lane_event(lanes[i]);
    }
    return covered;
}

/* Arms the doorbell for all that the lane may be waiting for. */
static void lane_arm(struct lane *lane) {
    lane_lock(lane);
    doorbell_arm(&own_member->doorbell, lane_event(lane) | (lane->task_count ? DOORBELL_FLAG : 0) |
                                            (list_is_empty(&lane->blocked_links) ? 0 : DOORBELL_SPACE));
    list_each (node, &lane->blocked_links)
        if (!container_of(node, struct link, in_blocked)->channel)
            ring_ask_for_space(&container_of(node, struct link, in_blocked)->writer);
    if (remote_is_on())
        network_arm(lane->index);
    lane_unlock(lane);
}

enum lane_state { LANE_QUIET, LANE_IN_A_TASK, LANE_HAS_WORK };

static void note_work(struct waiter *waiter, const struct lane *lane) {
    if (waiter->own_lanes & lane_event(lane))
        waiter->own_idle_since = 0;
}

static enum lane_state lane_look_once_more(struct lane *lane) {
    bool moved = lane_advance(lane, NULL);
    lane_lock(lane);
    moved |= lane_notice_failures(lane) | lane_notice_departures(lane);
    /* What a running task will wait for next is not known yet, so nothing can be armed for it. */
    enum lane_state state = moved || lane->has_fresh_tasks ? LANE_HAS_WORK
                            : lane->tasks_running          ? LANE_IN_A_TASK
                                                           : LANE_QUIET;
    lane_unlock(lane);
    return state;
}

static enum lane_state listen_to(struct waiter *waiter, uint64_t covered) {
    enum lane_state busiest = LANE_QUIET;
    if (!covered && !waiter->ready)
        return busiest;
    if (waiter->ready)
        doorbell_arm(&own_member->doorbell, DOORBELL_FLAG | DOORBELL_SPACE);
    for (uint64_t left = covered; left; left &= left - 1)
        lane_arm(lanes[__builtin_ctzll(left)]);
    fence_heavy();
    for (uint64_t left = covered; left; left &= left - 1) {
        struct lane *lane = lanes[__builtin_ctzll(left)];
        enum lane_state state = lane_look_once_more(lane);
        if (state == LANE_HAS_WORK)
            note_work(waiter, lane);
        busiest = state > busiest ? state : busiest;
    }
    return busiest;
}

/* After a wake-up, the work that caused it comes before the cost of arming again. */
static bool advance_lanes(struct waiter *waiter, uint64_t covered) {
    bool moved = false;
    for (uint64_t left = covered; left; left &= left - 1) {
        struct lane *lane = lanes[__builtin_ctzll(left)];
        if (lane_advance(lane, NULL)) {
            note_work(waiter, lane);
            moved = true;
        }
    }
    return moved;
}

/* A signal wakes every listener. So one that outlasts many other sleepers leaves the listening to them, for
 * as long as they keep coming. They serve its lane too, and finishing its request still wakes it. */
static void doze_while_others_listen(struct waiter *waiter) {
    uint32_t seen = load_relaxed(&departures);
    if (seen - waiter->departures_seen < DEPARTURES_TO_DOZE || waiter->ready || waiter->lane->is_private)
        return;
    give_up_role(waiter);
    do {
        waiter->departures_seen = seen;
        uint32_t rings = doorbell_rings(&own_member->doorbell);
        if (waiter_is_satisfied(waiter))
            return;
        doorbell_sleep(&own_member->doorbell, rings, waiter->sleeper, LONGEST_NAP_NS);
    } while ((seen = load_relaxed(&departures)) != waiter->departures_seen);
}

enum awakening waiter_sleep(struct waiter *waiter) {
    struct doorbell *doorbell = &own_member->doorbell;
    if (waiter->asked_count) {
        sched_yield();
        return WOKE_TO_WORK;
    }
    waiter_introduce(waiter);
    atomic_fetch_add_explicit(&statistic_sleeps, 1, memory_order_relaxed);
    mark_requests(waiter, true);
    uint32_t visits[LANE_LIMIT] = {0};
    note_visits(visits);

    for (bool was_woken = false;; was_woken = true) {
        if (jobs_need_watching())
            jobs_look_for_dead();
        uint32_t rings = doorbell_rings(doorbell);
        bool naps = false;
        uint64_t covered = lanes_to_cover(waiter, visits, &naps);
        note_visits(visits);
        bool listens = take_role(waiter, naps);
        enum lane_state state = LANE_QUIET;
        if (listens)
            state = was_woken && advance_lanes(waiter, covered) ? LANE_HAS_WORK : listen_to(waiter, covered);
        if (waiter_is_satisfied(waiter))
            return WOKE_SATISFIED;
        if (state == LANE_HAS_WORK)
            return WOKE_TO_WORK;
        int64_t nap = state == LANE_IN_A_TASK ? LONGEST_NAP_NS : listens ? waiter->nap : 0;
        nap = !nap && jobs_need_watching() ? JOBS_WATCH_NS : nap;
        uint32_t sleeper = waiter->sleeper | (listens ? DOORBELL_LISTENERS : 0);
        if (nap) {
            vigil_look(waiter);
            doorbell_sleep(doorbell, rings, sleeper, nap);
            notices_look(waiter->own_lanes | covered);
        } else {
            vigil_sleep(waiter, rings, sleeper, waiter->own_lanes | covered);
        }
        doze_while_others_listen(waiter);
        if (waiter_is_satisfied(waiter))
            return WOKE_SATISFIED;
    }
}
