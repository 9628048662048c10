/* Requests that follow a plan: persistent sends and receives, and a send and a receive in one. */
#include "base/memory.h"
#include "object/error.h"
#include "p2p/p2p.h"
#include "p2p/status.h"

#include <inttypes.h>
#include <stdlib.h>

struct planned {
    struct transfer_plan plan;
    struct comm *buffers_through; /* for a buffered send; the request's context keeps it in memory */
    void *copy;                   /* of what is sent, when the receive replaces it */
};

static void plan_send(struct transfer_plan *plan, struct cursor data, int destination, int tag,
                      const struct comm *comm) {
    plan->sends = destination != MPI_PROC_NULL;
    if (plan->sends) {
        plan->envelope = comm_envelope(comm, destination, tag);
        plan->outgoing = data;
    }
}

static void plan_receive(struct transfer_plan *plan, struct cursor data, int source, int tag,
                         const struct comm *comm) {
    plan->receives = source != MPI_PROC_NULL;
    if (plan->receives) {
        plan->key = comm_match_key(comm, source, tag);
        plan->incoming = data;
    }
}

static void plan_hold_types(const struct transfer_plan *plan, void (*retain_or_release)(struct object *)) {
    if (plan->outgoing.type)
        retain_or_release(&plan->outgoing.type->object);
    if (plan->incoming.type)
        retain_or_release(&plan->incoming.type->object);
}

static int planned_start(struct request *request) {
    const struct planned *planned = request->state;
    const struct transfer_plan *plan = &planned->plan;
    if (!plan->receives)
        request->outcome = OUTCOME_PROC_NULL;
    if (plan->sends && planned->buffers_through) {
        TRY(buffered_send(planned->buffers_through, &plan->envelope, plan->outgoing, request));
        request_finish(request, MPI_SUCCESS);
    } else {
        transfer_start(request, plan);
    }
    return MPI_SUCCESS;
}

static int planned_cancel(struct request *request) {
    transfer_cancel(request);
    return MPI_SUCCESS;
}

static int planned_destroy(struct request *request) {
    struct planned *planned = request->state;
    plan_hold_types(&planned->plan, object_release);
    free(planned->copy);
    free(planned);
    return MPI_SUCCESS;
}

static const struct request_class persistent_class = {.name = "a persistent send or receive",
                                                      .persistent = true,
                                                      .start = planned_start,
                                                      .cancel = planned_cancel,
                                                      .destroy = planned_destroy};

/* It cannot be cancelled, since its halves could not be made to fail or succeed together. */
static const struct request_class exchange_class = {.name = "a send-receive", .destroy = planned_destroy};

static struct request *planned_request(const struct planned *planned, const struct request_class *class,
                                       const struct comm *comm) {
    plan_hold_types(&planned->plan, object_retain);
    struct request *request =
        request_new(comm->context->lane, comm->context, class, memory_copy(planned, sizeof *planned));
    if (!class->persistent)
        planned_start(request);
    return request;
}

int p2p_send_init(const void *buffer, int64_t count, struct datatype *type, int destination, int tag,
                  struct comm *comm, enum send_mode mode, struct request **request) {
    struct planned planned = {.plan.synchronous = mode == SEND_SYNCHRONOUS,
                              .buffers_through = mode == SEND_BUFFERED ? comm : NULL};
    plan_send(&planned.plan, cursor_of(buffer, count, type), destination, tag, comm);
    *request = planned_request(&planned, &persistent_class, comm);
    return MPI_SUCCESS;
}

int p2p_recv_init(void *buffer, int64_t count, struct datatype *type, int source, int tag, struct comm *comm,
                  struct request **request) {
    struct planned planned = {0};
    plan_receive(&planned.plan, cursor_of(buffer, count, type), source, tag, comm);
    *request = planned_request(&planned, &persistent_class, comm);
    return MPI_SUCCESS;
}

int p2p_isendrecv(const void *send_buffer, int64_t send_count, struct datatype *send_type, int destination,
                  int send_tag, void *receive_buffer, int64_t receive_count, struct datatype *receive_type,
                  int source, int receive_tag, struct comm *comm, struct request **request) {
    struct planned planned = {0};
    plan_send(&planned.plan, cursor_of(send_buffer, send_count, send_type), destination, send_tag, comm);
    plan_receive(&planned.plan, cursor_of(receive_buffer, receive_count, receive_type), source, receive_tag,
                 comm);
    *request = planned_request(&planned, &exchange_class, comm);
    return MPI_SUCCESS;
}

int p2p_isendrecv_replace(void *buffer, int64_t count, struct datatype *type, int destination, int send_tag,
                          int source, int receive_tag, struct comm *comm, struct request **request) {
    struct planned planned = {0};
    struct cursor outgoing = cursor_of(buffer, count, type);
    if (destination != MPI_PROC_NULL && source != MPI_PROC_NULL && outgoing.bytes > 0) {
        planned.copy = malloc((size_t)outgoing.bytes);
        if (!planned.copy)
            return error_new(MPI_ERR_NO_MEM, "no memory for a copy of the %" PRId64 " bytes to send",
                             outgoing.bytes);
        cursor_pack(&outgoing, planned.copy, outgoing.bytes);
        outgoing = cursor_of_bytes(planned.copy, outgoing.bytes);
    }
    plan_send(&planned.plan, outgoing, destination, send_tag, comm);
    plan_receive(&planned.plan, cursor_of(buffer, count, type), source, receive_tag, comm);
    *request = planned_request(&planned, &exchange_class, comm);
    return MPI_SUCCESS;
}

static int exchange_wait(struct request *request, MPI_Status *status) {
    struct outcome outcome;
    int error = request_wait_and_free(request, &outcome);
    status_fill(status, &outcome);
    return error;
}

int p2p_sendrecv(const void *send_buffer, int64_t send_count, struct datatype *send_type, int destination,
                 int send_tag, void *receive_buffer, int64_t receive_count, struct datatype *receive_type,
                 int source, int receive_tag, struct comm *comm, MPI_Status *status) {
    if (destination != MPI_PROC_NULL) {
        struct envelope envelope = comm_envelope(comm, destination, send_tag);
        if (transfer_try_send(&envelope, cursor_of(send_buffer, send_count, send_type)))
            return p2p_recv(receive_buffer, receive_count, receive_type, source, receive_tag, comm, status);
    }
    struct request *receive;
    p2p_irecv(receive_buffer, receive_count, receive_type, source, receive_tag, comm, &receive);
    int send_error = p2p_send(send_buffer, send_count, send_type, destination, send_tag, comm, SEND_STANDARD);
    if (send_error)
        transfer_cancel(receive);
    return first_error(send_error, exchange_wait(receive, status));
}

int p2p_sendrecv_replace(void *buffer, int64_t count, struct datatype *type, int destination, int send_tag,
                         int source, int receive_tag, struct comm *comm, MPI_Status *status) {
    struct request *request = NULL;
    TRY(p2p_isendrecv_replace(buffer, count, type, destination, send_tag, source, receive_tag, comm,
                              &request));
    return exchange_wait(request, status);
}
