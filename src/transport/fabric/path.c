/* A channel's path over the fabric: exchanging endpoints, acknowledging messages, and closing. */
#include "transport/fabric/state.h"

#include "base/memory.h"
#include "base/settings.h"
#include "base/text.h"
#include "transport/tcp/stream.h"

#include <stdlib.h>
#include <string.h>

enum { CHECKS_PER_TIMEOUT = 9 };

void path_fail(struct fabric_path *path, const char *failure) {
    if (!path->is_abandoned)
        channel_note_loss(path->channel, text_format("the fabric failed on the way to %s: %s",
                                                     path->channel->host, failure));
}

/* Sends a frame by TCP. Returns false if there is no room. */
static bool send_frame(struct fabric_path *path, enum net_frame_kind kind, const void *payload,
                       size_t bytes) {
    bool fits = stream_add_frame(path->channel, kind, payload, bytes);
    stream_flush(path->channel);
    return fits;
}

static bool send_count(struct fabric_path *path, enum net_frame_kind kind, uint32_t messages) {
    return send_frame(path, kind, &(struct ack_frame){messages}, sizeof(struct ack_frame));
}

void fabric_open_path(struct channel *channel, void (*on_malformed)(struct channel *)) {
    struct channel_set *set = channel->set;
    struct fabric *fabric = set->fabric ? set->fabric : fabric_new(set);
    if (!fabric)
        return;
    struct fabric_path *path = memory_zeroed(1, sizeof *path);
    path->channel = channel;
    list_init(&path->payloads);
    list_init(&path->early_batches);
    struct endpoint_frame frame = {text_hash(plugin_name()), fabric->salt, fabric->facts.largest_message,
                                   fabric->path_count};
    set->unswitched_count++;

    size_t bytes = sizeof frame + fabric->facts.address_bytes;
    char *payload = memory_alloc(bytes);
    memcpy(payload, &frame, sizeof frame);
    memcpy(payload + sizeof frame, fabric->facts.address, fabric->facts.address_bytes);
    pthread_mutex_lock(&set->lock);
    set->fabric = fabric;
    fabric->on_malformed = on_malformed;
    fabric->paths = memory_resize(fabric->paths, fabric->path_count + 1, sizeof(void *));
    channel->path = fabric->paths[fabric->path_count++] = path;
    fabric_schedule_background(set);
    send_frame(path, FRAME_ENDPOINT, payload, bytes);
    pthread_mutex_unlock(&set->lock);
    free(payload);
}

/* With a peer on another fabric, the channel stays on TCP. */
static bool path_connect(struct fabric_path *path, const struct net_frame *frame) {
    path->to = frame->endpoint;
    if (path->to.transport != text_hash(plugin_name()))
        return true;
    if (path->to.largest_message < sizeof(struct batch_buffer) || path->to.largest_message > LARGEST_MESSAGE)
        return false;
    const char *failure =
        driver->connect(path->channel->set->fabric->endpoint, frame->rest, frame->rest_bytes, &path->peer);
    if (failure)
        path_fail(path, failure);
    path->is_connected = !failure;
    return failure || send_frame(path, FRAME_SWITCH, NULL, 0);
}

/* A process with no fabric does not answer, which leaves the channel on TCP. */
bool fabric_handle_endpoint(struct channel *channel, const struct net_frame *frame) {
    pthread_mutex_lock(&channel->set->lock);
    bool is_sound = !channel->path || path_connect(channel->path, frame);
    pthread_mutex_unlock(&channel->set->lock);
    return is_sound;
}

bool fabric_handle_switch(struct channel *channel, const struct net_frame *frame) {
    (void)frame;
    channel->set->unswitched_count -= !channel->path->has_switched;
    channel->path->has_switched = true;
    return path_deliver_early_batches(channel->path);
}

bool fabric_reaches(const struct channel *channel) {
    return channel->path && channel->path->is_connected;
}

bool fabric_carries(const struct channel *channel) {
    return fabric_reaches(channel) && !channel->is_broken;
}

static void schedule_check(struct channel *channel) {
    net_event_schedule_timeout(&channel->fabric_check,
                               settings.network_timeout * SECOND / (CHECKS_PER_TIMEOUT + 1));
}

/* A library may retry forever to reach a peer with no route to it. The acknowledgement may also be among the
 * unread input, so only checks that find none count. */
