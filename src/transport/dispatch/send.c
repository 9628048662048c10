/* When a channel's output is written, and whether by the lane or by the network thread. */
#include "transport/dispatch/dispatch.h"

#include "base/clock.h"
#include "base/memory.h"

/* A write costs as much as a hundred small packets. So after several sends with no poll between, packets are
 * held until the lane's next poll, until MOST_BYTES_HELD have gathered, or for LONGEST_HOLD. */
enum { BURST_BEFORE_HOLDING = 3, MOST_BYTES_HELD = 16 * 1024 };
#define LONGEST_GAP_IN_BURST (2 * MICROSECOND)
#define LONGEST_HOLD (200 * MICROSECOND)

bool channel_flush(struct channel *channel) {
    struct channel_set *set = channel->set;
    bool wrote = stream_flush(channel);
    if (channel->is_filling)
        return false;
    channel->is_held = false;
    if (channel->path)
        wrote |= fabric_flush(channel);
    if (!list_is_empty(&channel->in_unsent) && !stream_has_unsent(channel)) {
        list_leave(&channel->in_unsent);
        store_relaxed(&set->has_unsent, !list_is_empty(&set->unsent));
    }
    return wrote;
}

bool channel_set_flush(struct channel_set *set) {
    bool wrote = false;
    list_each_safe (node, &set->unsent)
        wrote |= channel_flush(container_of(node, struct channel, in_unsent));
    return wrote;
}

void channel_set_watch_full_sockets(struct channel_set *set) {
    list_each (node, &set->unsent) {
        const struct channel *channel = container_of(node, struct channel, in_unsent);
        if (!channel->is_filling)
            net_event_watch(&set->send_later, channel->fd, EPOLLOUT);
    }
}

void send_in_background(struct net_event *event) {
    struct channel_set *set = container_of(event, struct channel_set, send_later);
    if (pthread_mutex_trylock(&set->lock) != 0) {
        net_event_schedule(event, LONGEST_HOLD);
        return;
    }
    bool wrote = channel_set_flush(set);
    if (load_relaxed(&set->polls) == set->polls_seen) {
        channel_set_watch_full_sockets(set);
        wrote |= set->fabric && fabric_progress(set);
    }
    if (fabric_is_sending(set))
        net_event_schedule(event, wrote ? LONGEST_HOLD : BACKGROUND_SEND_DELAY);
    set->polls_seen = load_relaxed(&set->polls);
    pthread_mutex_unlock(&set->lock);
    if (wrote)
        network_handlers->wake(set->lane);
}

static void *find_room(struct channel *channel, uint32_t bytes) {
    return fabric_carries(channel) ? fabric_reserve(channel, bytes) : stream_reserve(channel, bytes);
}

void *channel_reserve(struct channel *channel, uint32_t bytes) {
    pthread_mutex_lock(&channel->set->lock);
    void *payload = find_room(channel, bytes);
    if (!payload && channel_flush(channel))
        payload = find_room(channel, bytes);
    channel->is_filling = payload != NULL;
    pthread_mutex_unlock(&channel->set->lock);
    return payload;
}

static bool continues_burst(struct channel *channel) {
    uint32_t polls = load_relaxed(&channel->set->polls);
    bool continues = polls == channel->polls_at_commit &&
                     (!channel->burst || clock_nanoseconds() - channel->last_commit < LONGEST_GAP_IN_BURST);
    channel->polls_at_commit = polls;
    channel->burst = continues ? channel->burst + 1 : 0;
    return channel->burst >= BURST_BEFORE_HOLDING;
}

void channel_commit(struct channel *channel, struct packet packet, bool more) {
    struct channel_set *set = channel->set;
    pthread_mutex_lock(&set->lock);
    channel->is_filling = false;
    uint32_t held = fabric_carries(channel) ? fabric_commit(channel, packet) : stream_commit(channel, packet);
    bool may_wait = held < MOST_BYTES_HELD && !channel->is_flush_owed;
    if (more || (may_wait && set->is_delivering)) {
        channel_note_unsent(channel);
    } else if (may_wait && continues_burst(channel)) {
        if (!channel->is_held)
            net_event_schedule(&set->send_later, LONGEST_HOLD);
        channel->is_held = true;
        channel_note_unsent(channel);
    } else {
        channel_flush(channel);
    }
    if (channel->burst)
        channel->last_commit = clock_nanoseconds();
    pthread_mutex_unlock(&set->lock);
}

void channel_send_payload(struct channel *channel, uint32_t receive, const void *from, int64_t bytes,
                          uint32_t send) {
    struct rndv_payload *payload = memory_alloc(sizeof *payload);
    *payload = (struct rndv_payload){.data = (char *)from, .left = bytes, .receive = receive, .send = send};
    if (fabric_reaches(channel)) {
        fabric_post_payload(channel, payload);
        return;
    }
    pthread_mutex_lock(&channel->set->lock);
    list_append(&channel->out.payloads, &payload->in_queue);
    if (list_is_empty(&channel->in_unsent))
        channel_flush(channel);
    pthread_mutex_unlock(&channel->set->lock);
}

void channel_expect_payload(struct channel *channel, uint32_t receive, void *to, int64_t bytes) {
    struct rndv_payload *payload =
        memory_copy(&(struct rndv_payload){.data = to, .left = bytes, .receive = receive}, sizeof *payload);
    if (fabric_reaches(channel))
        fabric_post_payload(channel, payload);
    else
        list_append(&channel->in.payloads, &payload->in_queue);
}
