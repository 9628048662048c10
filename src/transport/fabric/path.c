/* A channel's path over the fabric: exchanging endpoints, acknowledging messages, and closing. */
#include "transport/fabric/state.h"

#include "base/memory.h"
#include "base/settings.h"
#include "base/text.h"
#include "transport/tcp/stream.h"

#include <stdlib.h>
#include <string.h>

enum { CHECKS_PER_TIMEOUT = 9 };

void path_fail(struct path *path, const char *failure) {
    if (!path->is_abandoned)
        channel_note_loss(path->channel, text_format("the fabric failed on the way to %s: %s",
                                                     path->channel->host, failure));
}

/* Sends a frame by TCP. Returns false if there is no room. */
static bool path_tell(struct path *path, enum net_frame_kind kind, const void *payload, size_t bytes) {
    bool fits = stream_add_frame(path->channel, kind, payload, bytes);
    stream_flush(path->channel);
    return fits;
}

static bool tell_count(struct path *path, enum net_frame_kind kind, uint32_t messages) {
    return path_tell(path, kind, &(struct ack_frame){messages}, sizeof(struct ack_frame));
}

void fabric_open_path(struct channel *channel, void (*on_malformed)(struct channel *)) {
    struct port *port = channel->port;
    struct fabric *fabric = port->fabric ? port->fabric : fabric_new(port);
    struct path *path = memory_zeroed(1, sizeof *path);
    path->channel = channel;
    list_init(&path->bulks);
    list_init(&path->early_parcels);
    struct endpoint_frame directions = {text_hash(plugin_name()), fabric->salt, fabric->facts.largest_message,
                                        fabric->path_count};
    port->unswitched_count++;

    size_t bytes = sizeof directions + fabric->facts.address_bytes;
    char *payload = memory_alloc(bytes);
    memcpy(payload, &directions, sizeof directions);
    memcpy(payload + sizeof directions, fabric->facts.address, fabric->facts.address_bytes);
    pthread_mutex_lock(&port->lock);
    port->fabric = fabric;
    fabric->on_malformed = on_malformed;
    fabric->paths = memory_resize(fabric->paths, fabric->path_count + 1, sizeof(void *));
    channel->path = fabric->paths[fabric->path_count++] = path;
    fabric_call_deputy(port);
    path_tell(path, FRAME_ENDPOINT, payload, bytes);
    pthread_mutex_unlock(&port->lock);
    free(payload);
}

/* With a peer on another fabric, the channel stays on TCP. */
static bool path_connect(struct path *path, const struct net_frame *frame) {
    path->to = frame->endpoint;
    if (path->to.transport != text_hash(plugin_name()))
        return true;
    if (path->to.largest_message < sizeof(struct contents) || path->to.largest_message > LARGEST_MESSAGE)
        return false;
    const char *failure =
        driver->connect(path->channel->port->fabric->endpoint, frame->rest, frame->rest_bytes, &path->peer);
    if (failure)
        path_fail(path, failure);
    path->is_connected = !failure;
    return failure || path_tell(path, FRAME_SWITCH, NULL, 0);
}

/* A process with no fabric does not answer, which leaves the channel on TCP. */
bool fabric_handle_endpoint(struct channel *channel, const struct net_frame *frame) {
    pthread_mutex_lock(&channel->port->lock);
    bool is_sound = !channel->path || path_connect(channel->path, frame);
    pthread_mutex_unlock(&channel->port->lock);
    return is_sound;
}

bool fabric_handle_switch(struct channel *channel, const struct net_frame *frame) {
    (void)frame;
    channel->port->unswitched_count -= !channel->path->has_switched;
    channel->path->has_switched = true;
    return path_deliver_early_parcels(channel->path);
}

bool fabric_reaches(const struct channel *channel) {
    return channel->path && channel->path->is_connected;
}

bool fabric_carries(const struct channel *channel) {
    return fabric_reaches(channel) && !channel->is_broken;
}

static void schedule_check(struct channel *channel) {
    keeper_schedule_timeout(&channel->fabric_check,
                            settings.network_timeout * SECOND / (CHECKS_PER_TIMEOUT + 1));
}

