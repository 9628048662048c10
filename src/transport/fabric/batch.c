/* Packets over a fabric. They are gathered in numbered batches, since its messages may arrive in any order.
 */
#include "transport/fabric/state.h"

#include "base/log.h"
#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_BATCHES_IN_FLIGHT = 16, MOST_FAILURES = 100 };

/* NULL if the batch names no open path. */
static struct fabric_path *path_of(const struct fabric *fabric, const struct batch_header *label,
                                   size_t bytes) {
    struct fabric_path *path =
        bytes >= sizeof *label && label->path < fabric->path_count ? fabric->paths[label->path] : NULL;
    return path && !path->is_abandoned ? path : NULL;
}

static void on_batch_received(struct driver_operation *operation, size_t received, const char *failure) {
    struct fabric_request *batch = container_of(operation, struct fabric_request, operation);
    batch->received = failure ? 0 : received;
    batch->failures = failure ? batch->failures + 1 : 0;
    if (batch->failures > MOST_FAILURES)
        log_fatal("cannot receive from the fabric: %s", failure);
    struct fabric_path *path = path_of(batch->fabric, operation->buffer, batch->received);
    if (path)
        path->received++;
    batch->fabric->has_finished_any = true;
    list_append(&batch->fabric->arrived, &batch->in_queue);
}

static void on_batch_sent(struct driver_operation *operation, size_t received, const char *failure) {
    (void)received;
    struct fabric_request *batch = container_of(operation, struct fabric_request, operation);
    if (failure)
        path_fail(batch->path, failure);
    batch->path->batches_in_flight--;
    batch->fabric->sends--;
    batch->fabric->has_finished_any = true;
    list_append(batch->fabric->spare.next, &batch->in_queue); /* at the front, while it is in the cache */
}

struct fabric_request *batch_new(struct fabric *fabric, bool is_send) {
    struct fabric_request *batch = memory_alloc(sizeof *batch + sizeof(struct batch_buffer));
    *batch = (struct fabric_request){.fabric = fabric,
                                     .operation = {.kind = is_send ? OPERATION_SEND : OPERATION_RECEIVE,
                                                   .tag = fabric->salt,
                                                   .buffer = batch + 1,
                                                   .bytes = sizeof(struct batch_buffer),
                                                   .finish = is_send ? on_batch_sent : on_batch_received}};
    list_init(&batch->in_queue);
    list_append(&fabric->batches, &batch->in_batches);
    return batch;
}

/* The next poll reports these completions. The lane is woken, since a sleeping thread would miss them. */
static void progress_between_polls(struct channel_set *set) {
    set->fabric->has_finished_any = fabric_progress(set);
    network_handlers->wake(set->lane);
}

void *fabric_reserve(struct channel *channel, uint32_t bytes) {
    struct fabric_path *path = channel->path;
    struct fabric *fabric = channel->set->fabric;
    if (!path->open_batch) {
        if (path->batches_in_flight == MOST_BATCHES_IN_FLIGHT)
            progress_between_polls(channel->set);
        if (path->batches_in_flight == MOST_BATCHES_IN_FLIGHT)
            return NULL;
        path->open_batch =
            list_is_empty(&fabric->spare) ? batch_new(fabric, true) : request_in_queue(fabric->spare.next);
        list_leave(&path->open_batch->in_queue);
        path->open_batch->operation.bytes = sizeof(struct batch_header);
    }
    const struct driver_operation *send = &path->open_batch->operation;
    return send->bytes + HEADER + bytes <= sizeof(struct batch_buffer)
               ? (char *)send->buffer + send->bytes + HEADER
               : NULL;
}

uint32_t fabric_commit(struct channel *channel, struct packet packet) {
    struct driver_operation *send = &channel->path->open_batch->operation;
    memcpy((char *)send->buffer + send->bytes, &packet, HEADER);
    send->bytes += (size_t)HEADER + packet.bytes;
    return (uint32_t)send->bytes;
}

