/* Rendezvous payloads and remote reads and writes over a fabric, from and into the user's memory. */
#include "transport/fabric/state.h"

#include "base/log.h"
#include "base/memory.h"
#include "transport/tcp/stream.h"

#include <stdlib.h>
#include <string.h>

/* Receive ids are never 0, so these tags differ from that of batches. */
static void prepare_next_piece(struct fabric_request *request) {
    struct fabric *fabric = request->fabric;
    struct driver_operation *operation = &request->operation;
    int64_t largest =
        min64((int64_t)fabric->facts.largest_message, (int64_t)request->path->to.largest_message);
    uint64_t piece = request->piece++ % (1U << (DRIVER_TAG_BITS - 32));
    operation->tag = (operation->kind == OPERATION_SEND ? request->path->to.salt : fabric->salt) ^
                     (piece << 32 | request->payload->receive);
    operation->buffer = request->payload->data;
    operation->bytes = (size_t)min64(request->payload->left, largest);
    request->path->sent += operation->kind == OPERATION_SEND;
    fabric->sends += operation->kind != OPERATION_RECEIVE;
}

static void end_request(struct fabric_request *request) {
    list_remove(&request->in_path);
    request->fabric->unsignalled_work--;
    free(request);
}

/* A library refuses a send whose buffer it cannot register. The kernel can still copy from that. */
static bool send_by_tcp(struct fabric_request *request) {
    struct channel *channel = request->path->channel;
    if (request->operation.kind != OPERATION_SEND || !request->operation.never_started ||
        request->piece > 1 || channel->is_broken)
        return false;
    request->path->sent--;
    list_append(&channel->out.payloads, &request->payload->in_queue);
    stream_flush(channel);
    return true;
}

/* The receiver's side of that. A receive that has matched nothing can always be cancelled. */
void fabric_leave_payload_to_tcp(struct channel *channel, uint32_t receive) {
    struct fabric_path *path = channel->path;
    pthread_mutex_lock(&channel->set->lock);
    list_each (node, &path->payloads) {
        struct fabric_request *request = container_of(node, struct fabric_request, in_path);
        if (request->operation.kind != OPERATION_RECEIVE || !request->payload ||
            request->payload->receive != receive || request->piece > 1)
            continue;
        list_append(&channel->in.payloads, &request->payload->in_queue);
        request->payload = NULL;
        if (list_is_empty(&request->in_queue)) {
            driver->cancel(request->fabric->endpoint, &request->operation);
        } else {
            list_remove(&request->in_queue);
            path->waiting_count--;
            end_request(request);
        }
        break;
    }
    pthread_mutex_unlock(&channel->set->lock);
}

static void piece_is_done(struct driver_operation *operation, size_t received, const char *failure) {
    struct fabric_request *request = container_of(operation, struct fabric_request, operation);
    struct fabric_path *path = request->path;
    struct rndv_payload *payload = request->payload;
    bool is_receive = operation->kind == OPERATION_RECEIVE;
    request->fabric->sends -= !is_receive;
    request->fabric->has_finished_any = true;
    if (!payload || (failure && send_by_tcp(request))) {
        end_request(request);
        return;
    }
    if (!failure && is_receive && received != operation->bytes)
        failure = "a message came short";
    path->received += is_receive;
    operation->offset += operation->bytes;
    payload->data += operation->bytes;
    payload->left -= (int64_t)operation->bytes;
    if (!failure && payload->left) {
        prepare_next_piece(request);
        fabric_post_later(request);
        return;
    }
    if (failure) {
        path_fail(path, failure);
        free(payload);
    } else {
        list_append(&path->channel->finished_payloads, &payload->in_queue);
        channel_mark_ready(path->channel);
    }
    end_request(request);
}

static void start(struct channel *channel, struct rndv_payload *payload, struct driver_operation operation) {
    struct fabric_path *path = channel->path;
    struct fabric_request *request =
        memory_alloc(sizeof *request + (operation.key ? sizeof *operation.key : 0));
    if (operation.key)
        operation.key = memcpy(request + 1, operation.key, sizeof *operation.key);
    operation.peer = path->peer;
    operation.finish = piece_is_done;
    *request = (struct fabric_request){
        .operation = operation, .fabric = channel->set->fabric, .path = path, .payload = payload};
    list_init(&request->in_queue);
    pthread_mutex_lock(&channel->set->lock);
    list_append(&path->payloads, &request->in_path);
    request->fabric->unsignalled_work++;
    prepare_next_piece(request);
    if (path->is_abandoned)
        piece_is_done(&request->operation, 0, "it was given up");
    else
        fabric_post(request);
    pthread_mutex_unlock(&channel->set->lock);
}

void fabric_post_payload(struct channel *channel, struct rndv_payload *payload) {
    start(channel, payload,
          (struct driver_operation){.kind = payload->send ? OPERATION_SEND : OPERATION_RECEIVE});
}

bool channel_has_remote_access(const struct channel *channel) {
    return fabric_reaches(channel) && network_has_remote_access();
}

void channel_access(struct channel *channel, const struct remote_access *access, uint32_t send) {
    struct rndv_payload *payload = memory_copy(
        &(struct rndv_payload){.data = access->buffer, .left = access->bytes, .send = send}, sizeof *payload);
    start(channel, payload,
          (struct driver_operation){.kind = access->writes ? OPERATION_WRITE : OPERATION_READ,
                                    .key = access->key,
                                    .offset = (uint64_t)access->offset});
}

struct network_region {
    struct channel_set *set;
    void *region;
};

struct network_region *network_register(uint32_t lane, void *memory, int64_t bytes, struct remote_key *key) {
    struct network_region registered = {.set = channel_set_of(lane)};
    const char *failure = NULL;
    pthread_mutex_lock(&registered.set->lock);
    struct fabric *fabric = registered.set->fabric;
    if (fabric && fabric->endpoint && network_has_remote_access())
        failure = driver->register_region(fabric->endpoint, memory, (size_t)bytes, &registered.region, key);
    if (registered.region)
        fabric->unsignalled_work++;
    pthread_mutex_unlock(&registered.set->lock);
    if (failure)
        log_verbose("not using remote reads and writes on a window: %s", failure);
    key->is_valid = registered.region != NULL;
    return registered.region ? memory_copy(&registered, sizeof registered) : NULL;
}

void network_deregister(struct network_region *registered) {
    pthread_mutex_lock(&registered->set->lock);
    driver->deregister_region(registered->region);
    registered->set->fabric->unsignalled_work--;
    pthread_mutex_unlock(&registered->set->lock);
    free(registered);
}
