/* A crew is the ranks of one world on this host, as its agent knows them. */
#pragma once

#include "mpiexec/loop.h"
#include "mpiexec/plan.h"

struct member {
    struct crew *crew;
    int rank, local_rank; /* the second is within its node */
    pid_t pid;            /* 0 unless it runs */
    bool gone;
    bool library_is_known;
    bool is_adopted;         /* only its channel is known, and it lives as long as that */
    struct watch streams[2]; /* stdout and stderr */
    struct watch channel;    /* PMI */
    struct buffer requests;
    struct outbox replies, input;
};

struct crew {
    struct list link;
    int world;
    struct plan plan;
    int count, gone_count;
    struct member *members; /* in rank order */
    int *node_sizes;
    int *segments;             /* by node: its shared memory, or -1 */
    struct segment **overseen; /* by node, once its ranks have started; else NULL */
    pid_t group;               /* the process group of all members */
    int lifeline;              /* once this closes, the kernel kills that group */
    bool killed;
};

/* Makes the crew from its plan. No process is started yet. */
void crew_gather(struct crew *crew);

/* Starts the members, and leaves their descriptors in them, unwatched. On failure it tells the root, and the
 * rest are left with no pid. */
void crew_start(struct crew *crew);

void crew_free(struct crew *crew);
