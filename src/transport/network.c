/* Starting the network, polling a lane's channels, and ending them. */
#include "transport/channel.h"

#include "base/abort.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "boot/address.h"
#include "boot/wire/secret.h"
#include "transport/fabric.h"
#include "transport/plugin.h"
#include "transport/tcp/connect.h"
#include "transport/tcp/socket.h"
#include "transport/tcp/stream.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

enum {
    STREAK_TO_LEAVE_EPOLL = 16,
    POLLS_UNTIL_NOT_BUSY = 256,
    POLLS_PER_FULL_LOOK = 8,
    POLLS_PER_LOOK_AT_LINGERING = 16,
    EVENTS_PER_POLL = 32,
    POLLS_PER_READ_BESIDE_FABRIC = 64
};

const struct network_handlers *network_handlers;
_Atomic bool network_is_stopped;
_Atomic uint32_t network_departures;

static pid_t keepers_process;

/* Valgrind reports the memory of a thread that still runs as possibly lost. */
__attribute__((destructor)) static void end_keeper_at_exit(void) {
    if (keepers_process == getpid() && atomic_load(&network_is_stopped) && !abort_is_under_way())
        keeper_end();
}

int network_start_thread(void) {
    return keeper_start();
}

void network_start(const struct network_handlers *handlers) {
    network_handlers = handlers;
    if ((errno = keeper_start()))
        log_fatal("cannot start the thread that keeps the network's connections: %m");
    keepers_process = getpid();
    plugin_choose(fabric_close_at_exit);
    connect_prepare(plugin_label());
    if (job.node_count > 1) {
        boot_address_publish(network_address());
        connect_hear_launcher();
    } else { /* only other jobs will call, and they get each process's secret with its address */
        secret_random_bytes(job.secret, sizeof job.secret);
    }
    connect_start_answering(); /* only now is the secret known under every launcher */
    if (job.rank == 0)
        log_verbose("transport between nodes: %s", network_address());
}

struct channel *network_channel(uint32_t lane, struct process_name peer, uint32_t remote_lane, void *owner) {
    struct channel *channel = channel_find(lane, peer, remote_lane);
    channel->owner = owner;
    if (driver)
        fabric_open_path(channel);
    connect_dial(channel);
    return channel;
}

/* Reading. No lock is held, since handlers send. */

void channel_expect_bulk(struct channel *channel, uint32_t receive, void *to, int64_t bytes) {
    struct bulk *bulk =
        memory_copy(&(struct bulk){.data = to, .left = bytes, .receive = receive}, sizeof *bulk);
    if (fabric_reaches(channel))
        fabric_post_bulk(channel, bulk);
    else
        list_append(&channel->in.bulks, &bulk->in_queue);
}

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

static void channel_close(struct channel *channel) {
    struct port *port = channel->port;
    if (channel->is_read) {
        forget_busy(port);
        epoll_ctl(port->epoll, EPOLL_CTL_DEL, channel->fd, NULL);
        channel->is_read = false;
        port->read_count--;
    }
    pthread_mutex_lock(&port->lock);
    stream_close(channel);
    channel_flush(channel);
    pthread_mutex_unlock(&port->lock);
}

void channel_abandon(struct channel *channel) {
    channel_close(channel);
    pthread_mutex_lock(&channel->port->lock);
    if (channel->path)
        fabric_abandon(channel);
    pthread_mutex_unlock(&channel->port->lock);
}

void channel_end(struct channel *channel, int failure) {
    if (failure == EPROTO) {
        channel_abandon(channel);
        channel->peer_has_stopped = false;
    } else {
        channel_close(channel); /* what it sent over a fabric may still be on its way */
    }
    failure = failure ? failure : channel->failure;
    if (failure == EPROTO)
        channel_lose(channel, text_format("it sent a malformed packet from %s", channel->host));
    else if (failure && failure != ECONNRESET && failure != EPIPE)
        channel_lose_link(channel, failure);
    else if (!channel_peer_may_leave(channel))
        channel_lose(channel,
                     text_format("it closed its connection from %s without finalizing", channel->host));
    atomic_fetch_add(&network_departures, 1);
}

static bool channel_read(struct channel *channel) {
    int failure = 0;
    enum stream_result result = stream_read(channel, &failure);
    if (result == STREAM_ENDED)
        channel_end(channel, failure);
    else if (result == STREAM_READ)
        note_busy(channel);
    return result != STREAM_EMPTY;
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

static bool channel_is_drained(struct channel *channel) {
    return (!channel->path || fabric_is_drained(channel)) && stream_is_drained(channel);
}

static void release_if_drained(struct channel *channel) {
    struct port *port = channel->port;
    pthread_mutex_lock(&port->lock);
    /* One that is dialling waits, or the peer might take a connection that ends at once for a failure. */
    bool is_done = channel_is_drained(channel) && (channel->fd >= 0 || channel->is_broken || channel->loss);
    pthread_mutex_unlock(&port->lock);
    if (!is_done)
        return;
    channel_abandon(channel);
    pthread_mutex_lock(&port->lock);
    is_done = !channel->path || fabric_close_path(channel);
    pthread_mutex_unlock(&port->lock);
    if (is_done) {
        list_remove(&channel->in_lingering);
        channel_release(channel);
    }
}

static void release_lingering(struct port *port) {
    list_each_safe (node, &port->lingering)
        release_if_drained(container_of(node, struct channel, in_lingering));
}

void channel_hang_up(struct channel *channel) {
    channel_supersede(channel);
    channel->owner = NULL;
    list_append(&channel->port->lingering, &channel->in_lingering);
    pthread_mutex_lock(&channel->port->lock);
    channel->is_hung_up = true;
    channel_flush(channel);
    pthread_mutex_unlock(&channel->port->lock);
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

/* Stopping */

static void tell_state(struct port *port) {
    pthread_mutex_lock(&port->lock);
    list_each (node, &port->channels) {
        struct channel *channel = container_of(node, struct channel, in_port);
        channel_flush(channel);
        if (channel->fd >= 0)
            socket_acknowledge_now(channel->fd);
    }
    pthread_mutex_unlock(&port->lock);
}

void network_set_stopped(bool is_stopped) {
    if (atomic_exchange(&network_is_stopped, is_stopped) != is_stopped)
        ports_each(tell_state);
}

bool channel_peer_has_stopped(const struct channel *channel) {
    return channel->peer_has_stopped;
}

bool channel_has_ended(struct channel *channel, bool for_good) {
    pthread_mutex_lock(&channel->port->lock);
    bool has_ended = channel->peer_has_stopped && (channel->is_broken || (!for_good && !channel->path));
    pthread_mutex_unlock(&channel->port->lock);
    return has_ended;
}

bool channel_has_connected(struct channel *channel) {
    pthread_mutex_lock(&channel->port->lock);
    bool has_connected = channel->host[0] != '\0';
    pthread_mutex_unlock(&channel->port->lock);
    return has_connected;
}

bool network_is_drained(uint32_t lane) {
    struct port *port = port_of(lane);
    bool is_drained = true;
    pthread_mutex_lock(&port->lock);
    port->polls_until_read = 0;
    list_each (node, &port->channels)
        is_drained &= channel_is_drained(container_of(node, struct channel, in_port));
    pthread_mutex_unlock(&port->lock);
    return is_drained;
}
