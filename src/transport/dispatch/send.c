/* When a channel's output is written, and whether by the lane or by the keeper. */
#include "transport/dispatch/dispatch.h"

#include "base/clock.h"
#include "base/memory.h"

/* A write costs as much as a hundred small packets. So once several have come in a row with no poll between,
 * the next ones wait for the lane's next poll, for enough company, or at the longest for the keeper. */
enum { BURST_BEFORE_HOLDING = 3, MOST_BYTES_HELD = 16 * 1024 };
#define LONGEST_GAP_IN_BURST (2 * MICROSECOND)
#define LONGEST_HOLD (200 * MICROSECOND)

bool channel_flush(struct channel *channel) {
    struct port *port = channel->port;
    bool wrote = stream_flush(channel);
    if (channel->is_filling)
        return false;
    channel->is_held = false;
    if (channel->path)
        wrote |= fabric_flush(channel);
    if (!list_is_empty(&channel->in_unsent) && !stream_has_unsent(channel)) {
        list_leave(&channel->in_unsent);
        store_relaxed(&port->has_unsent, !list_is_empty(&port->unsent));
    }
    return wrote;
}

bool port_flush(struct port *port) {
    bool wrote = false;
    list_each_safe (node, &port->unsent)
        wrote |= channel_flush(container_of(node, struct channel, in_unsent));
    return wrote;
}

void port_watch_full_sockets(struct port *port) {
    list_each (node, &port->unsent) {
        const struct channel *channel = container_of(node, struct channel, in_unsent);
        if (!channel->is_filling)
            keeper_watch(&port->send_rest, channel->fd, EPOLLOUT);
    }
}

void send_in_background(struct chore *chore) {
    struct port *port = container_of(chore, struct port, send_rest);
    if (pthread_mutex_trylock(&port->lock) != 0) {
        keeper_schedule(chore, LONGEST_HOLD);
        return;
    }
    bool wrote = port_flush(port);
    if (load_relaxed(&port->polls) == port->polls_seen) {
        port_watch_full_sockets(port);
        wrote |= port->fabric && fabric_progress(port);
    }
    if (fabric_is_sending(port))
        keeper_schedule(chore, wrote ? LONGEST_HOLD : LANE_PATIENCE);
    port->polls_seen = load_relaxed(&port->polls);
    pthread_mutex_unlock(&port->lock);
    if (wrote)
        network_handlers->wake(port->lane);
}

static void *find_room(struct channel *channel, uint32_t bytes) {
    return fabric_carries(channel) ? fabric_reserve(channel, bytes) : stream_reserve(channel, bytes);
}

void *channel_reserve(struct channel *channel, uint32_t bytes) {
    pthread_mutex_lock(&channel->port->lock);
    void *payload = find_room(channel, bytes);
    if (!payload && channel_flush(channel))
        payload = find_room(channel, bytes);
    channel->is_filling = payload != NULL;
    pthread_mutex_unlock(&channel->port->lock);
    return payload;
}

static bool continues_burst(struct channel *channel) {
    uint32_t polls = load_relaxed(&channel->port->polls);
    bool continues = polls == channel->polls_at_commit &&
                     (!channel->burst || clock_nanoseconds() - channel->last_commit < LONGEST_GAP_IN_BURST);
    channel->polls_at_commit = polls;
    channel->burst = continues ? channel->burst + 1 : 0;
    return channel->burst >= BURST_BEFORE_HOLDING;
}

void channel_commit(struct channel *channel, struct packet packet, bool more) {
    struct port *port = channel->port;
    pthread_mutex_lock(&port->lock);
    channel->is_filling = false;
    uint32_t held = fabric_carries(channel) ? fabric_commit(channel, packet) : stream_commit(channel, packet);
    bool may_wait = held < MOST_BYTES_HELD && !channel->is_flush_owed;
    if (more || (may_wait && port->is_delivering)) {
        channel_note_unsent(channel);
    } else if (may_wait && continues_burst(channel)) {
        if (!channel->is_held)
            keeper_schedule(&port->send_rest, LONGEST_HOLD);
        channel->is_held = true;
        channel_note_unsent(channel);
    } else {
        channel_flush(channel);
    }
    if (channel->burst)
        channel->last_commit = clock_nanoseconds();
    pthread_mutex_unlock(&port->lock);
}

void channel_send_bulk(struct channel *channel, uint32_t receive, const void *from, int64_t bytes,
                       uint32_t send) {
    struct bulk *bulk = memory_alloc(sizeof *bulk);
    *bulk = (struct bulk){.data = (char *)from, .left = bytes, .receive = receive, .send = send};
    if (fabric_reaches(channel)) {
        fabric_post_bulk(channel, bulk);
        return;
    }
    pthread_mutex_lock(&channel->port->lock);
    list_append(&channel->out.bulks, &bulk->in_queue);
    if (list_is_empty(&channel->in_unsent))
        channel_flush(channel);
    pthread_mutex_unlock(&channel->port->lock);
}

void channel_expect_bulk(struct channel *channel, uint32_t receive, void *to, int64_t bytes) {
    struct bulk *bulk =
        memory_copy(&(struct bulk){.data = to, .left = bytes, .receive = receive}, sizeof *bulk);
    if (fabric_reaches(channel))
        fabric_post_bulk(channel, bulk);
    else
        list_append(&channel->in.bulks, &bulk->in_queue);
}
