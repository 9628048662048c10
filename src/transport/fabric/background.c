/* Progress on a fabric by the network thread, for a lane that is not being polled.
 *
 * A peer that is finalizing waits until its batches are acknowledged, and asks for that by TCP. While such a
 * request is open, or may lie unread on a socket, the network thread receives batches into a backlog and
 * acknowledges them, as a kernel does for TCP. */
#include "transport/fabric/state.h"

#include <poll.h>

#define MOST_BACKLOG_BYTES (16 * MIB)
#define FIRST_PAUSE (4 * MILLISECOND) /* usually the lane has polled by then */
#define SHORTEST_PAUSE (500 * MICROSECOND)
#define LONGEST_PAUSE (100 * MILLISECOND)

static bool fill_backlog(struct fabric *fabric) {
    bool moved = fabric_progress(fabric->set);
    for (; !list_is_empty(&fabric->arrived); moved = true) {
        struct fabric_request *batch = request_in_queue(fabric->arrived.next);
        list_leave(&batch->in_queue);
        batch_keep_copy(&fabric->backlog, batch->operation.buffer, batch->received);
        fabric->backlog_bytes += (int64_t)(sizeof(struct batch_copy) + batch->received);
        fabric_post_later(batch);
    }
    return moved;
}

/* With a full backlog every peer gets at least one acknowledgement, or it would report the fabric as
 * broken. */
static void send_unasked_acks(struct fabric *fabric) {
    bool is_full = fabric->backlog_bytes >= MOST_BACKLOG_BYTES;
    for (uint32_t i = 0; i < fabric->path_count; i++) {
        struct fabric_path *path = fabric->paths[i];
        if (path && (path->last_ack != path->received || (is_full && !path->has_sent_ack)))
            path_send_ack(path);
    }
}

/* A new connection is on the ready list until the lane adds it to the epoll set. */
static bool may_be_awaited(const struct fabric *fabric) {
    return fabric->acks_owed || load_acquire(&fabric->set->has_ready) ||
           poll(&(struct pollfd){fabric->sockets, POLLIN, 0}, 1, 0);
}

/* Nobody waits for a process that has stopped, and its libraries may be closing down. */
static bool receive_for_lane(struct fabric *fabric) {
    if (atomic_load(&network_is_stopped) || pthread_mutex_trylock(&fabric->set->lock) != 0)
        return false;
    bool moved = fabric->backlog_bytes < MOST_BACKLOG_BYTES && fill_backlog(fabric);
    send_unasked_acks(fabric);
    pthread_mutex_unlock(&fabric->set->lock);
    if (moved)
        network_handlers->wake(fabric->set->lane);
    return moved;
}

void fabric_run_in_background(struct net_event *event) {
    struct fabric *fabric = container_of(event, struct fabric, background);
    uint32_t polls = load_relaxed(&fabric->set->polls);
    if (!fabric->pause)
        fabric->pause = FIRST_PAUSE;
    else if (!may_be_awaited(fabric))
        fabric->pause = 0;
    else if (polls == fabric->polls_seen && receive_for_lane(fabric))
        fabric->pause = SHORTEST_PAUSE;
    else
        fabric->pause = min64(2 * fabric->pause, LONGEST_PAUSE);
    fabric->polls_seen = polls;
    if (fabric->pause)
        net_event_schedule(event, fabric->pause);
    else
        net_event_watch(event, fabric->sockets, EPOLLIN);
}

void fabric_schedule_background(struct channel_set *set) {
    net_event_schedule(&set->fabric->background, FIRST_PAUSE);
}
