/* One call of a collective, with seeded arguments, checked against a naive reference. */
#pragma once

#include "check.h"

enum collective {
    BARRIER,
    BCAST,
    GATHER,
    GATHERV,
    SCATTER,
    SCATTERV,
    ALLGATHER,
    ALLGATHERV,
    ALLTOALL,
    ALLTOALLV,
    ALLTOALLW,
    REDUCE,
    ALLREDUCE,
    REDUCE_SCATTER,
    REDUCE_SCATTER_BLOCK,
    SCAN,
    EXSCAN,
    COLLECTIVE_COUNT
};

enum form { BLOCKING, NONBLOCKING, PERSISTENT, FORM_COUNT };

/* All ranks pass the same values. `words` is about how many 32-bit words a block has. The seed picks the
 * root, MPI_IN_PLACE, the large-count form, the operation, and each rank's own datatypes. */
void trial_run(MPI_Comm comm, enum collective collective, enum form form, int words, uint64_t seed);

void trial_start(void);
void trial_stop(void);

/* Calls one form of a collective. The last two arguments are lists in parentheses, for the plain and the
 * large-count function. */
#define CALL_FORM(form, large, request, Name, name, plain_arguments, large_arguments)      \
    ((large)                                                                               \
         ? CALL_NAMED(form, request, MPI_##Name##_c, MPI_I##name##_c, MPI_##Name##_init_c, \
                      UNWRAP large_arguments)                                              \
         : CALL_NAMED(form, request, MPI_##Name, MPI_I##name, MPI_##Name##_init, UNWRAP plain_arguments))
#define CALL_NAMED(form, request, blocking, nonblocking, persistent, ...) \
    ((form) == BLOCKING      ? blocking(__VA_ARGS__)                      \
     : (form) == NONBLOCKING ? nonblocking(__VA_ARGS__, request)          \
                             : persistent(__VA_ARGS__, MPI_INFO_NULL, request))
#define UNWRAP(...) __VA_ARGS__
