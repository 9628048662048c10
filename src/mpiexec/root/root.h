/* The root runs the job: it has the agents start the ranks, and hears from them until all are gone. */
#pragma once

#include "mpiexec/wire/remote.h"
#include "mpiexec/root/world.h"

struct launch {
    struct plan plan;
    struct remote remote;
    /* The first is this machine, and each of the others has ranks, or may get spawned ones. There is room for
     * MOST_HOSTS, so that it never moves. */
    struct host *hosts;
    int host_count;
    struct output_patterns patterns;
    int timeout_seconds; /* or 0 */
    bool prints_exit_codes;
    bool is_helper; /* see boot/helper.h */
};

/* Returns mpiexec's exit status. */
int root_run(const struct launch *launch);

/* The world takes over the plan's contents, and is freed some time after its last rank is gone. */
struct world *root_add_world(const struct plan *plan);
void root_start_world(struct world *world);

struct world *root_find_world(int number); /* or NULL */
