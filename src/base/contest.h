/* Picks the cheaper of two ways to do a job, by timing both as they are used.
 *
 * For choices that no table can make: they turn on the processor, and on where the scheduler or the
 * hypervisor has put the two processes just now. Zeroed memory is a contest in which way 0 leads. */
#pragma once

#include "base/basics.h"

struct contest {
    float cost[2]; /* 0 until measured */
    uint32_t turn;
    bool leader, challenger;
};

enum { CONTEST_CHALLENGE_TURNS = 2, CONTEST_OPENING_PERIOD = 8, CONTEST_PERIOD = 128 };

/* The way to use now. Now and then it is the one that trails, in case things have changed: often at first,
 * when page faults spoil the times, and twice running, so that it finds the caches as it would leave them. */
static inline bool contest_pick(struct contest *contest) {
    uint32_t turn = contest->turn++;
    uint32_t period = turn < CONTEST_PERIOD ? CONTEST_OPENING_PERIOD : CONTEST_PERIOD;
    if (turn % period == 0)
        contest->challenger = !contest->leader;
    return turn % period < CONTEST_CHALLENGE_TURNS ? contest->challenger : contest->leader;
}

/* Interruptions only ever add time, so a better result counts at once, and a worse one by degrees. */
static inline float contest_smooth(float known, float cost) {
    return known == 0 || cost < known ? cost : known + ((cost < 2 * known ? cost : 2 * known) - known) / 4;
}

static inline void contest_record(struct contest *contest, bool way, float cost) {
    contest->cost[way] = contest_smooth(contest->cost[way], cost);
    contest->leader = contest->cost[1] != 0 && contest->cost[1] < contest->cost[0];
}
