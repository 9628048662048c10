/* What a process is called on the wire. */
#pragma once

#include "base/basics.h"

struct process_name {
    uint64_t job;
    int32_t rank, job_size;
};

static inline bool name_equals(struct process_name a, struct process_name b) {
    return a.job == b.job && a.rank == b.rank;
}

static inline bool name_precedes(struct process_name a, struct process_name b) {
    return a.job != b.job ? a.job < b.job : a.rank < b.rank;
}
