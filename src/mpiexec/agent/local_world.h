/* A crew is the ranks of one world on this host, as its agent knows them. */
#pragma once

#include "mpiexec/util/loop.h"
#include "mpiexec/wire/plan.h"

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
    int generation;            /* that of the segments */
    int *segments;             /* by node: its shared memory, or -1 */
    struct segment **overseen; /* by node, or NULL */
    struct watch listener;     /* see admission.h */
    pid_t group;               /* the process group of all members */
    int lifeline[2];           /* a pipe; once its writer closes, the kernel kills that group */
    bool killed;
    bool has_ended, is_released; /* its whole world has exited; and its children may live on */
};

/* Makes the crew from its plan. No process is started yet. */
void crew_gather(struct crew *crew);

/* Starts the members, and leaves their descriptors in them, unwatched. On failure it tells the root, and the
 * rest are left with no pid. */
void crew_start(struct crew *crew);

struct member *crew_member(struct crew *crew, int rank); /* or NULL */

/* Tells the root that the world cannot go on, with errno for the cause. Returns false. */
bool crew_lacks_resources(const struct crew *crew);

/* Lets go of the segments of any other generation. */
void crew_begin_generation(struct crew *crew, int generation);

/* Makes the node's segment unless it is open. False, with errno set, on failure. */
bool crew_open_segment(struct crew *crew, int node);
void crew_segment_was_passed(struct crew *crew, int node);

/* From now on the end of the lifeline leaves the group alone. */
void crew_release(struct crew *crew);
void crew_cut_lifeline(struct crew *crew);

void crew_free(struct crew *crew);
