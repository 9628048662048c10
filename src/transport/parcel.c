/* Receiving parcels from a fabric, and confirming them. */
#include "transport/path.h"

#include "base/log.h"
#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_FAILURES = 100 };
#define MOST_SHELVED_BYTES (16 * MIB)
#define FIRST_PAUSE (4 * MILLISECOND) /* mostly the lane has come by then */
#define SHORTEST_PAUSE (500 * MICROSECOND)
#define LONGEST_PAUSE (100 * MILLISECOND)

/* NULL for one that is for nobody. */
static struct path *path_of(const struct fabric *fabric, const struct label *label, size_t bytes) {
    struct path *path =
        bytes >= sizeof *label && label->path < fabric->path_count ? fabric->paths[label->path] : NULL;
    return path && !path->is_abandoned ? path : NULL;
}

void parcel_has_come(struct operation *operation, size_t received, const char *failure) {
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

void path_owe_confirmation(struct path *path, bool owes) {
    path->channel->port->fabric->debts += owes - path->owes_confirmation;
    path->owes_confirmation = owes;
}

static bool can_confirm(const struct path *path) {
    return (int32_t)(path->received - path->to_confirm) >= 0;
}

static void confirm(struct path *path) {
    if (!path_tell(path, FRAME_CONFIRMED, path->received))
        return;
    path->told = path->received;
    path->has_told = true;
    if (can_confirm(path))
        path_owe_confirmation(path, false);
}

void fabric_confirm_if_due(struct channel *channel) {
    if (channel->path->owes_confirmation && can_confirm(channel->path))
        confirm(channel->path);
}

static void keep_copy(struct list *queue, const void *contents, size_t bytes) {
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
        channel_end(path->channel, EPROTO);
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

/* The keeper's side. A peer that is finalizing says so by TCP, and then waits for its parcels to be
 * confirmed. So while such a request is open, or may lie unread on a socket, and the lane is away, the keeper
 * takes parcels and confirms them unasked, as a kernel does for TCP. */

static bool shelve_parcels(struct fabric *fabric) {
    bool moved = fabric_progress(fabric->port);
    for (; !list_is_empty(&fabric->arrived); moved = true) {
        struct errand *parcel = errand_of(fabric->arrived.next);
        list_leave(&parcel->in_queue);
        keep_copy(&fabric->shelf, parcel->operation.buffer, parcel->received);
        fabric->shelved_bytes += (int64_t)(sizeof(struct parcel_copy) + parcel->received);
        errand_post_later(parcel);
    }
    return moved;
}

/* With a full shelf, even a peer of which nothing has come hears so once, or it would blame the fabric. */
static void confirm_unasked(struct fabric *fabric) {
    bool is_full = fabric->shelved_bytes >= MOST_SHELVED_BYTES;
    for (uint32_t i = 0; i < fabric->path_count; i++) {
        struct path *path = fabric->paths[i];
        if (path && (path->told != path->received || (is_full && !path->has_told)))
            confirm(path);
    }
}

/* A new connection is news until the lane has put it in the set. */
static bool may_be_awaited(const struct fabric *fabric) {
    return fabric->debts || load_acquire(&fabric->port->has_news) ||
           poll(&(struct pollfd){fabric->sockets, POLLIN, 0}, 1, 0);
}

/* Nobody waits for a process that has stopped, and its libraries may be closing down. */
static bool stand_in(struct fabric *fabric) {
    if (atomic_load(&network_is_stopped) || pthread_mutex_trylock(&fabric->port->lock) != 0)
        return false;
    bool moved = fabric->shelved_bytes < MOST_SHELVED_BYTES && shelve_parcels(fabric);
    confirm_unasked(fabric);
    pthread_mutex_unlock(&fabric->port->lock);
    if (moved)
        network_handlers->wake(fabric->port->lane);
    return moved;
}

static void deputize(struct chore *chore) {
    struct fabric *fabric = container_of(chore, struct fabric, deputy);
    uint32_t polls = load_relaxed(&fabric->port->polls);
    if (!fabric->pause)
        fabric->pause = FIRST_PAUSE;
    else if (!may_be_awaited(fabric))
        fabric->pause = 0;
    else if (polls == fabric->polls_seen && stand_in(fabric))
        fabric->pause = SHORTEST_PAUSE;
    else
        fabric->pause = min64(2 * fabric->pause, LONGEST_PAUSE);
    fabric->polls_seen = polls;
    if (fabric->pause)
        keeper_schedule(chore, fabric->pause);
    else
        keeper_watch(chore, fabric->sockets, EPOLLIN);
}

void fabric_call_deputy(struct port *port) {
    struct fabric *fabric = port->fabric;
    if (!fabric->deputy.run) {
        fabric->deputy.run = deputize;
        fabric->sockets = fcntl(port->epoll, F_DUPFD_CLOEXEC, 0);
        if (fabric->sockets < 0)
            log_fatal("cannot watch the network connections: %m");
    }
    keeper_schedule(&fabric->deputy, FIRST_PAUSE);
}
