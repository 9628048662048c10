/* Filling in a user's status. MPI_ERROR is left alone, as the standard asks of all but the empty status. */
#pragma once

#include "engine/core/request.h"

#define OUTCOME_PROC_NULL ((struct outcome){.source = MPI_PROC_NULL, .tag = MPI_ANY_TAG})

static inline void status_fill(MPI_Status *status, const struct outcome *outcome) {
    if (!status)
        return;
    status->MPI_SOURCE = outcome->source;
    status->MPI_TAG = outcome->tag;
    status_set_count(status, outcome->bytes, outcome->cancelled);
}

static inline void status_fill_empty(MPI_Status *status) {
    status_fill(status, &OUTCOME_EMPTY);
    if (status)
        status->MPI_ERROR = MPI_SUCCESS;
}

/* For MPI_Status_get_source, MPI_Status_set_tag and their kin. */
static inline int status_copy_field(int *to, int value) {
    *to = value;
    return MPI_SUCCESS;
}

static inline int status_mark_cancelled(MPI_Status *status, int flag) {
    status_set_count(status, status_bytes(status), flag);
    return MPI_SUCCESS;
}
