/* A fabric's endpoint and paths, and sending over them. */
#include "transport/path.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/settings.h"
#include "base/text.h"
#include "boot/wire/secret.h"
#include "transport/tcp/stream.h"

#include <stdlib.h>
#include <string.h>

enum { PARCELS_POSTED = 32, MOST_PARCELS_IN_FLIGHT = 16, CHECKS_PER_TIMEOUT = 9 };
#define LARGEST_PIECE (1024 * MIB)

/* Of a lane whose endpoint cannot wake it. */
#define SHORTEST_NAP (250 * MICROSECOND)
#define LONGEST_NAP (16 * MILLISECOND)

static _Atomic pid_t owner_process;

/* Posting. The port's lock is held. */

static bool try_post(struct errand *errand) {
    return errand->fabric->endpoint && driver->post(errand->fabric->endpoint, &errand->operation);
}

void errand_post_later(struct errand *errand) {
    list_append(&errand->fabric->waiting, &errand->in_queue);
    if (errand->path)
        errand->path->waiting_count++;
}

void errand_post(struct errand *errand) {
    if ((errand->path && errand->path->waiting_count) || !try_post(errand))
        errand_post_later(errand);
    if (fabric_is_sending(errand->fabric->port))
        port_call_keeper(errand->fabric->port);
}

/* A peer that takes nothing for now holds up only what is for itself. */
static void post_waiting(struct fabric *fabric) {
    struct list turn;
    list_move_all(&fabric->waiting, &turn);
    list_each (node, &turn)
        if (errand_of(node)->path)
            errand_of(node)->path->is_refused = false;
    while (!list_is_empty(&turn)) {
        struct errand *errand = errand_of(turn.next);
        struct path *path = errand->path;
        list_leave(&errand->in_queue);
        if (path)
            path->waiting_count--;
        if (path && path->is_abandoned) {
            errand->operation.finish(&errand->operation, 0, "it was given up");
        } else if ((path && path->is_refused) || !try_post(errand)) {
            errand_post_later(errand);
            if (path)
                path->is_refused = true;
        }
    }
}

bool fabric_progress(struct port *port) {
    struct fabric *fabric = port->fabric;
    bool moved = fabric->endpoint && driver->progress(fabric->endpoint);
    if (!list_is_empty(&fabric->waiting))
        post_waiting(fabric);
    moved |= fabric->has_finished_any;
    fabric->has_finished_any = false;
    if (moved)
        fabric->idle_since = 0;
    return moved;
}

bool fabric_is_sending(const struct port *port) {
    return port->fabric && port->fabric->endpoint &&
           (port->fabric->sends || !list_is_empty(&port->fabric->waiting));
}

void path_fail(struct path *path, const char *failure) {
    if (!path->is_abandoned)
        channel_note_loss(path->channel, text_format("the fabric failed on the way to %s: %s",
                                                     path->channel->host, failure));
}

static void parcel_was_sent(struct operation *operation, size_t received, const char *failure) {
    (void)received;
    struct errand *parcel = container_of(operation, struct errand, operation);
    if (failure)
        path_fail(parcel->path, failure);
    parcel->path->parcels_in_flight--;
    parcel->fabric->sends--;
    parcel->fabric->has_finished_any = true;
    list_append(parcel->fabric->spare.next, &parcel->in_queue); /* at the front, while it is in the cache */
}

static struct errand *parcel_new(struct fabric *fabric, bool is_send) {
    struct errand *parcel = memory_alloc(sizeof *parcel + sizeof(struct contents));
    *parcel = (struct errand){.fabric = fabric,
                              .operation = {.kind = is_send ? OPERATION_SEND : OPERATION_RECEIVE,
                                            .tag = fabric->salt,
                                            .buffer = parcel + 1,
                                            .bytes = sizeof(struct contents),
                                            .lasting_bytes = sizeof(struct contents),
                                            .finish = is_send ? parcel_was_sent : parcel_has_come}};
    list_init(&parcel->in_queue);
    list_append(&fabric->parcels, &parcel->in_parcels);
    return parcel;
}

bool fabric_reaches(const struct channel *channel) {
    return channel->path && channel->path->is_connected;
}

bool fabric_carries(const struct channel *channel) {
    return fabric_reaches(channel) && !channel->is_broken;
}

