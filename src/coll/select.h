/* The tables that pick each collective's algorithm. */
#pragma once

#include "coll/algorithms.h"

/* The first rule that holds is taken. A setting forces the first rule of its name whose `needs` hold, and a
 * rule for 0 ranks is there only to be forced. */
struct rule {
    const char *name;
    unsigned needs; /* facts without which the algorithm is wrong */
    unsigned when;  /* facts without which another is better */
    int64_t most_ranks, most_bytes;
    union {
        barrier_algorithm *barrier;
        bcast_algorithm *bcast;
        fan_algorithm *fan;
        allgather_algorithm *allgather;
        alltoall_algorithm *alltoall;
        reduce_algorithm *reduce;
        allreduce_algorithm *allreduce;
        reduce_scatter_algorithm *scatter;
        scan_algorithm *scan;
    };
};

/* Each ends with a rule that has no name. */
extern const struct rule barrier_rules[], bcast_rules[], fan_rules[], fanv_rules[], allgather_rules[],
    alltoall_rules[], alltoallv_rules[], reduce_rules[], allreduce_rules[], reduce_scatter_rules[],
    scan_rules[];
