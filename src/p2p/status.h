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
