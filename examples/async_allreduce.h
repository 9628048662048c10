/* A nonblocking allreduce, built outside the library from three parts: MPIX_Async_start has MPI's progress
 * drive it, MPIX_Request_is_complete watches its messages, and a generalized request lets the caller wait as
 * usual.
 *
 * It uses recursive doubling. Ranks beyond the largest power of two hand their data to a rank within it
 * first, and get the result back last. */
#pragma once

#include <mpi.h>
#include <stdlib.h>

struct reduction {
    double *sums;
    int count, tag;
    MPI_Comm comm;
    int rank, size, core; /* the largest power of two among the ranks */
    int distance;         /* to the partner of the next step; 0 before the first */
    int is_adding;        /* whether the step in flight ends by adding `incoming` */
    MPI_Request whole, receive, send;
    double incoming[];
};

static inline void reduction_exchange(struct reduction *state, int to, int from, int is_adding) {
    state->is_adding = is_adding;
    if (to >= 0)
        MPI_Isend(state->sums, state->count, MPI_DOUBLE, to, state->tag, state->comm, &state->send);
    if (from >= 0)
        MPI_Irecv(is_adding ? state->incoming : state->sums, state->count, MPI_DOUBLE, from, state->tag,
                  state->comm, &state->receive);
}

/* Starts the next step that involves this rank. Returns 0 if there is none. */
static inline int reduction_step(struct reduction *state) {
    int rank = state->rank, twin = rank ^ state->core, has_twin = twin < state->size;
    int distance = state->distance == 0 && !has_twin ? 1 : state->distance;
    if (rank >= state->core && distance == 1)
        distance = state->core;
    state->distance = distance ? 2 * distance : 1;
    if (distance == 0)
        reduction_exchange(state, rank > twin ? twin : -1, rank < twin ? twin : -1, rank < twin);
    else if (distance < state->core)
        reduction_exchange(state, rank ^ distance, rank ^ distance, 1);
    else if (distance == state->core && has_twin)
        reduction_exchange(state, rank < twin ? twin : -1, rank > twin ? twin : -1, 0);
    else
        return 0;
    return 1;
}

/* Runs inside MPI's progress, so it may not wait or test. */
static inline int reduction_poll(MPIX_Async_thing thing) {
    struct reduction *state = MPIX_Async_get_state(thing);
    if (!MPIX_Request_is_complete(state->receive) || !MPIX_Request_is_complete(state->send))
        return MPIX_ASYNC_NOPROGRESS;
    if (state->receive != MPI_REQUEST_NULL)
        MPI_Request_free(&state->receive);
    if (state->send != MPI_REQUEST_NULL)
        MPI_Request_free(&state->send);
    if (state->is_adding)
        MPI_Reduce_local(state->incoming, state->sums, state->count, MPI_DOUBLE, MPI_SUM);
    if (reduction_step(state))
        return MPIX_ASYNC_NOPROGRESS;
    MPI_Grequest_complete(state->whole);
    return MPIX_ASYNC_DONE;
}

static inline int reduction_query(void *state, MPI_Status *status) {
    (void)state;
    MPI_Status_set_cancelled(status, 0);
    return MPI_Status_set_elements(status, MPI_BYTE, 0);
}

static inline int reduction_free(void *state) {
    free(state);
    return MPI_SUCCESS;
}

static inline int reduction_cancel(void *state, int is_complete) {
    (void)state, (void)is_complete;
    return MPI_ERR_UNSUPPORTED_OPERATION;
}

/* Starts to sum `values` over all ranks, in place. No other message in flight on `comm` may have that tag. */
static inline int async_allreduce(double *values, int count, int tag, MPI_Comm comm, MPI_Request *request) {
    struct reduction *state = malloc(sizeof *state + (size_t)count * sizeof *values);
    if (!state)
        return MPI_ERR_NO_MEM;
    *state = (struct reduction){.sums = values, .count = count, .tag = tag, .comm = comm, .core = 1};
    state->receive = state->send = MPI_REQUEST_NULL;
    MPI_Comm_rank(comm, &state->rank);
    MPI_Comm_size(comm, &state->size);
    while (2 * state->core <= state->size)
        state->core *= 2;
    reduction_step(state);
    MPI_Grequest_start(reduction_query, reduction_free, reduction_cancel, state, request);
    state->whole = *request;
    return MPIX_Async_start(reduction_poll, state, MPIX_STREAM_NULL);
}
