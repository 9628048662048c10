/* Generalized requests: operations that the user carries out, and waits for like any other. */
#pragma once

#include "engine/core/request.h"

/* Any callback may be NULL. Waits and tests call `poll` until it completes the request. MPICH's `wait`
 * callback is never called, since a wait must keep messages moving. */
int generalized_start(MPI_Grequest_query_function *query, MPI_Grequest_free_function *release,
                      MPI_Grequest_cancel_function *cancel, MPIX_Grequest_poll_function *poll, void *state,
                      struct request **request);
int generalized_complete(struct request *request);

/* A class keeps those callbacks under a handle, for as long as the process lasts. */
int generalized_class_create(MPI_Grequest_query_function *query, MPI_Grequest_free_function *release,
                             MPI_Grequest_cancel_function *cancel, MPIX_Grequest_poll_function *poll,
                             MPIX_Grequest_class *handle);
int generalized_class_allocate(MPIX_Grequest_class handle, void *state, struct request **request);
