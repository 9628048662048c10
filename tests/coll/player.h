/* Checks the recorded schedules of a large team against each other, in one process. */
#pragma once

#include "check.h"
#include "coll/select/select.h"

/* In terms of the ranks p and their logarithm L, rounded up. */
struct bound {
    double constant, per_level, per_rank, per_rank_and_level;
};

struct job {
    int size, first_group; /* the ranks from `first_group` on are the other group of an intercommunicator */
    void (*record)(const struct job *job, int rank, struct schedule *schedule);
    const void *subject;
    struct bound waits; /* of one rank */
    struct bound moved; /* by one rank in either direction, in units */
    int64_t unit;
    bool carries_data; /* its buffers are real, since later steps read what has arrived */
};

/* Plays all ranks. No send completes before its receive is posted, so a job that ends cannot deadlock. */
void job_play(const struct job *job);

/* Compares the sum of a hash of every send with that of every receive. The hash covers both ranks, the
 * length, and the message's place in the order between the two. */
void job_balance(const struct job *job);

/* Compares those sums pair by pair, between a few ranks and a few of their partners. */
void job_sample(const struct job *job, int root);
