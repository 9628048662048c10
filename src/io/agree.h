/* How the ranks of a collective call on a file come to one result. Both functions are barriers. */
#pragma once

#include "comm/comm.h"

/* Returns this rank's `error` if it has one, else a copy of that of the lowest rank that has. */
int agree_on_error(struct comm *comm, int error);

/* The same; and MPI_ERR_NOT_SAME if nobody failed but the ranks' values of the argument `name` differ. */
int agree_on_argument(struct comm *comm, int error, int64_t value, const char *name);
