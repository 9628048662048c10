#include "engine/progress.h"

#include "base/clock.h"
#include "base/log.h"
#include "engine/flow.h"
#include "engine/jobs.h"
#include "engine/neighbor.h"
#include "engine/notice.h"
#include "engine/remote.h"
#include "engine/wait.h"

#include <sched.h>

enum { FAILED_POLLS_PER_SWEEP = 16, GRACE_NS = 20000, REQUESTS_PER_PASS = 128, IDLE_POLLS_IN_TEST = 64 };

NOINLINE static void handle_rare_packet(struct link *link, const struct packet *packet, const void *payload) {
    switch ((enum packet_kind)packet->kind) {
    case PACKET_FOLLOW:
        receive_handle_follow(link, packet, payload);
        break;
    case PACKET_ASK:
        send_handle_ask(link, packet, payload);
        break;
    case PACKET_DATA:
        receive_handle_data(link, packet, payload);
        break;
    case PACKET_HANDLE:
        device_handle_handover(link, packet, payload);
        break;
    case PACKET_SHARE:
        direct_handle_share(link, packet, payload);
        break;
    case PACKET_WRITTEN:
        direct_handle_written(link, packet);
        break;
    case PACKET_TAKEN:
        send_handle_taken(link, packet);
        break;
    case PACKET_CANCEL:
        cancel_handle_request(link, packet, payload);
        break;
    case PACKET_VERDICT:
        cancel_handle_verdict(link, packet);
        break;
    case PACKET_DROPPED:
        cancel_handle_dropped(link, packet);
        break;
    case PACKET_GOODBYE:
        link_handle_goodbye(link, packet);
        break;
    case PACKET_NOTICE:
        notice_arrive(link, packet, payload);
        break;
    case PACKET_BUFFER:
        flow_handle_buffer(link, packet);
        break;
    case PACKET_PAUSE:
    case PACKET_RESUME:
        link->is_paused = packet->kind == PACKET_PAUSE;
        link->allowance = -1;
        break;
    case PACKET_RING:
        link_handle_ring(link, payload);
        break;
    default:
        log_fatal("rank %d sent a packet of the unknown kind %d", peer_name(link->peer).rank, packet->kind);
    }
}

void link_handle_packet(struct link *link, const struct packet *packet, const void *payload) {
    if (likely(packet->kind <= PACKET_OFFER))
        receive_handle_envelope(link, packet, payload);
    else
        handle_rare_packet(link, packet, payload);
}

/* A task may be all that the wait still needs. Looking at a slot too soon takes it from its writer's
 * cache. */
ALWAYS_INLINE bool may_stop_early(const struct lane *lane, const struct request *until) {
    return until && (load_relaxed(&until->done) || unlikely(lane->has_fresh_tasks));
}

/* At most one lap, so that a sender that never stops cannot starve the others. */
static void source_drain(struct lane *lane, struct source *source, const struct slot *slot,
                         const struct request *until) {
    int budget = RING_SLOTS;
    do {
        const struct packet *packet = &slot->packet;
        const void *payload = ring_payload(&source->reader, slot);
        if (unlikely(packet->kind == PACKET_HELLO)) {
            link_handle_hello(lane, slot->origin, packet, payload);
        } else {
            struct link *link = likely(source->link) ? source->link : link_of_origin(lane, slot->origin);
            if (likely(link))
                link_handle_packet(link, packet, payload);
            else
                lane_drop_packet(lane, packet, payload);
        }
        ring_pop(&source->reader, slot);
        if (budget < RING_SLOTS)
            ring_read_ahead(&source->reader);
    } while (!may_stop_early(lane, until) && --budget && (slot = ring_peek(&source->reader)));
    ring_announce_space(&source->reader);
}

NOINLINE static bool flush_blocked_links(struct lane *lane) {
    bool moved = false;
    list_each_safe (node, &lane->blocked_links)
        moved |= link_flush(container_of(node, struct link, in_blocked));
    return moved;
}

FLATTEN bool lane_move_packets(struct lane *lane, const struct request *until) {
    bool moved = false;
    /* Sources take turns to be first, since a pass may end early. */
    for (int left = lane->source_count, i = lane->next_source; left > 0; left--) {
        struct source *source = &lane->sources[i];
        const struct slot *slot = ring_peek(&source->reader);
        i = i + 1 < lane->source_count ? i + 1 : 0;
        if (!slot)
            continue;
        source_drain(lane, source, slot, until);
        lane->next_source = i;
        moved = true;
        if (may_stop_early(lane, until))
            break;
    }
    if (remote_is_on())
        moved |= network_poll(lane->index);
    if (unlikely(!list_is_empty(&lane->blocked_links)))
        moved |= flush_blocked_links(lane);
    if (moved && unlikely(threads_enabled()))
        wake_own_waiters();
    return moved;
}

