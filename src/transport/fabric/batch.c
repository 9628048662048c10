/* Packets over a fabric. They are gathered in numbered batches, since its messages may arrive in any order.
 */
#include "transport/fabric/state.h"

#include "base/log.h"
#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_PARCELS_IN_FLIGHT = 16, MOST_FAILURES = 100 };

/* NULL for one that is for nobody. */
static struct path *path_of(const struct fabric *fabric, const struct label *label, size_t bytes) {
    struct path *path =
        bytes >= sizeof *label && label->path < fabric->path_count ? fabric->paths[label->path] : NULL;
    return path && !path->is_abandoned ? path : NULL;
}

static void parcel_has_come(struct operation *operation, size_t received, const char *failure) {
    struct errand *parcel = container_of(operation, struct errand, operation);
    parcel->received = failure ? 0 : received;
    parcel->failures = failure ? parcel->failures + 1 : 0;
    if (parcel->failures > MOST_FAILURES)
        log_fatal("cannot receive from the fabric: %s", failure);
    struct path *path = path_of(parcel->fabric, operation->buffer, parcel->received);
    if (path)
        path->received++;
    parcel->fabric->has_finished_any = true;
    list_append(&parcel->fabric->arrived, &parcel->in_queue);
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

struct errand *parcel_new(struct fabric *fabric, bool is_send) {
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

void keep_copy(struct list *queue, const void *contents, size_t bytes) {
    struct parcel_copy *copy = memory_alloc(sizeof *copy + bytes);
    copy->bytes = bytes;
    memcpy(copy->contents, contents, bytes);
    list_append(queue, &copy->in_queue);
}

/* The lane's side. No lock is held while packets are delivered, since handlers send. */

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

bool path_deliver_early_parcels(struct path *path) {
    for (struct list *node = path->early_parcels.next; node != &path->early_parcels;) {
        struct parcel_copy *early = container_of(node, struct parcel_copy, in_queue);
        node = node->next;
        if (!is_next(path, early->contents))
            continue;
        list_remove(&early->in_queue);
        bool is_sound = deliver(path, early->contents, early->bytes);
        free(early);
        if (!is_sound)
            return false;
        node = path->early_parcels.next;
    }
    return true;
}

/* Called and returns with the port's lock. */
static void take_parcel(struct fabric *fabric, const void *contents, size_t bytes) {
    struct path *path = path_of(fabric, contents, bytes);
    if (!path)
        return;
    pthread_mutex_unlock(&fabric->port->lock);
    if (!is_next(path, contents))
        keep_copy(&path->early_parcels, contents, bytes);
    else if (!deliver(path, contents, bytes) || !path_deliver_early_parcels(path))
        fabric->on_malformed(path->channel);
    pthread_mutex_lock(&fabric->port->lock);
    fabric_confirm_if_due(path->channel);
}

/* Returns false if there is none. */
static bool take_next_parcel(struct fabric *fabric) {
    if (unlikely(!list_is_empty(&fabric->shelf))) {
        struct parcel_copy *copy = container_of(fabric->shelf.next, struct parcel_copy, in_queue);
        list_remove(&copy->in_queue);
        fabric->shelved_bytes -= (int64_t)(sizeof *copy + copy->bytes);
        take_parcel(fabric, copy->contents, copy->bytes);
        free(copy);
        return true;
    }
    if (list_is_empty(&fabric->arrived))
        return false;
    struct errand *parcel = errand_of(fabric->arrived.next);
    list_leave(&parcel->in_queue);
    take_parcel(fabric, parcel->operation.buffer, parcel->received);
    errand_post(parcel);
    return true;
}

bool fabric_poll(struct port *port) {
    struct fabric *fabric = port->fabric;
    pthread_mutex_lock(&port->lock);
    bool moved = fabric_progress(port);
    while (take_next_parcel(fabric))
        moved = true;
    if (fabric->is_armed && !moved) /* progress undoes arming, and the lane is about to sleep */
        fabric_arm(port);
    fabric->is_armed = false;
    pthread_mutex_unlock(&port->lock);
    return moved;
}
