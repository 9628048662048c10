/* Polling a lane's channels. No lock is held while packets are delivered, since their handlers send. */
#include "transport/dispatch/dispatch.h"

#include "base/log.h"

#include <stdlib.h>

enum {
    STREAK_TO_LEAVE_EPOLL = 16,
    POLLS_UNTIL_NOT_BUSY = 256,
    POLLS_PER_FULL_LOOK = 8,
    POLLS_PER_LOOK_AT_LINGERING = 16,
    EVENTS_PER_POLL = 32,
    POLLS_PER_READ_BESIDE_FABRIC = 64
};

static void watch_socket(struct channel *channel) {
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = channel};
    if (epoll_ctl(channel->port->epoll, EPOLL_CTL_ADD, channel->fd, &event) != 0)
        log_fatal("cannot watch the connection to rank %d: %m", channel->peer.rank);
}

static void forget_busy(struct port *port) {
    if (port->busy && port->busy_streak == STREAK_TO_LEAVE_EPOLL)
        watch_socket(port->busy);
    port->busy = NULL;
    port->busy_streak = 0;
}

/* A socket that is in an epoll set pays for that with each packet, even if nobody asks the set. Beside a
 * fabric it stays, since the keeper watches the set for a lane that is away. */
static void note_busy(struct channel *channel) {
    struct port *port = channel->port;
    if (port->busy != channel)
        forget_busy(port);
    port->busy = channel;
    port->polls_when_busy = load_relaxed(&port->polls);
    if (!port->fabric && port->busy_streak < STREAK_TO_LEAVE_EPOLL &&
        ++port->busy_streak == STREAK_TO_LEAVE_EPOLL)
        epoll_ctl(port->epoll, EPOLL_CTL_DEL, channel->fd, NULL);
}

static bool channel_read(struct channel *channel) {
    int failure = 0;
    enum stream_result result = stream_read(channel, frame_dispatch, &failure);
    if (result == STREAM_ENDED)
        channel_end(channel, failure);
    else if (result == STREAM_READ)
        note_busy(channel);
    return result != STREAM_EMPTY;
}

void channel_stop_reading(struct channel *channel) {
    if (!channel->is_read)
        return;
    forget_busy(channel->port);
    epoll_ctl(channel->port->epoll, EPOLL_CTL_DEL, channel->fd, NULL);
    channel->is_read = false;
    channel->port->read_count--;
}

static void start_reading(struct channel *channel) {
    watch_socket(channel);
    channel->is_read = true;
    channel->port->read_count++;
}

/* Called and returns with the port's lock. */
static void channel_take_news(struct channel *channel) {
    struct port *port = channel->port;
    bool is_new = channel->fd >= 0 && !channel->is_read,
         is_lost = channel->loss_is_due && !channel_peer_may_leave(channel);
    struct list finished;
    if (channel->path)
        fabric_confirm_if_due(channel);
    list_move_all(&channel->finished_bulks, &finished);
    channel->loss_is_due = false;
    list_leave(&channel->in_news);
    pthread_mutex_unlock(&port->lock);

    if (!channel->owner && !channel->is_hung_up)
        network_handlers->called(port->lane, channel->peer, channel->remote_lane);
    if (!channel->owner && !channel->is_hung_up)
        channel_hang_up(channel);
    if (is_new)
        start_reading(channel);
    list_each_safe (node, &finished) {
        struct bulk *bulk = container_of(node, struct bulk, in_queue);
        if (channel->owner && bulk->send)
            network_handlers->bulk_sent(channel->owner, bulk->send);
        else if (channel->owner)
            network_handlers->bulk_received(channel->owner, bulk->receive);
        free(bulk);
    }
    if (is_lost && channel->owner)
        network_handlers->lost(channel->owner, channel->loss);
    pthread_mutex_lock(&port->lock);
}

static bool port_do_chores(struct port *port) {
    if (likely(!load_relaxed(&port->has_unsent) && !load_acquire(&port->has_news)))
        return false;
    pthread_mutex_lock(&port->lock);
    bool moved = port_flush(port);
    for (; !list_is_empty(&port->news); moved = true)
        channel_take_news(container_of(port->news.next, struct channel, in_news));
    store_relaxed(&port->has_news, false);
    pthread_mutex_unlock(&port->lock);
    return moved;
}

/* Reading the busy channel directly saves a system call on the path of each message. */
static bool port_read(struct port *port, uint32_t polls) {
    if (port->read_count > 1 && polls - port->polls_when_busy > POLLS_UNTIL_NOT_BUSY)
        forget_busy(port);
    bool moved = port->busy && channel_read(port->busy);
    if (port->read_count == (port->busy != NULL) || (moved && polls % POLLS_PER_FULL_LOOK))
        return moved;
    struct epoll_event events[EVENTS_PER_POLL];
    int count = socket_poll(port->epoll, events, EVENTS_PER_POLL);
    for (int i = 0; i < count; i++)
        moved |= channel_read(events[i].data.ptr);
    return moved;
}

static bool port_read_beside_fabric(struct port *port, uint32_t polls) {
    bool moved = false;
    if (port->unswitched_count || --port->polls_until_read <= 0) {
        moved = port_read(port, polls);
        port->polls_until_read = moved ? 0 : POLLS_PER_READ_BESIDE_FABRIC;
    }
    return fabric_poll(port) || moved;
}

/* Reading takes a busy socket out of the watched set, and undoes a fabric's arming. If the keeper has had no
 * CPU meanwhile it never sees that anything came, so the reader tells whoever armed the lane. */
static void end_arming(struct port *port) {
    port->is_armed = false;
    network_handlers->wake(port->lane);
}

bool network_poll(uint32_t lane) {
    struct port *port = port_of(lane);
    uint32_t polls = load_relaxed(&port->polls) + 1;
    store_relaxed(&port->polls, polls);
    bool moved = port_do_chores(port);
    port->is_delivering = true;
    bool has_read = port->fabric ? port_read_beside_fabric(port, polls) : port_read(port, polls);
    port->is_delivering = false;
    if (has_read)
        port_do_chores(port);
    if (has_read && unlikely(port->is_armed))
        end_arming(port);
    if (unlikely(!list_is_empty(&port->lingering)) && (has_read || polls % POLLS_PER_LOOK_AT_LINGERING == 0))
        release_lingering(port);
    return moved || has_read;
}

void network_arm(uint32_t lane) {
    struct port *port = port_of(lane);
    port->is_armed = true;
    forget_busy(port);
    keeper_watch(&port->wake, port->epoll, EPOLLIN);
    pthread_mutex_lock(&port->lock);
    port_watch_full_sockets(port);
    port->polls_until_read = 0;
    if (port->fabric)
        fabric_arm(port);
    pthread_mutex_unlock(&port->lock);
}