/* Tasks leave the queue one at a time, so that one which waits does not hold up the others. */
NOINLINE static bool run_tasks(struct lane *lane) {
    bool finished_one = false;
    lane->has_fresh_tasks = false;
    for (int left = lane->task_count; left > 0 && lane->task_count > 0; left--) {
        struct task *task = lane->first_task;
        lane->first_task = task->next;
        lane->task_count--;
        lane->tasks_running++;
        lane_unlock(lane);
        enum task_result result = task->run(task);
        lane_lock(lane);
        lane->tasks_running--;
        if (result == TASK_DONE)
            finished_one = true;
        else
            lane_queue_task(lane, task, result == TASK_BUSY);
    }
    if (finished_one && unlikely(threads_enabled()))
        wake_own_waiters();
    return finished_one;
}

bool lane_advance(struct lane *lane, const struct request *until) {
    lane_lock(lane);
    bool moved = lane_move_packets(lane, until);
    if (unlikely(lane->task_count))
        moved |= run_tasks(lane);
    lane_unlock(lane);
    return moved;
}

/* Sweeping a lane that its thread still uses would take the lock's bias away, so it gets a moment's grace. */
static bool lane_is_attended(struct lane *lane) {
    if (!threads_enabled())
        return false;
    int64_t now = clock_nanoseconds();
    if (now < load_relaxed(&lane->attended_until))
        return true;
    uint32_t visits = load_relaxed(&lane->visits);
    if (visits == load_relaxed(&lane->visits_swept))
        return biased_lock_seems_held(&lane->lock);
    store_relaxed(&lane->visits_swept, visits);
    store_relaxed(&lane->attended_until, now + GRACE_NS);
    return true;
}

bool progress_sweep(uint64_t own) {
    bool moved = false;
    uint64_t swept = own;
    if (jobs_need_watching())
        jobs_look_for_dead();
    for (uint32_t i = 0, count = load_acquire(&lane_count); i < count; i++) {
        struct lane *lane = lanes[i];
        if (!(own & lane_event(lane))) {
            if (lane->is_private || lane_is_attended(lane))
                continue;
            moved |= lane_advance(lane, NULL);
            swept |= lane_event(lane);
        }
        if (unlikely(peers_failure_count() || peers_departure_count())) {
            lane_lock(lane);
            moved |= lane_notice_failures(lane) | lane_notice_departures(lane);
            lane_unlock(lane);
        }
    }
    notices_look(swept);
    return (flow_is_holding_back() && flow_relieve(false)) || moved;
}

bool progress_lane(struct lane *lane) {
    lane_visit(lane);
    return lane_advance(lane, NULL);
}

static bool poll_for_test(struct lane *lane) {
    bool moved = progress_lane(lane);
    if (load_relaxed(&lane->visits) % FAILED_POLLS_PER_SWEEP == 0)
        moved |= progress_sweep(lane_event(lane));
    return moved;
}

void progress_poll(struct lane *lane) {
    if (!poll_for_test(lane) && peers_outnumber_cpus())
        sched_yield();
}

/* A test looks at every request, and a pass takes only a ring's worth of packets. So a test of many goes on
 * while packets keep coming, or a loop of them would take quadratic time. */
static void keep_polling(struct lane *lane, int passes) {
    int patience = peers_outnumber_cpus() ? 1 : IDLE_POLLS_IN_TEST;
    for (int idle = 0; passes > 0 && idle <= patience;) {
        if (progress_lane(lane)) {
            idle = 0;
            passes--;
        } else if (++idle == 1 && peers_outnumber_cpus()) {
            sched_yield();
        }
    }
}

NOINLINE void progress_poll_requests(struct request *const *requests, int count) {
    uint64_t polled = 0;
    bool moved = false;
    for (int i = 0; i < count; i++) {
        struct request *request = requests[i];
        if (request && !request_is_done(request) && !(polled & lane_event(request->lane))) {
            polled |= lane_event(request->lane);
            if (poll_for_test(request->lane)) {
                moved = true;
                keep_polling(request->lane, count / REQUESTS_PER_PASS);
            }
        }
        if (request) {
            request_poll(request);
            moved |= request_is_done(request);
        }
    }
    if (!moved && peers_outnumber_cpus())
        sched_yield();
}

void progress_everywhere(void) {
    for (uint32_t i = 0, count = load_acquire(&lane_count); i < count; i++)
        if (!lanes[i]->is_private)
            lane_advance(lanes[i], NULL);
}
