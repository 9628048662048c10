/* Progress on a fabric by the network thread, for a lane that is not being polled.
 *
 * A peer that is finalizing waits until its batches are acknowledged, and asks for that by TCP. While such a
 * request is open, or may lie unread on a socket, the network thread receives batches into a backlog and
 * acknowledges them, as a kernel does for TCP. */
#include "transport/fabric/state.h"

#include <poll.h>

#define MOST_SHELVED_BYTES (16 * MIB)
#define FIRST_PAUSE (4 * MILLISECOND) /* mostly the lane has come by then */
#define SHORTEST_PAUSE (500 * MICROSECOND)
#define LONGEST_PAUSE (100 * MILLISECOND)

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
            path_confirm(path);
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

void deputize(struct chore *chore) {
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
    keeper_schedule(&port->fabric->deputy, FIRST_PAUSE);
}
