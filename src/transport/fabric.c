#include "transport/fabric.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "boot/secret.h"
#include "transport/plugin.h"
#include "transport/tcp/stream.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    PARCELS_POSTED = 32,
    MOST_PARCELS_IN_FLIGHT = 16,
    MOST_FAILURES = 100,
    HEADER = sizeof(struct packet)
};
#define LARGEST_PIECE (1024 * MIB)
#define NAP MILLISECOND /* of a lane whose endpoint cannot wake it */

struct label {
    uint32_t path, number;
};

struct contents {
    struct label label;
    char packets[HEADER + PACKET_LARGEST_PAYLOAD];
};

/* An operation as this file sees it: a parcel, which is followed by its contents, or a piece of a bulk. */
struct errand {
    struct operation operation;
    struct fabric *fabric;
    struct path *path;      /* NULL for a parcel that comes in */
    struct list in_queue;   /* waiting, finished or spare; else linked to itself */
    struct list in_path;    /* for a bulk */
    struct list in_parcels; /* for a parcel */
    struct bulk *bulk;
    uint32_t piece;
    size_t received;
    int failures; /* in a row; a few may come from peers that died as they sent */
};

struct early_parcel {
    struct list in_path;
    size_t bytes;
    char contents[];
};

/* The payload of FRAME_ENDPOINT, before the endpoint's address. */
struct directions {
    uint64_t salt, largest_message;
    uint64_t path;
};

struct path {
    struct channel *channel;
    struct directions to;
    uint64_t peer;
    bool is_connected, has_switched, is_abandoned, is_refused;

    struct errand *open_parcel;
    int parcels_in_flight, waiting_count;
    struct list bulks, early_parcels;
    uint32_t parcels_sent, parcels_delivered;

    /* These count operations. A library may call a send finished that an exit would still lose. */
    uint32_t sent, asked, confirmed;
    uint32_t received, to_confirm;
    bool owes_confirmation;
};

/* A port's endpoint. */
struct fabric {
    struct port *port;
    struct endpoint *endpoint; /* NULL once it is closed */
    struct endpoint_facts facts;
    uint64_t
        salt; /* mixed into the tags of all that comes here, so that a stranger's messages match nothing */
    struct list waiting, arrived, spare;
    struct list parcels; /* all of them, also those that only the library knows of */
    int sends;
    bool has_finished_any, is_armed;
    struct path **paths;
    uint32_t path_count;
};

static _Atomic pid_t owner_process;

static struct errand *errand_of(const struct list *node) {
    return container_of(node, struct errand, in_queue);
}

/* Posting. The port's lock is held. */

static bool try_post(struct errand *errand) {
    return errand->fabric->endpoint && driver->post(errand->fabric->endpoint, &errand->operation);
}

static void wait_to_post(struct errand *errand) {
    list_append(&errand->fabric->waiting, &errand->in_queue);
    if (errand->path)
        errand->path->waiting_count++;
}

static void post(struct errand *errand) {
    if ((errand->path && errand->path->waiting_count) || !try_post(errand))
        wait_to_post(errand);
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
            wait_to_post(errand);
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
    return moved;
}

bool fabric_is_sending(const struct port *port) {
    return port->fabric && port->fabric->endpoint &&
           (port->fabric->sends || !list_is_empty(&port->fabric->waiting));
}

