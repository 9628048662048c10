/* Picks the cheapest of two or three ways to do a job, by timing them as they are used.
 *
 * For choices that no table can make: they turn on the processor, on how the program uses its buffers, and on
 * where the scheduler or the hypervisor has put the processes just now. Zeroed memory is a contest in which
 * way 0 leads. */
#pragma once

#include "base/basics.h"

enum { CONTEST_MOST_WAYS = 3, CONTEST_OPENING_TURNS = 8 };

struct contest {
    float cost[CONTEST_MOST_WAYS]; /* 0 until measured */
    float latest;                  /* of the leader's costs */
    uint16_t turns;                /* of the leader, since the last trial */
    uint8_t leader, challenger;
    uint8_t trials; /* since the lead changed */
    bool is_in_trial;
};

/* The way to use now. Now and then it is one that trails, in case things have changed. A trial is two turns,
 * since the first finds the caches as another way left them, and goes on while it gains on the leader. */
int contest_pick(struct contest *contest, int ways);

bool contest_trial_is_next(const struct contest *contest, int ways);

void contest_record(struct contest *contest, int way, float cost);

/* Drops the figures. The leader has one turn, its CONTEST_OPENING_TURNS-th, and then comes a trial. */
void contest_reopen(struct contest *contest);

/* Of `count` contests, one for each doubling from `smallest` bytes. A new one starts with the leader of the
 * nearest smaller size, so that large jobs seldom pay for learning. */
struct contest *contest_for_size(struct contest *contests, int count, int64_t smallest, int64_t bytes);
