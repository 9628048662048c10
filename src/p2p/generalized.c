#include "p2p/generalized.h"

#include "base/memory.h"
#include "diagnose/diagnose.h"
#include "engine/engine.h"
#include "object/error.h"

#include <stdlib.h>

/* Any may be NULL. */
struct grequest_callbacks {
    MPI_Grequest_query_function *query;
    MPI_Grequest_free_function *release;
    MPI_Grequest_cancel_function *cancel;
    MPIX_Grequest_poll_function *poll;
};

struct grequest {
    struct grequest_callbacks callbacks;
    void *state;
    _Atomic bool is_complete;
};

struct grequest_class {
    struct object object;
    struct grequest_callbacks callbacks;
};

static MPI_Status empty_status(void) {
    MPI_Status status = {.MPI_SOURCE = MPI_ANY_SOURCE, .MPI_TAG = MPI_ANY_TAG, .MPI_ERROR = MPI_SUCCESS};
    status_set_count(&status, 0, false);
    return status;
}

/* The callback gets a status of its own, since a wait must leave the user's MPI_ERROR field alone. */
static int generalized_query(struct request *request, MPI_Status *status) {
    const struct grequest *grequest = request->state;
    MPI_Status filled = empty_status();
    int result = grequest->callbacks.query ? grequest->callbacks.query(grequest->state, &filled) : 0;
    if (status) {
        filled.MPI_ERROR = status->MPI_ERROR;
        *status = filled;
    }
    return request->outcome.error ? request->outcome.error
                                  : error_from_callback(result, "a generalized request's query callback");
}

static int generalized_cancel(struct request *request) {
    const struct grequest *grequest = request->state;
    if (!grequest->callbacks.cancel)
        return MPI_SUCCESS;
    return error_from_callback(grequest->callbacks.cancel(grequest->state, request_is_done(request)),
                               "a generalized request's cancel callback");
}

static int generalized_destroy(struct request *request) {
    struct grequest *grequest = request->state;
    int result = grequest->callbacks.release ? grequest->callbacks.release(grequest->state) : 0;
    free(grequest);
    return error_from_callback(result, "a generalized request's free callback");
}

static bool claim_completion(struct request *request) {
    bool is_claimed = !atomic_exchange(&((struct grequest *)request->state)->is_complete, true);
    deadlock_hold_back(-is_claimed);
    return is_claimed;
}

/* A poll that fails ends the request with its error, since nothing else would. */
static void generalized_poll(struct request *request) {
    const struct grequest *grequest = request->state;
    MPI_Status status = empty_status();
    int result = grequest->callbacks.poll(grequest->state, &status);
    if (result && claim_completion(request))
        request_finish(request, error_from_callback(result, "a generalized request's poll callback"));
}

static const struct request_class plain_class = {.name = "a generalized request",
                                                 .cancel = generalized_cancel,
                                                 .query = generalized_query,
                                                 .destroy = generalized_destroy};

static const struct request_class polled_class = {.name = "a generalized request",
                                                  .cancel = generalized_cancel,
                                                  .poll = generalized_poll,
                                                  .query = generalized_query,
                                                  .destroy = generalized_destroy};

static int start(struct grequest_callbacks callbacks, void *state, struct request **request) {
    deadlock_hold_back(1);
    struct grequest model = {.callbacks = callbacks, .state = state};
    *request = request_new(lane_first(), NULL, callbacks.poll ? &polled_class : &plain_class,
                           memory_copy(&model, sizeof model));
    return MPI_SUCCESS;
}

int generalized_start(MPI_Grequest_query_function *query, MPI_Grequest_free_function *release,
                      MPI_Grequest_cancel_function *cancel, MPIX_Grequest_poll_function *poll, void *state,
                      struct request **request) {
    return start((struct grequest_callbacks){query, release, cancel, poll}, state, request);
}

int generalized_complete(struct request *request) {
    if (request->class != &plain_class && request->class != &polled_class)
        return error_new(MPI_ERR_REQUEST, "the request is not a generalized one");
    if (!claim_completion(request))
        return error_new(MPI_ERR_REQUEST, "the request has been completed already");
    return request_finish_and_reap(request, MPI_SUCCESS);
}

int generalized_class_create(MPI_Grequest_query_function *query, MPI_Grequest_free_function *release,
                             MPI_Grequest_cancel_function *cancel, MPIX_Grequest_poll_function *poll,
                             MPIX_Grequest_class *handle) {
    static const struct object_class never_freed = {.kind = KIND_GREQUEST_CLASS};
    struct grequest_class *class = memory_zeroed(1, sizeof *class);
    class->callbacks = (struct grequest_callbacks){query, release, cancel, poll};
    object_init(&class->object, &never_freed);
    *handle = (MPIX_Grequest_class)object_handle(&class->object);
    return MPI_SUCCESS;
}

int generalized_class_allocate(MPIX_Grequest_class handle, void *state, struct request **request) {
    const struct grequest_class *class = object_find(KIND_GREQUEST_CLASS, (uint32_t)handle);
    if (!class)
        return error_new(MPI_ERR_ARG, "greq_class is %#x, which MPIX_Grequest_class_create did not return",
                         (unsigned)handle);
    return start(class->callbacks, state, request);
}
