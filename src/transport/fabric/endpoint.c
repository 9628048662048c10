/* A lane's endpoint on the fabric: opening it, posting requests, progress, and arming it for sleep. */
#include "transport/fabric/state.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "boot/wire/secret.h"

#include <fcntl.h>

enum { PARCELS_POSTED = 32 };

/* Of a lane whose endpoint cannot wake it. */
#define SHORTEST_NAP (250 * MICROSECOND)
#define LONGEST_NAP (16 * MILLISECOND)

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
void post_waiting(struct fabric *fabric) {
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

struct fabric *fabric_new(struct port *port) {
    struct fabric *fabric = memory_aligned(sizeof *fabric);
    fabric->port = port;
    fabric->deputy.run = deputize;
    fabric->sockets = fcntl(port->epoll, F_DUPFD_CLOEXEC, 0);
    if (fabric->sockets < 0)
        log_fatal("cannot watch the network connections: %m");
    fabric->endpoint = plugin_open_endpoint(&fabric->facts);
    if (fabric->facts.largest_message < sizeof(struct contents) ||
        fabric->facts.address_bytes > PACKET_LARGEST_PAYLOAD - sizeof(struct endpoint_frame))
        log_fatal("the fabric's messages are too short, or its addresses too long; set TERN_TRANSPORT=tcp");
    if (fabric->facts.largest_message > LARGEST_MESSAGE)
        fabric->facts.largest_message = LARGEST_MESSAGE;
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

static void close_endpoint(struct port *port) {
    pthread_mutex_lock(&port->lock);
    if (port->fabric && port->fabric->endpoint) {
        driver->endpoint_close(port->fabric->endpoint);
        port->fabric->endpoint = NULL;
    }
    pthread_mutex_unlock(&port->lock);
}

void fabric_close_at_exit(void) {
    if (network_thread_is_ours() && atomic_load(&network_is_stopped))
        ports_each(close_endpoint);
}
