/* A lane's endpoint on the fabric: opening it, posting requests, progress, and arming it for sleep. */
#include "transport/fabric/state.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "boot/wire/secret.h"

#include <fcntl.h>

enum { BATCHES_POSTED = 32 };

/* How long a lane sleeps if its endpoint cannot wake it. */
#define SHORTEST_SLEEP (250 * MICROSECOND)
#define LONGEST_SLEEP (16 * MILLISECOND)

static bool try_post(struct fabric_request *request) {
    return request->fabric->endpoint && driver->post(request->fabric->endpoint, &request->operation);
}

void fabric_post_later(struct fabric_request *request) {
    list_append(&request->fabric->waiting, &request->in_queue);
    if (request->path)
        request->path->waiting_count++;
}

void fabric_post(struct fabric_request *request) {
    struct channel_set *set = request->fabric->set; /* a post may finish the request, which frees it */
    if ((request->path && request->path->waiting_count) || !try_post(request))
        fabric_post_later(request);
    if (fabric_is_sending(set))
        channel_set_schedule_send(set);
}

/* A peer that refuses a post delays only the requests for that peer. */
void fabric_post_waiting(struct fabric *fabric) {
    struct list turn;
    list_move_all(&fabric->waiting, &turn);
    list_each (node, &turn)
        if (request_in_queue(node)->path)
            request_in_queue(node)->path->is_refused = false;
    while (!list_is_empty(&turn)) {
        struct fabric_request *request = request_in_queue(turn.next);
        struct fabric_path *path = request->path;
        list_leave(&request->in_queue);
        if (path)
            path->waiting_count--;
        if (path && path->is_abandoned) {
            request->operation.finish(&request->operation, 0, "it was given up");
        } else if ((path && path->is_refused) || !try_post(request)) {
            fabric_post_later(request);
            if (path)
                path->is_refused = true;
        }
    }
}

bool fabric_progress(struct channel_set *set) {
    struct fabric *fabric = set->fabric;
    bool moved = fabric->endpoint && driver->progress(fabric->endpoint);
    if (!list_is_empty(&fabric->waiting))
        fabric_post_waiting(fabric);
    moved |= fabric->has_finished_any;
    fabric->has_finished_any = false;
    if (moved)
        fabric->idle_since = 0;
    return moved;
}

bool fabric_is_sending(const struct channel_set *set) {
    return set->fabric && set->fabric->endpoint &&
           (set->fabric->sends || !list_is_empty(&set->fabric->waiting));
}

/* Sleeps grow with the time that nothing has come, so a long wait costs little and ends a little late. */
static int64_t next_sleep(struct fabric *fabric) {
    int64_t now = clock_nanoseconds();
    fabric->idle_since = fabric->idle_since ? fabric->idle_since : now;
    return max64(SHORTEST_SLEEP, min64((now - fabric->idle_since) / 4,
                                       fabric->unsignalled_work ? MILLISECOND : LONGEST_SLEEP));
}

void fabric_arm(struct channel_set *set) {
    struct fabric *fabric = set->fabric;
    fabric->is_armed = true;
    if (fabric->facts.fd < 0 || !list_is_empty(&fabric->waiting))
        net_event_schedule(&set->wake, next_sleep(fabric));
    else if (driver->arm(fabric->endpoint))
        net_event_watch(&set->wake, fabric->facts.fd, EPOLLIN);
    else
        network_handlers->wake(set->lane);
}

struct fabric *fabric_new(struct channel_set *set) {
    struct endpoint_facts facts;
    struct endpoint *endpoint = plugin_open_endpoint(&facts);
    if (!endpoint)
        return NULL;
    struct fabric *fabric = memory_aligned(sizeof *fabric);
    fabric->set = set;
    fabric->background.run = fabric_run_in_background;
    fabric->sockets = fcntl(set->epoll, F_DUPFD_CLOEXEC, 0);
    if (fabric->sockets < 0)
        log_fatal("cannot watch the network connections: %m");
    fabric->endpoint = endpoint;
    fabric->facts = facts;
    if (fabric->facts.largest_message < sizeof(struct batch_buffer) ||
        fabric->facts.address_bytes > PACKET_LARGEST_PAYLOAD - sizeof(struct endpoint_frame))
        log_fatal("the fabric's messages are too short, or its addresses too long; set TERN_TRANSPORT=tcp");
    if (fabric->facts.largest_message > LARGEST_MESSAGE)
        fabric->facts.largest_message = LARGEST_MESSAGE;
    secret_random_bytes(&fabric->salt, sizeof fabric->salt);
    fabric->salt >>= 64 - DRIVER_TAG_BITS;
    list_init(&fabric->waiting);
    list_init(&fabric->arrived);
    list_init(&fabric->backlog);
    list_init(&fabric->spare);
    list_init(&fabric->batches);
    for (int i = 0; i < BATCHES_POSTED; i++)
        fabric_post_later(batch_new(fabric, false));
    return fabric;
}

static void close_endpoint(struct channel_set *set) {
    pthread_mutex_lock(&set->lock);
    if (set->fabric && set->fabric->endpoint) {
        driver->endpoint_close(set->fabric->endpoint);
        set->fabric->endpoint = NULL;
    }
    pthread_mutex_unlock(&set->lock);
}

void fabric_close_at_exit(void) {
    if (network_thread_is_ours() && atomic_load(&network_is_stopped))
        channel_sets_each(close_endpoint);
}
