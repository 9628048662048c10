/* How the ranks of a collective call on a file come to one result. Both functions are barriers. */
#pragma once

#include "comm/comm.h"

/* Returns this rank's `error` if it has one, else a copy of that of the lowest rank that has. If nobody
 * failed but the ranks' values of the argument `name` differ, that is MPI_ERR_NOT_SAME. */
int agree_on_argument(struct comm *comm, int error, int64_t value, const char *name);

static inline int agree_on_error(struct comm *comm, int error) {
    return agree_on_argument(comm, error, 0, "");
}
