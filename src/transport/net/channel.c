#include "transport/net/channel.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

enum { BUCKETS = 4096 };

const struct network_handlers *network_handlers;
void (*port_send_rest)(struct chore *);
_Atomic bool network_is_stopped;
_Atomic uint32_t network_departures;

static pthread_mutex_t tables_lock = PTHREAD_MUTEX_INITIALIZER;
static struct port *_Atomic ports[NETWORK_LANES];
static struct channel *buckets[BUCKETS];

static void wake_lane(struct chore *chore) {
    network_handlers->wake(container_of(chore, struct port, wake)->lane);
}

static struct port *port_new(uint32_t lane) {
    struct port *port = memory_aligned(sizeof *port);
    port->lane = lane;
    port->epoll = epoll_create1(EPOLL_CLOEXEC);
    if (port->epoll < 0)
        log_fatal("cannot make a set of network connections: %m");
    port->wake.run = wake_lane;
    port->send_rest.run = port_send_rest;
    pthread_mutex_init(&port->lock, NULL);
    list_init(&port->channels);
    list_init(&port->unsent);
    list_init(&port->news);
    list_init(&port->lingering);
    return port;
}

struct port *port_of(uint32_t lane) {
    if (unlikely(!load_acquire(&ports[lane]))) {
        pthread_mutex_lock(&tables_lock);
        if (!load_relaxed(&ports[lane]))
            atomic_store(&ports[lane], port_new(lane));
        pthread_mutex_unlock(&tables_lock);
    }
    return load_relaxed(&ports[lane]);
}

void ports_each(void (*visit)(struct port *)) {
    for (int lane = 0; lane < NETWORK_LANES; lane++)
        if (atomic_load(&ports[lane]))
            visit(load_relaxed(&ports[lane]));
}

static struct channel *channel_new(struct port *port, struct process_name peer, uint32_t remote_lane) {
    struct channel *channel = memory_aligned(sizeof *channel);
    channel->port = port;
    channel->peer = peer;
    channel->remote_lane = remote_lane;
    channel->fd = -1;
    list_init(&channel->out.bulks);
    list_init(&channel->out.lent_bulks);
    list_init(&channel->in.bulks);
    list_init(&channel->in_unsent);
    list_init(&channel->in_news);
    list_init(&channel->finished_bulks);
    pthread_mutex_lock(&port->lock);
    list_append(&port->channels, &channel->in_port);
    pthread_mutex_unlock(&port->lock);
    return channel;
}

static struct channel **bucket_of(uint32_t lane, struct process_name peer) {
    return &buckets[(peer.job + (uint32_t)peer.rank + (uint64_t)lane * 521) % BUCKETS];
}

struct channel *channel_find(uint32_t lane, struct process_name peer, uint32_t remote_lane) {
    struct port *port = port_of(lane);
    pthread_mutex_lock(&tables_lock);
    struct channel **place = bucket_of(lane, peer);
    while (*place && !((*place)->port == port && name_equals((*place)->peer, peer) &&
                       (*place)->remote_lane == remote_lane))
        place = &(*place)->same_hash;
    if (!*place)
        *place = channel_new(port, peer, remote_lane);
    struct channel *channel = *place;
    pthread_mutex_unlock(&tables_lock);
    return channel;
}

void channel_supersede(struct channel *channel) {
    pthread_mutex_lock(&tables_lock);
    struct channel **place = bucket_of(channel->port->lane, channel->peer);
    while (*place && *place != channel)
        place = &(*place)->same_hash;
    if (*place)
        *place = channel->same_hash;
    pthread_mutex_unlock(&tables_lock);
}

void channel_post_news(struct channel *channel) {
    struct port *port = channel->port;
    if (list_is_empty(&channel->in_news) && !channel->is_released)
        list_append(&port->news, &channel->in_news);
    store_release(&port->has_news, true);
    network_handlers->wake(port->lane);
}

void channel_note_unsent(struct channel *channel) {
    if (!list_is_empty(&channel->in_unsent) || channel->fd < 0)
        return;
    list_append(&channel->port->unsent, &channel->in_unsent);
    store_relaxed(&channel->port->has_unsent, true);
}

void port_call_keeper(struct port *port) {
    if (!load_relaxed(&port->send_rest.due))
        keeper_schedule(&port->send_rest, LANE_PATIENCE);
}

static void report_loss(struct chore *chore) {
    struct channel *channel = container_of(chore, struct channel, report);
    pthread_mutex_lock(&channel->port->lock);
    channel->loss_is_due = true;
    channel_post_news(channel);
    pthread_mutex_unlock(&channel->port->lock);
}

void channel_note_loss(struct channel *channel, char *reason) {
    if (channel->loss) {
        free(reason);
        return;
    }
    channel->loss = reason;
    channel->report.run = report_loss;
    keeper_schedule_timeout(&channel->report, LOSS_GRACE);
}

void channel_lose(struct channel *channel, char *reason) {
    pthread_mutex_lock(&channel->port->lock);
    channel_note_loss(channel, reason);
    pthread_mutex_unlock(&channel->port->lock);
}

void channel_lose_contact(struct channel *channel, char *reason) {
    if (channel->peer.job == job.id)
        log_fatal("cannot reach rank %d: %s", channel->peer.rank, reason);
    channel_lose(channel, reason);
}

void channel_lose_link(struct channel *channel, int failure) {
    if (!channel->peer_has_stopped)
        channel_lose_contact(
            channel, text_format("the connection to %s was lost: %s", channel->host, strerror(failure)));
}
