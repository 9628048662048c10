/* The root runs the job: it has the agents start the ranks, and hears from them until all are gone. */
#pragma once

#include "mpiexec/output.h"
#include "mpiexec/plan.h"
#include "mpiexec/remote.h"

struct launch {
    struct plan plan;
    struct remote remote;
    struct host *hosts; /* the first is this machine, and each of the others has ranks */
    int host_count;
    struct output_patterns patterns;
    int timeout_seconds; /* or 0 */
    bool prints_exit_codes;
};

/* Returns mpiexec's exit status. */
int root_run(const struct launch *launch);