bool fabric_flush(struct channel *channel) {
    struct fabric_path *path = channel->path;
    struct fabric_request *batch = path->open_batch;
    if (!batch)
        return false;
    path->open_batch = NULL;
    *(struct batch_header *)batch->operation.buffer =
        (struct batch_header){(uint32_t)path->to.path, path->batches_sent++};
    batch->path = path;
    batch->operation.peer = path->peer;
    batch->operation.tag = path->to.salt;
    path->batches_in_flight++;
    path->sent++;
    batch->fabric->sends++;
    fabric_post(batch);
    if (unlikely(!channel->fabric_check.run))
        path_await_first_ack(channel);
    return true;
}

void batch_keep_copy(struct list *queue, const void *contents, size_t bytes) {
    struct batch_copy *copy = memory_alloc(sizeof *copy + bytes);
    copy->bytes = bytes;
    memcpy(copy->contents, contents, bytes);
    list_append(queue, &copy->in_queue);
}

/* Receiving. No lock is held while packets are delivered, since their handlers send. */

static bool deliver(struct fabric_path *path, const char *contents, size_t bytes) {
    path->batches_delivered++;
    struct packet header;
    for (size_t at = sizeof(struct batch_header); at < bytes; at += (size_t)HEADER + header.bytes) {
        if (bytes - at < HEADER)
            return false;
        memcpy(&header, contents + at, HEADER);
        if (header.bytes > bytes - at - HEADER ||
            !channel_deliver(path->channel, &header, contents + at + HEADER))
            return false;
    }
    return true;
}

static bool is_next(const struct fabric_path *path, const void *contents) {
    return path->has_switched && ((const struct batch_header *)contents)->number == path->batches_delivered;
}

bool path_deliver_early_batches(struct fabric_path *path) {
    for (struct list *node = path->early_batches.next; node != &path->early_batches;) {
        struct batch_copy *early = container_of(node, struct batch_copy, in_queue);
        node = node->next;
        if (!is_next(path, early->contents))
            continue;
        list_remove(&early->in_queue);
        bool is_sound = deliver(path, early->contents, early->bytes);
        free(early);
        if (!is_sound)
            return false;
        node = path->early_batches.next;
    }
    return true;
}

/* Called and returns with the set's lock. */
static void take_batch(struct fabric *fabric, const void *contents, size_t bytes) {
    struct fabric_path *path = path_of(fabric, contents, bytes);
    if (!path)
        return;
    pthread_mutex_unlock(&fabric->set->lock);
    if (!is_next(path, contents))
        batch_keep_copy(&path->early_batches, contents, bytes);
    else if (!deliver(path, contents, bytes) || !path_deliver_early_batches(path))
        fabric->on_malformed(path->channel);
    pthread_mutex_lock(&fabric->set->lock);
    fabric_ack_if_due(path->channel);
}

/* Returns false if there is none. */
static bool take_next_batch(struct fabric *fabric) {
    if (unlikely(!list_is_empty(&fabric->backlog))) {
        struct batch_copy *copy = container_of(fabric->backlog.next, struct batch_copy, in_queue);
        list_remove(&copy->in_queue);
        fabric->backlog_bytes -= (int64_t)(sizeof *copy + copy->bytes);
        take_batch(fabric, copy->contents, copy->bytes);
        free(copy);
        return true;
    }
    if (list_is_empty(&fabric->arrived))
        return false;
    struct fabric_request *batch = request_in_queue(fabric->arrived.next);
    list_leave(&batch->in_queue);
    take_batch(fabric, batch->operation.buffer, batch->received);
    fabric_post(batch);
    return true;
}

bool fabric_poll(struct channel_set *set) {
    struct fabric *fabric = set->fabric;
    pthread_mutex_lock(&set->lock);
    bool moved = fabric_progress(set);
    while (take_next_batch(fabric))
        moved = true;
    if (fabric->is_armed && !moved) /* progress undoes arming, and the lane is about to sleep */
        fabric_arm(set);
    fabric->is_armed = false;
    pthread_mutex_unlock(&set->lock);
    return moved;
}