/* A library may try for good to reach a peer with no route to it. An answer may be among what is unread. */
static void check_first_parcel(struct chore *chore) {
    struct channel *channel = container_of(chore, struct channel, fabric_check);
    pthread_mutex_lock(&channel->port->lock);
    struct path *path = channel->path;
    bool is_open =
        path && !path->has_heard && channel->fd >= 0 && !channel->loss && !channel->peer_has_stopped;
    bool has_failed = is_open && !socket_unread_bytes(channel->fd) && ++path->checks == CHECKS_PER_TIMEOUT;
    pthread_mutex_unlock(&channel->port->lock);
    if (has_failed)
        channel_lose_contact(channel,
                             text_format("TCP gets to %s, but %s did not within TERN_NETWORK_TIMEOUT; choose "
                                         "another interface for it, or set TERN_TRANSPORT=tcp",
                                         channel->host, plugin_name()));
    else if (is_open)
        schedule_check(channel);
}

void await_first_parcel(struct channel *channel) {
    channel->fabric_check.run = check_first_parcel;
    if (tell_count(channel->path, FRAME_ACK_REQUEST, 1))
        schedule_check(channel);
}

static void path_owe_confirmation(struct path *path, bool owes) {
    path->channel->port->fabric->debts += owes - path->owes_confirmation;
    path->owes_confirmation = owes;
}

static bool can_confirm(const struct path *path) {
    return (int32_t)(path->received - path->to_confirm) >= 0;
}

void path_confirm(struct path *path) {
    if (!tell_count(path, FRAME_ACK, path->received))
        return;
    path->told = path->received;
    path->has_told = true;
    if (can_confirm(path))
        path_owe_confirmation(path, false);
}

void fabric_confirm_if_due(struct channel *channel) {
    if (channel->path->owes_confirmation && can_confirm(channel->path))
        path_confirm(channel->path);
}

bool fabric_handle_ack_request(struct channel *channel, const struct net_frame *frame) {
    pthread_mutex_lock(&channel->port->lock);
    channel->path->to_confirm = frame->ack.messages;
    path_owe_confirmation(channel->path, true);
    fabric_confirm_if_due(channel);
    if (channel->path->owes_confirmation)
        fabric_call_deputy(channel->port);
    pthread_mutex_unlock(&channel->port->lock);
    return true;
}

bool fabric_handle_ack(struct channel *channel, const struct net_frame *frame) {
    pthread_mutex_lock(&channel->port->lock);
    channel->path->confirmed = frame->ack.messages;
    channel->path->has_heard = true;
    pthread_mutex_unlock(&channel->port->lock);
    return true;
}

bool fabric_is_drained(struct channel *channel) {
    struct path *path = channel->path;
    if (channel->is_broken || channel->loss || channel->peer_has_stopped)
        return true;
    fabric_flush(channel);
    if (path->confirmed != path->sent && path->asked != path->sent &&
        tell_count(path, FRAME_ACK_REQUEST, path->sent))
        path->asked = path->sent;
    return path->confirmed == path->sent;
}

void fabric_abandon(struct channel *channel) {
    struct fabric *fabric = channel->port->fabric;
    channel->path->is_abandoned = true;
    path_owe_confirmation(channel->path, false);
    list_each_safe (node, &channel->path->bulks) {
        struct errand *errand = container_of(node, struct errand, in_path);
        if (list_is_empty(&errand->in_queue))
            driver->cancel(fabric->endpoint, &errand->operation);
    }
    post_waiting(fabric);
}

bool fabric_close_path(struct channel *channel) {
    struct path *path = channel->path;
    struct fabric *fabric = channel->port->fabric;
    if (path->parcels_in_flight || !list_is_empty(&path->bulks))
        return false;
    bool is_shared = false; /* with a channel that superseded this one */
    for (uint32_t i = 0; i < fabric->path_count; i++) {
        const struct path *other = fabric->paths[i];
        if (other == path)
            fabric->paths[i] = NULL;
        else
            is_shared |= other && other->is_connected && other->peer == path->peer;
    }
    if (path->is_connected && !is_shared)
        driver->disconnect(fabric->endpoint, path->peer);
    channel->port->unswitched_count -= !path->has_switched;
    list_each_safe (node, &path->early_parcels)
        free(container_of(node, struct parcel_copy, in_queue));
    free(path);
    channel->path = NULL;
    return true;
}
