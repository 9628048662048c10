/* Duplicating a communicator, at once or in the background. */
#include "base/memory.h"
#include "comm/topology.h"
#include "derive/derive.h"
#include "derive/stock.h"
#include "object/errhandler.h"
#include "object/error.h"

#include <stdlib.h>

/* An exchange of routes in the background. An intercommunicator has one for each of its two contexts. */
struct exchange {
    struct background_dup *dup;
    struct comm *copy;
    struct route *routes;
};

struct background_dup {
    struct request *request;
    struct exchange exchanges[2];
    _Atomic int pending, error;
};

/* Has everything but routes. */
static struct comm *copy_shape(struct comm *comm, struct stream *stream) {
    struct comm *copy = comm_reserve_on_stream(comm->session, comm_next_turn(comm), stream);
    comm_set_group(copy, group_retain(comm->group));
    if (!comm_is_inter(comm))
        return copy;
    struct comm *inter = comm_reserve_beside(copy);
    comm_set_remote_group(inter, copy, group_retain(comm->targets), comm->is_low_side);
    return inter;
}

static int exchange_routes(struct comm *comm, struct comm *copy) {
    struct route *routes = memory_resize(NULL, (size_t)comm->target_count, sizeof *routes);
    int error = coll_allgather_bytes(comm, &copy->context->route, sizeof *routes, routes);
    if (!error)
        comm_set_routes(copy, routes, sizeof *routes);
    free(routes);
    return error;
}

/* Contexts in stock are on ordinary lanes, so they do not serve if any member may want a stream's. */
static int duplicate(struct comm *comm, bool may_have_streams, struct stream *stream, struct comm **result) {
    if (!may_have_streams && !comm_is_inter(comm))
        return stock_take(comm, result);
    struct comm *copy = copy_shape(comm, stream);
    copy->may_have_streams = may_have_streams;
    int error = exchange_routes(comm, copy);
    if (!error && comm_is_inter(comm))
        error = exchange_routes(comm->local, copy->local);
    if (error)
        comm_release(copy);
    else
        *result = copy;
    return error;
}

int comm_dup_private(struct comm *comm, struct comm **result) {
    TRY(duplicate(comm, false, NULL, result));
    comm_leave_session(*result);
    return MPI_SUCCESS;
}

static int inherit(struct comm *comm, struct info *info, struct comm *copy) {
    errhandler_inherit(&copy->object, &comm->object);
    comm_apply_hints(copy, info);
    if (comm->topology)
        topology_attach(copy, comm->topology);
    return attributes_copy(&comm->object, &comm->attributes, &copy->object, &copy->attributes);
}

static int duplicate_for_user(struct comm *comm, struct info *info, bool may_have_streams,
                              struct stream *stream, struct comm **result) {
    struct comm *copy;
    *result = NULL;
    TRY(duplicate(comm, may_have_streams, stream, &copy));
    int error = inherit(comm, info, copy);
    if (error)
        comm_release(copy);
    else
        *result = copy;
    return error;
}

int comm_dup_with_info(struct comm *comm, struct info *info, struct comm **result) {
    return duplicate_for_user(comm, info, comm->may_have_streams, comm->stream, result);
}

int comm_dup_on_stream(struct comm *comm, struct stream *stream, struct comm **result) {
    return duplicate_for_user(comm, NULL, true, stream, result);
}

int comm_dup(struct comm *comm, struct comm **result) {
    return comm_dup_with_info(comm, NULL, result);
}

static void exchange_done(void *argument, int error) {
    struct exchange *exchange = argument;
    struct background_dup *dup = exchange->dup;
    if (error)
        atomic_store(&dup->error, error);
    else
        comm_set_routes(exchange->copy, exchange->routes, sizeof *exchange->routes);
    free(exchange->routes);
    if (atomic_fetch_sub(&dup->pending, 1) > 1)
        return;
    comm_release(dup->exchanges[0].copy);
    request_finish(dup->request, atomic_load(&dup->error));
    free(dup);
}

static void exchange_start(struct exchange *exchange, struct background_dup *dup, struct comm *comm,
                           struct comm *copy) {
    *exchange =
        (struct exchange){dup, copy, memory_resize(NULL, (size_t)comm->target_count, sizeof(struct route))};
    coll_allgather_then(comm, &copy->context->route, sizeof(struct route), exchange->routes, exchange_done,
                        exchange);
}

static struct request *duplicate_in_background(struct comm *comm, struct comm **result) {
    static const struct request_class class = {.name = "a nonblocking duplication", .collective = true};
    struct comm *copy = *result = copy_shape(comm, comm->stream);
    copy->may_have_streams = comm->may_have_streams;
    struct background_dup *dup = memory_zeroed(1, sizeof *dup);
    struct request *started = request_new(comm->context->lane, comm->context, &class, NULL);
    started->outcome = OUTCOME_EMPTY;
    dup->request = started;
    atomic_init(&dup->pending, comm_is_inter(comm) ? 2 : 1);
    object_retain(&copy->object);
    exchange_start(&dup->exchanges[0], dup, comm, copy);
    if (comm_is_inter(comm))
        exchange_start(&dup->exchanges[1], dup, comm->local, copy->local);
    return started;
}

/* The exchange runs even if a copy callback has failed here, since the other processes wait for it. */
int comm_idup_with_info(struct comm *comm, struct info *info, struct comm **result,
                        struct request **request) {
    struct comm *copy;
    struct request *started = duplicate_in_background(comm, &copy);
    int error = inherit(comm, info, copy);
    if (error) {
        request_free(started);
        comm_release(copy);
    }
    *result = error ? NULL : copy;
    *request = error ? NULL : started;
    return error;
}

int comm_idup(struct comm *comm, struct comm **result, struct request **request) {
    return comm_idup_with_info(comm, NULL, result, request);
}

int comm_abandon_dup(struct comm *comm, enum coll_form form, int error) {
    struct comm *copy;
    if (form != COLL_BLOCKING)
        request_free(duplicate_in_background(comm, &copy));
    else if (duplicate(comm, comm->may_have_streams, NULL, &copy) != MPI_SUCCESS)
        return error;
    comm_release(copy);
    return error;
}

int comm_abandon_dup_on_stream(struct comm *comm, int error) {
    struct comm *copy;
    if (duplicate(comm, true, NULL, &copy) == MPI_SUCCESS)
        comm_release(copy);
    return error;
}
