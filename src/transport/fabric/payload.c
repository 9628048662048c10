/* Large data over a fabric, from and into the user's memory: tagged messages, remote reads and writes. */
#include "transport/fabric/state.h"

#include "base/log.h"
#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

/* The ids of receives are never 0, so no such tag is a parcel's. */
static void aim_at_next_piece(struct errand *errand) {
    struct fabric *fabric = errand->fabric;
    struct operation *operation = &errand->operation;
    int64_t largest =
        min64((int64_t)fabric->facts.largest_message, (int64_t)errand->path->to.largest_message);
    uint64_t piece = errand->piece++ % (1U << (DRIVER_TAG_BITS - 32));
    operation->tag = (operation->kind == OPERATION_SEND ? errand->path->to.salt : fabric->salt) ^
                     (piece << 32 | errand->bulk->receive);
    operation->buffer = errand->bulk->data;
    operation->bytes = (size_t)min64(errand->bulk->left, largest);
    errand->path->sent += operation->kind == OPERATION_SEND;
    fabric->sends += operation->kind != OPERATION_RECEIVE;
}

static void piece_is_done(struct operation *operation, size_t received, const char *failure) {
    struct errand *errand = container_of(operation, struct errand, operation);
    struct path *path = errand->path;
    struct bulk *bulk = errand->bulk;
    bool is_receive = operation->kind == OPERATION_RECEIVE;
    errand->fabric->sends -= !is_receive;
    errand->fabric->has_finished_any = true;
    if (!failure && is_receive && received != operation->bytes)
        failure = "a message came short";
    path->received += is_receive;
    operation->offset += operation->bytes;
    bulk->data += operation->bytes;
    bulk->left -= (int64_t)operation->bytes;
    if (!failure && bulk->left) {
        aim_at_next_piece(errand);
        errand_post_later(errand);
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
    errand->fabric->silent_work--;
    free(errand);
}

static void start(struct channel *channel, struct bulk *bulk, struct operation operation) {
    struct path *path = channel->path;
    struct errand *errand = memory_alloc(sizeof *errand + (operation.key ? sizeof *operation.key : 0));
    if (operation.key)
        operation.key = memcpy(errand + 1, operation.key, sizeof *operation.key);
    operation.peer = path->peer;
    operation.finish = piece_is_done;
    *errand =
        (struct errand){.operation = operation, .fabric = channel->port->fabric, .path = path, .bulk = bulk};
    list_init(&errand->in_queue);
    pthread_mutex_lock(&channel->port->lock);
    list_append(&path->bulks, &errand->in_path);
    errand->fabric->silent_work++;
    aim_at_next_piece(errand);
    if (path->is_abandoned)
        piece_is_done(&errand->operation, 0, "it was given up");
    else
        errand_post(errand);
    pthread_mutex_unlock(&channel->port->lock);
}

void fabric_post_bulk(struct channel *channel, struct bulk *bulk) {
    start(channel, bulk, (struct operation){.kind = bulk->send ? OPERATION_SEND : OPERATION_RECEIVE});
}

bool channel_has_remote_access(const struct channel *channel) {
    return fabric_reaches(channel) && network_has_remote_access();
}

void channel_access(struct channel *channel, const struct remote_access *access, uint32_t send) {
    struct bulk *bulk = memory_copy(
        &(struct bulk){.data = access->buffer, .left = access->bytes, .send = send}, sizeof *bulk);
    start(channel, bulk,
          (struct operation){.kind = access->writes ? OPERATION_WRITE : OPERATION_READ,
                             .key = access->key,
                             .offset = (uint64_t)access->offset});
}

struct exposure {
    struct port *port;
    void *region;
};

struct exposure *network_expose(uint32_t lane, void *memory, int64_t bytes, struct remote_key *key) {
    struct exposure exposure = {.port = port_of(lane)};
    const char *failure = NULL;
    pthread_mutex_lock(&exposure.port->lock);
    struct fabric *fabric = exposure.port->fabric;
    if (fabric && fabric->endpoint && network_has_remote_access())
        failure = driver->expose(fabric->endpoint, memory, (size_t)bytes, &exposure.region, key);
    if (exposure.region)
        fabric->silent_work++;
    pthread_mutex_unlock(&exposure.port->lock);
    if (failure)
        log_verbose("not using remote reads and writes on a window: %s", failure);
    key->is_valid = exposure.region != NULL;
    return exposure.region ? memory_copy(&exposure, sizeof exposure) : NULL;
}

void network_conceal(struct exposure *exposure) {
    pthread_mutex_lock(&exposure->port->lock);
    driver->conceal(exposure->region);
    exposure->port->fabric->silent_work--;
    pthread_mutex_unlock(&exposure->port->lock);
    free(exposure);
}