static void path_fail(struct path *path, const char *failure) {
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

static void parcel_has_come(struct operation *operation, size_t received, const char *failure) {
    struct errand *parcel = container_of(operation, struct errand, operation);
    parcel->received = failure ? 0 : received;
    parcel->failures = failure ? parcel->failures + 1 : 0;
    if (parcel->failures > MOST_FAILURES)
        log_fatal("cannot receive from the fabric: %s", failure);
    parcel->fabric->has_finished_any = true;
    list_append(&parcel->fabric->arrived, &parcel->in_queue);
}

static struct errand *parcel_new(struct fabric *fabric, bool is_send) {
    struct errand *parcel = memory_alloc(sizeof *parcel + sizeof(struct contents));
    *parcel = (struct errand){.fabric = fabric,
                              .operation = {.is_send = is_send,
                                            .tag = fabric->salt,
                                            .buffer = parcel + 1,
                                            .bytes = sizeof(struct contents),
                                            .lasting_bytes = sizeof(struct contents),
                                            .finish = is_send ? parcel_was_sent : parcel_has_come}};
    list_init(&parcel->in_queue);
    list_append(&fabric->parcels, &parcel->in_parcels);
    return parcel;
}

bool fabric_carries(const struct channel *channel) {
    return channel->path && channel->path->is_connected && !channel->is_broken;
}

void *fabric_reserve(struct channel *channel, uint32_t bytes) {
    struct path *path = channel->path;
    struct fabric *fabric = channel->port->fabric;
    if (!path->open_parcel) {
        if (path->parcels_in_flight ==
            MOST_PARCELS_IN_FLIGHT) /* then the next poll reports what this finds */
            fabric->has_finished_any = fabric_progress(channel->port);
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
    post(parcel);
    return true;
}

/* The ids of receives are never 0, so no such tag is a parcel's. */
static void aim_at_next_piece(struct errand *errand) {
    const struct fabric *fabric = errand->fabric;
    struct operation *operation = &errand->operation;
    int64_t largest =
        min64((int64_t)fabric->facts.largest_message, (int64_t)errand->path->to.largest_message);
    uint64_t piece = errand->piece++ % (1U << (DRIVER_TAG_BITS - 32));
    operation->tag =
        (operation->is_send ? errand->path->to.salt : fabric->salt) ^ (piece << 32 | errand->bulk->receive);
    operation->buffer = errand->bulk->data;
    operation->bytes = (size_t)min64(errand->bulk->left, largest);
    errand->path->sent += operation->is_send;
    errand->fabric->sends += operation->is_send;
}

static void piece_is_done(struct operation *operation, size_t received, const char *failure) {
    struct errand *errand = container_of(operation, struct errand, operation);
    struct path *path = errand->path;
    struct bulk *bulk = errand->bulk;
    errand->fabric->sends -= operation->is_send;
    errand->fabric->has_finished_any = true;
    if (!failure && !operation->is_send && received != operation->bytes)
        failure = "a message came short";
    path->received += !operation->is_send;
    bulk->data += operation->bytes;
    bulk->left -= (int64_t)operation->bytes;
    if (!failure && bulk->left) {
        aim_at_next_piece(errand);
        wait_to_post(errand);
        return;
    }
    if (failure) {
        path_fail(path, failure);
        free(bulk);
    } else {
        list_append(&path->channel->finished_bulks, &bulk->in_queue);
        channel_post_news(path->channel);
    }
    list_remove(&errand->in_path);
    free(errand);
}

void fabric_post_bulk(struct channel *channel, struct bulk *bulk, bool is_send) {
    struct path *path = channel->path;
    struct errand *errand = memory_alloc(sizeof *errand);
    *errand = (struct errand){.operation = {.is_send = is_send, .peer = path->peer, .finish = piece_is_done},
                              .fabric = channel->port->fabric,
                              .path = path,
                              .bulk = bulk};
    list_init(&errand->in_queue);
    pthread_mutex_lock(&channel->port->lock);
    list_append(&path->bulks, &errand->in_path);
    aim_at_next_piece(errand);
    if (path->is_connected && !path->is_abandoned)
        post(errand);
    else
        piece_is_done(&errand->operation, 0, "the peer has no endpoint");
    pthread_mutex_unlock(&channel->port->lock);
}

void fabric_abandon(struct channel *channel) {
    struct fabric *fabric = channel->port->fabric;
    channel->path->is_abandoned = true;
    list_each_safe (node, &channel->path->bulks) {
        struct errand *errand = container_of(node, struct errand, in_path);
        if (list_is_empty(&errand->in_queue))
            driver->cancel(fabric->endpoint, &errand->operation);
    }
    post_waiting(fabric);
}

void fabric_arm(struct port *port) {
    struct fabric *fabric = port->fabric;
    fabric->is_armed = true;
    if (fabric->facts.fd < 0 || !list_is_empty(&fabric->waiting))
        keeper_schedule(&port->wake, NAP);
    else if (driver->arm(fabric->endpoint))
        keeper_watch(&port->wake, fabric->facts.fd, EPOLLIN);
    else
        network_handlers->wake(port->lane);
}

static bool tell(struct channel *channel, enum frame_kind kind, uint32_t count) {
    bool fits = stream_add_frame(channel, packet_make(kind, 0, count, 0, 0), NULL);
    channel_flush(channel);
    return fits;
}

bool fabric_is_drained(struct channel *channel) {
    struct path *path = channel->path;
    if (channel->is_broken || channel->loss || channel->peer_has_stopped)
        return true;
    fabric_flush(channel);
    if (path->asked == path->confirmed && path->asked != path->sent &&
        tell(channel, FRAME_CONFIRM, path->sent))
        path->asked = path->sent;
    return path->confirmed == path->sent;
}

void fabric_confirm_if_due(struct channel *channel) {
    struct path *path = channel->path;
    if (path->owes_confirmation && (int32_t)(path->received - path->to_confirm) >= 0)
        path->owes_confirmation = !tell(channel, FRAME_CONFIRMED, path->to_confirm);
}

/* Receiving. No lock is held, since handlers send. */

static bool deliver(struct path *path, const char *contents, size_t bytes) {
    path->parcels_delivered++;
    struct packet header;
    for (size_t at = sizeof(struct label); at < bytes; at += (size_t)HEADER + header.bytes) {
        if (bytes - at < HEADER)
            return false;
        memcpy(&header, contents + at, HEADER);
        if (header.bytes > bytes - at - HEADER ||
            !channel_deliver(path->channel, &header, contents + at + HEADER))
            return false;
    }
    return true;
}

static bool is_next(const struct path *path, const void *contents) {
    return path->has_switched && ((const struct label *)contents)->number == path->parcels_delivered;
}

static bool deliver_early_parcels(struct path *path) {
    for (struct list *node = path->early_parcels.next; node != &path->early_parcels;) {
        struct early_parcel *early = container_of(node, struct early_parcel, in_path);
        node = node->next;
        if (!is_next(path, early->contents))
            continue;
        list_remove(&early->in_path);
        bool is_sound = deliver(path, early->contents, early->bytes);
        free(early);
        if (!is_sound)
            return false;
        node = path->early_parcels.next;
    }
    return true;
}

/* Returns the path that it came by, or NULL. */
static struct path *take_parcel(struct fabric *fabric, const struct errand *parcel) {
    const struct label *label = parcel->operation.buffer;
    if (parcel->received < sizeof *label || label->path >= fabric->path_count)
        return NULL;
    struct path *path = fabric->paths[label->path];
    if (!path || path->is_abandoned)
        return NULL;
    if (!is_next(path, label)) {
        struct early_parcel *early = memory_alloc(sizeof *early + parcel->received);
        early->bytes = parcel->received;
        memcpy(early->contents, label, parcel->received);
        list_append(&path->early_parcels, &early->in_path);
    } else if (!deliver(path, (const char *)label, parcel->received) || !deliver_early_parcels(path)) {
        channel_end(path->channel, EPROTO);
    }
    return path;
}

bool fabric_poll(struct port *port) {
    struct fabric *fabric = port->fabric;
    pthread_mutex_lock(&port->lock);
    bool moved = fabric_progress(port) || !list_is_empty(&fabric->arrived);
    while (!list_is_empty(&fabric->arrived)) {
        struct errand *parcel = errand_of(fabric->arrived.next);
        list_leave(&parcel->in_queue);
        pthread_mutex_unlock(&port->lock);
        struct path *path = take_parcel(fabric, parcel);
        pthread_mutex_lock(&port->lock);
        post(parcel);
        if (path) {
            path->received++;
            fabric_confirm_if_due(path->channel);
        }
    }
    if (fabric->is_armed && !moved) /* progress undoes arming, and the lane is about to sleep */
        fabric_arm(port);
    fabric->is_armed = false;
    pthread_mutex_unlock(&port->lock);
    return moved;
}

static bool path_connect(struct path *path, const char *payload, size_t bytes) {
    struct channel *channel = path->channel;
    if (path->is_connected || bytes <= sizeof path->to)
        return false;
    memcpy(&path->to, payload, sizeof path->to);
    if (path->to.largest_message < sizeof(struct contents) || path->to.largest_message > LARGEST_PIECE)
        return false;
    const char *failure = driver->connect(channel->port->fabric->endpoint, payload + sizeof path->to,
                                          bytes - sizeof path->to, &path->peer);
    if (failure)
        path_fail(path, failure);
    path->is_connected = !failure;
    return failure || tell(channel, FRAME_SWITCH, 0);
}

bool fabric_handle_frame(struct channel *channel, const struct packet *header, const void *payload) {
    struct path *path = channel->path;
    if (header->kind == FRAME_SWITCH) {
        channel->port->unswitched_count -= !path->has_switched;
        path->has_switched = true;
        return deliver_early_parcels(path);
    }
    bool is_sound = header->kind == FRAME_CONFIRM || header->kind == FRAME_CONFIRMED;
    pthread_mutex_lock(&channel->port->lock);
    if (header->kind == FRAME_ENDPOINT) {
        is_sound = path_connect(path, payload, header->bytes);
    } else if (header->kind == FRAME_CONFIRMED) {
        path->confirmed = header->target;
    } else if (header->kind == FRAME_CONFIRM) {
        path->to_confirm = header->target;
        path->owes_confirmation = true;
        fabric_confirm_if_due(channel);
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
    list_init(&fabric->spare);
    list_init(&fabric->parcels);
    for (int i = 0; i < PARCELS_POSTED; i++)
        wait_to_post(parcel_new(fabric, false));
    return fabric;
}

void fabric_open_path(struct channel *channel) {
    struct port *port = channel->port;
    struct fabric *fabric = port->fabric ? port->fabric : fabric_new(port);
    struct path *path = memory_zeroed(1, sizeof *path);
    path->channel = channel;
    list_init(&path->bulks);
    list_init(&path->early_parcels);
    fabric->paths = memory_resize(fabric->paths, fabric->path_count + 1, sizeof(void *));
    struct directions directions = {fabric->salt, fabric->facts.largest_message, fabric->path_count};
    fabric->paths[fabric->path_count++] = path;
    port->unswitched_count++;

    size_t bytes = sizeof directions + fabric->facts.address_bytes;
    char *payload = memory_alloc(bytes);
    memcpy(payload, &directions, sizeof directions);
    memcpy(payload + sizeof directions, fabric->facts.address, fabric->facts.address_bytes);
    pthread_mutex_lock(&port->lock);
    owner_process = getpid();
    port->fabric = fabric;
    channel->path = path;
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
        free(container_of(node, struct early_parcel, in_path));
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