static void check_first_batch(struct net_event *event) {
    struct channel *channel = container_of(event, struct channel, fabric_check);
    pthread_mutex_lock(&channel->set->lock);
    struct fabric_path *path = channel->path;
    bool is_open =
        path && !path->has_received_ack && channel->fd >= 0 && !channel->loss && !channel->peer_has_stopped;
    bool has_failed = is_open && !socket_unread_bytes(channel->fd) && ++path->checks == CHECKS_PER_TIMEOUT;
    pthread_mutex_unlock(&channel->set->lock);
    if (has_failed)
        channel_lose_contact(channel,
                             text_format("TCP gets to %s, but %s did not within TERN_NETWORK_TIMEOUT; choose "
                                         "another interface for it, or set TERN_TRANSPORT=tcp",
                                         channel->host, plugin_name()));
    else if (is_open)
        schedule_check(channel);
}

void path_await_first_ack(struct channel *channel) {
    channel->fabric_check.run = check_first_batch;
    if (send_count(channel->path, FRAME_ACK_REQUEST, 1))
        schedule_check(channel);
}

static void set_owes_ack(struct fabric_path *path, bool owes) {
    path->channel->set->fabric->acks_owed += owes - path->owes_ack;
    path->owes_ack = owes;
}

static bool can_ack(const struct fabric_path *path) {
    return (int32_t)(path->received - path->to_ack) >= 0;
}

void path_send_ack(struct fabric_path *path) {
    if (!send_count(path, FRAME_ACK, path->received))
        return;
    path->last_ack = path->received;
    path->has_sent_ack = true;
    if (can_ack(path))
        set_owes_ack(path, false);
}

void fabric_ack_if_due(struct channel *channel) {
    if (channel->path->owes_ack && can_ack(channel->path))
        path_send_ack(channel->path);
}

bool fabric_handle_ack_request(struct channel *channel, const struct net_frame *frame) {
    pthread_mutex_lock(&channel->set->lock);
    channel->path->to_ack = frame->ack.messages;
    set_owes_ack(channel->path, true);
    fabric_ack_if_due(channel);
    if (channel->path->owes_ack)
        fabric_schedule_background(channel->set);
    pthread_mutex_unlock(&channel->set->lock);
    return true;
}

bool fabric_handle_ack(struct channel *channel, const struct net_frame *frame) {
    pthread_mutex_lock(&channel->set->lock);
    channel->path->acked = frame->ack.messages;
    channel->path->has_received_ack = true;
    pthread_mutex_unlock(&channel->set->lock);
    return true;
}

bool fabric_is_drained(struct channel *channel) {
    struct fabric_path *path = channel->path;
    if (channel->is_broken || channel->loss || channel->peer_has_stopped)
        return true;
    fabric_flush(channel);
    if (path->acked != path->sent && path->asked != path->sent &&
        send_count(path, FRAME_ACK_REQUEST, path->sent))
        path->asked = path->sent;
    return path->acked == path->sent;
}

void fabric_abandon(struct channel *channel) {
    struct fabric *fabric = channel->set->fabric;
    channel->path->is_abandoned = true;
    set_owes_ack(channel->path, false);
    list_each_safe (node, &channel->path->payloads) {
        struct fabric_request *request = container_of(node, struct fabric_request, in_path);
        if (list_is_empty(&request->in_queue))
            driver->cancel(fabric->endpoint, &request->operation);
    }
    fabric_post_waiting(fabric);
}

bool fabric_close_path(struct channel *channel) {
    struct fabric_path *path = channel->path;
    struct fabric *fabric = channel->set->fabric;
    if (path->batches_in_flight || !list_is_empty(&path->payloads))
        return false;
    bool is_shared = false; /* with a channel that superseded this one */
    for (uint32_t i = 0; i < fabric->path_count; i++) {
        const struct fabric_path *other = fabric->paths[i];
        if (other == path)
            fabric->paths[i] = NULL;
        else
            is_shared |= other && other->is_connected && other->peer == path->peer;
    }
    if (path->is_connected && !is_shared)
        driver->disconnect(fabric->endpoint, path->peer);
    channel->set->unswitched_count -= !path->has_switched;
    list_each_safe (node, &path->early_batches)
        free(container_of(node, struct batch_copy, in_queue));
    free(path);
    channel->path = NULL;
    return true;
}
