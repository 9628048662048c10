/* Picks the cheaper of two ways to do a job, by timing both as they are used.
 *
 * For choices that no table can make: they turn on the processor, and on where the scheduler or the
 * hypervisor has put the two processes just now. Zeroed memory is a contest in which way 0 leads. */
#pragma once

#include "base/basics.h"

struct contest {
    float cost[2]; /* 0 until measured */
    uint32_t turn;
    bool leader;
};

enum { CONTEST_OPENING_TURNS = 8, CONTEST_TURNS_PER_CHALLENGE = 64 };

/* The way to use now. Now and then it is the one that trails, in case things have changed. */
static inline bool contest_pick(struct contest *contest) {
    uint32_t turn = contest->turn++;
    return turn < CONTEST_OPENING_TURNS ? turn % 2
                                        : contest->leader ^ (turn % CONTEST_TURNS_PER_CHALLENGE == 0);
}

/* Interruptions only ever add time, so a better result counts at once, and a worse one by degrees. */
static inline float contest_smooth(float known, float cost) {
    return known == 0 || cost < known ? cost : known + ((cost < 2 * known ? cost : 2 * known) - known) / 4;
}

static inline void contest_record(struct contest *contest, bool way, float cost) {
    contest->cost[way] = contest_smooth(contest->cost[way], cost);
    contest->leader = contest->cost[1] != 0 && contest->cost[1] < contest->cost[0];
}
