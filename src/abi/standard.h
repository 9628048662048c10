/* The standard ABI: handles are pointer-sized; a status has five private ints. */
#pragma once

#include "base/basics.h"

#include <mpi.h>
#include <string.h>

typedef uintptr_t handle_t;

/* Without a bit, the first stream would be MPIX_STREAM_NULL, which is the same int in both ABIs. */
#define HANDLE_USER_BITS 0x40000000U

static inline int64_t status_bytes(const MPI_Status *status) {
    int64_t bytes;
    memcpy(&bytes, &status->MPI_internal[0], sizeof bytes);
    return bytes;
}

static inline bool status_is_cancelled(const MPI_Status *status) {
    return status->MPI_internal[2];
}

static inline void status_set_count(MPI_Status *status, int64_t bytes, bool cancelled) {
    memcpy(&status->MPI_internal[0], &bytes, sizeof bytes);
    status->MPI_internal[2] = cancelled;
}
