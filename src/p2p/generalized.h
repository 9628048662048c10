/* Generalized requests: operations that the user carries out, and waits for like any other. */
#pragma once

#include "engine/core/request.h"

int generalized_start(MPI_Grequest_query_function *query, MPI_Grequest_free_function *release,
                      MPI_Grequest_cancel_function *cancel, void *state, struct request **request);
int generalized_complete(struct request *request);

/* Waits and tests call `poll` until it completes the request. They never call `wait`, since a wait must keep
 * messages moving. */
int generalized_start_polled(MPI_Grequest_query_function *query, MPI_Grequest_free_function *release,
                             MPI_Grequest_cancel_function *cancel, MPIX_Grequest_poll_function *poll,
                             MPIX_Grequest_wait_function *wait, void *state, struct request **request);

/* A class keeps those callbacks under a handle, for as long as the process lasts. */
int generalized_class_create(MPI_Grequest_query_function *query, MPI_Grequest_free_function *release,
                             MPI_Grequest_cancel_function *cancel, MPIX_Grequest_poll_function *poll,
                             MPIX_Grequest_wait_function *wait, MPIX_Grequest_class *handle);
int generalized_class_allocate(MPIX_Grequest_class handle, void *state, struct request **request);
