/* MPICH's ABI: handles are ints; a status keeps its byte count and its cancelled flag in two ints. */
#pragma once

#include "base/basics.h"

#include <mpi.h>

typedef uint32_t handle_t;

#define HANDLE_USER_BITS 0xc0000000U

static inline int64_t status_bytes(const MPI_Status *status) {
    return (int64_t)((uint64_t)((uint32_t)status->count_hi_and_cancelled >> 1) << 32 |
                     (uint32_t)status->count_lo);
}

static inline bool status_is_cancelled(const MPI_Status *status) {
    return status->count_hi_and_cancelled & 1;
}

static inline void status_set_count(MPI_Status *status, int64_t bytes, bool cancelled) {
    status->count_lo = (int)(uint32_t)bytes;
    status->count_hi_and_cancelled = (int)((uint32_t)((uint64_t)bytes >> 32) << 1 | cancelled);
}