/* The next poll reports what this finds. A thread that sleeps on the lane would not see it come. */
static void progress_between_polls(struct port *port) {
    port->fabric->has_finished_any = fabric_progress(port);
    network_handlers->wake(port->lane);
}

void *fabric_reserve(struct channel *channel, uint32_t bytes) {
    struct path *path = channel->path;
    struct fabric *fabric = channel->port->fabric;
    if (!path->open_parcel) {
        if (path->parcels_in_flight == MOST_PARCELS_IN_FLIGHT)
            progress_between_polls(channel->port);
        if (path->parcels_in_flight == MOST_PARCELS_IN_FLIGHT)
            return NULL;
        path->open_parcel =
            list_is_empty(&fabric->spare) ? parcel_new(fabric, true) : errand_of(fabric->spare.next);
        list_leave(&path->open_parcel->in_queue);
        path->open_parcel->operation.bytes = sizeof(struct label);
    }
    const struct operation *send = &path->open_parcel->operation;
    return send->bytes + HEADER + bytes <= sizeof(struct contents)
               ? (char *)send->buffer + send->bytes + HEADER
               : NULL;
}

uint32_t fabric_commit(struct channel *channel, struct packet packet) {
    struct operation *send = &channel->path->open_parcel->operation;
    memcpy((char *)send->buffer + send->bytes, &packet, HEADER);
    send->bytes += (size_t)HEADER + packet.bytes;
    return (uint32_t)send->bytes;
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

static void await_first_parcel(struct channel *channel) {
    channel->fabric_check.run = check_first_parcel;
    if (path_tell(channel->path, FRAME_CONFIRM, 1))
        schedule_check(channel);
}

bool fabric_flush(struct channel *channel) {
    struct path *path = channel->path;
    struct errand *parcel = path->open_parcel;
    if (!parcel)
        return false;
    path->open_parcel = NULL;
    *(struct label *)parcel->operation.buffer = (struct label){(uint32_t)path->to.path, path->parcels_sent++};
    parcel->path = path;
    parcel->operation.peer = path->peer;
    parcel->operation.tag = path->to.salt;
    path->parcels_in_flight++;
    path->sent++;
    parcel->fabric->sends++;
    errand_post(parcel);
    if (unlikely(!channel->fabric_check.run))
        await_first_parcel(channel);
    return true;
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

/* Naps grow with the time that nothing has come, so a long wait costs little and ends a little late. */
static int64_t next_nap(struct fabric *fabric) {
    int64_t now = clock_nanoseconds();
    fabric->idle_since = fabric->idle_since ? fabric->idle_since : now;
    return max64(SHORTEST_NAP,
                 min64((now - fabric->idle_since) / 4, fabric->silent_work ? MILLISECOND : LONGEST_NAP));
}

void fabric_arm(struct port *port) {
    struct fabric *fabric = port->fabric;
    fabric->is_armed = true;
    if (fabric->facts.fd < 0 || !list_is_empty(&fabric->waiting))
        keeper_schedule(&port->wake, next_nap(fabric));
    else if (driver->arm(fabric->endpoint))
        keeper_watch(&port->wake, fabric->facts.fd, EPOLLIN);
    else
        network_handlers->wake(port->lane);
}

bool path_tell(struct path *path, enum frame_kind kind, uint32_t count) {
    bool fits = stream_add_frame(path->channel, packet_make(kind, 0, count, 0, 0), NULL);
    channel_flush(path->channel);
    return fits;
}

bool fabric_is_drained(struct channel *channel) {
    struct path *path = channel->path;
    if (channel->is_broken || channel->loss || channel->peer_has_stopped)
        return true;
    fabric_flush(channel);
    if (path->confirmed != path->sent && path->asked != path->sent &&
        path_tell(path, FRAME_CONFIRM, path->sent))
        path->asked = path->sent;
    return path->confirmed == path->sent;
}

/* With a peer on another fabric, the channel stays on TCP. */
static bool path_connect(struct path *path, const char *payload, size_t bytes) {
    struct channel *channel = path->channel;
    if (path->is_connected || bytes <= sizeof path->to)
        return false;
    memcpy(&path->to, payload, sizeof path->to);
    if (path->to.transport != text_hash(plugin_name()))
        return true;
    if (path->to.largest_message < sizeof(struct contents) || path->to.largest_message > LARGEST_PIECE)
        return false;
    const char *failure = driver->connect(channel->port->fabric->endpoint, payload + sizeof path->to,
                                          bytes - sizeof path->to, &path->peer);
    if (failure)
        path_fail(path, failure);
    path->is_connected = !failure;
    return failure || path_tell(path, FRAME_SWITCH, 0);
}

bool fabric_handle_frame(struct channel *channel, const struct packet *header, const void *payload) {
    struct path *path = channel->path;
    if (header->kind == FRAME_SWITCH) {
        channel->port->unswitched_count -= !path->has_switched;
        path->has_switched = true;
        return path_deliver_early_parcels(path);
    }
    bool is_sound = header->kind == FRAME_CONFIRM || header->kind == FRAME_CONFIRMED;
    pthread_mutex_lock(&channel->port->lock);
    if (header->kind == FRAME_ENDPOINT) {
        is_sound = path_connect(path, payload, header->bytes);
    } else if (header->kind == FRAME_CONFIRMED) {
        path->confirmed = header->words[0];
        path->has_heard = true;
    } else if (header->kind == FRAME_CONFIRM) {
        path->to_confirm = header->words[0];
        path_owe_confirmation(path, true);
        fabric_confirm_if_due(channel);
        if (path->owes_confirmation)
            fabric_call_deputy(channel->port);
    }
    pthread_mutex_unlock(&channel->port->lock);
    return is_sound;
}

/* Opening and closing */

static struct fabric *fabric_new(struct port *port) {
    struct fabric *fabric = memory_aligned(sizeof *fabric);
    fabric->port = port;
    fabric->endpoint = plugin_open_endpoint(&fabric->facts);
    if (fabric->facts.largest_message < sizeof(struct contents) ||
        fabric->facts.address_bytes > PACKET_LARGEST_PAYLOAD - sizeof(struct directions))
        log_fatal("the fabric's messages are too short, or its addresses too long; set TERN_TRANSPORT=tcp");
    if (fabric->facts.largest_message > LARGEST_PIECE)
        fabric->facts.largest_message = LARGEST_PIECE;
    secret_random_bytes(&fabric->salt, sizeof fabric->salt);
    fabric->salt >>= 64 - DRIVER_TAG_BITS;
    list_init(&fabric->waiting);
    list_init(&fabric->arrived);
    list_init(&fabric->shelf);
    list_init(&fabric->spare);
    list_init(&fabric->parcels);
    for (int i = 0; i < PARCELS_POSTED; i++)
        errand_post_later(parcel_new(fabric, false));
    return fabric;
}

void fabric_open_path(struct channel *channel) {
    struct port *port = channel->port;
    struct fabric *fabric = port->fabric ? port->fabric : fabric_new(port);
    struct path *path = memory_zeroed(1, sizeof *path);
    path->channel = channel;
    list_init(&path->bulks);
    list_init(&path->early_parcels);
    struct directions directions = {text_hash(plugin_name()), fabric->salt, fabric->facts.largest_message,
                                    fabric->path_count};
    port->unswitched_count++;

    size_t bytes = sizeof directions + fabric->facts.address_bytes;
    char *payload = memory_alloc(bytes);
    memcpy(payload, &directions, sizeof directions);
    memcpy(payload + sizeof directions, fabric->facts.address, fabric->facts.address_bytes);
    pthread_mutex_lock(&port->lock);
    owner_process = getpid();
    port->fabric = fabric;
    fabric->paths = memory_resize(fabric->paths, fabric->path_count + 1, sizeof(void *));
    channel->path = fabric->paths[fabric->path_count++] = path;
    fabric_call_deputy(port);
    stream_add_frame(channel, packet_make(FRAME_ENDPOINT, (int64_t)bytes, 0, 0, 0), payload);
    channel_flush(channel);
    pthread_mutex_unlock(&port->lock);
    free(payload);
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

static void close_endpoint(struct port *port) {
    pthread_mutex_lock(&port->lock);
    if (port->fabric && port->fabric->endpoint) {
        driver->endpoint_close(port->fabric->endpoint);
        port->fabric->endpoint = NULL;
    }
    pthread_mutex_unlock(&port->lock);
}

void fabric_close_at_exit(void) {
    if (getpid() == owner_process && atomic_load(&network_is_stopped))
        ports_each(close_endpoint);
}
