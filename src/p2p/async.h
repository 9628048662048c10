/* The user's hooks (MPIX_Async_*), which run as tasks inside the progress of their stream's lane. */
#pragma once

#include "comm/stream.h"
#include "engine/core/request.h"

/* How a hook watches a request: no progress, no lock, no freeing. Nothing is pending behind a handle that
 * does not resolve, the null handle included. */
static inline int async_request_is_complete(MPI_Request handle) {
    const struct request *request = request_from_handle(handle);
    return !request || request_is_done(request);
}

int async_start(MPIX_Async_poll_function *poll, void *state, struct stream *stream);

/* The next two take what a poll function was passed, while it runs. */
void *async_get_state(MPIX_Async_thing thing);

/* The child joins its parent's stream, whichever is named here, once the parent's poll has returned. */
int async_spawn(MPIX_Async_thing thing, MPIX_Async_poll_function *poll, void *state, struct stream *stream);
