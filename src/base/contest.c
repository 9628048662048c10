#include "base/contest.h"

enum {
    FEWEST_SETTLED_TURNS = 32,
    MOST_TURNS = 1024,
    TURNS_PER_LOSS = 256, /* so that trials take under 1% of the time */
    SETTLED_TRIALS = 8,
};

/* Soon at first, when page faults spoil the times. Later, the worse that a way has lost, the rarer. */
static int64_t turns_before_trial(const struct contest *contest, int way) {
    float best = contest->cost[contest->leader];
    if (best == 0 || contest->cost[way] == 0)
        return CONTEST_OPENING_TURNS;
    float earned = FEWEST_SETTLED_TURNS + TURNS_PER_LOSS * (contest->cost[way] / best - 1);
    return min64(earned < MOST_TURNS ? (int64_t)earned : MOST_TURNS,
                 (int64_t)CONTEST_OPENING_TURNS << 2 * contest->trials);
}

static int next_challenger(const struct contest *contest, int ways) {
    int next = contest->challenger;
    do
        next = next + 1 < ways ? next + 1 : 0;
    while (next == contest->leader);
    return next;
}

bool contest_trial_is_next(const struct contest *contest, int ways) {
    return contest->turns >= turns_before_trial(contest, next_challenger(contest, ways));
}

int contest_pick(struct contest *contest, int ways) {
    if (contest->is_in_trial) {
        contest->is_in_trial = false;
        return contest->challenger;
    }
    if (!contest_trial_is_next(contest, ways)) {
        contest->turns++;
        return contest->leader;
    }
    int next = next_challenger(contest, ways);
    contest->turns = 0;
    if (contest->trials < SETTLED_TRIALS)
        contest->trials++;
    contest->challenger = (uint8_t)next;
    contest->is_in_trial = true;
    contest->cost[next] = 0; /* too old to count */
    return next;
}

/* Interruptions only ever add time, so a better result counts at once, and a worse one by degrees. */
static float smooth(float known, float cost) {
    return known == 0 || cost < known ? cost : known + ((cost < 2 * known ? cost : 2 * known) - known) / 4;
}

/* The leader's cost must rise twice in a row: its turn after a trial, or after a sleep, is slow once. */
static float confirmed(struct contest *contest, float cost) {
    float before = contest->latest;
    contest->latest = cost;
    return before != 0 && before < cost ? before : cost;
}

static bool is_catching_up(const struct contest *contest, int way, float cost) {
    float to_beat = contest->cost[contest->leader];
    return cost < 0.92F * contest->cost[way] && cost >= to_beat && cost < 2 * to_beat;
}

void contest_record(struct contest *contest, int way, float cost) {
    int leader = contest->leader;
    if (way != leader && way == contest->challenger && contest->turns == 0)
        contest->is_in_trial |= is_catching_up(contest, way, cost);
    contest->cost[way] = smooth(contest->cost[way], way == leader ? confirmed(contest, cost) : cost);
    for (int rival = 0; rival < CONTEST_MOST_WAYS; rival++)
        if (contest->cost[rival] != 0 && contest->cost[rival] < contest->cost[contest->leader])
            contest->leader = (uint8_t)rival;
    if (contest->leader == leader)
        return;
    contest->latest = contest->cost[contest->leader];
    contest->trials = 1;
    if (way == leader && !contest->is_in_trial) { /* it lost to an old figure, so it soon gets a rematch */
        contest->trials = 0;
        contest->challenger = (uint8_t)((leader + CONTEST_MOST_WAYS - 1) % CONTEST_MOST_WAYS);
    }
}

void contest_reopen(struct contest *contest) {
    *contest = (struct contest){.leader = contest->leader, .turns = CONTEST_OPENING_TURNS - 1};
}

static bool has_begun(const struct contest *contest) {
    return contest->turns || contest->trials || contest->latest != 0;
}

struct contest *contest_for_size(struct contest *contests, int count, int64_t smallest, int64_t bytes) {
    int index = (int)min64(63 - __builtin_clzll((uint64_t)max64(bytes / smallest, 1)), count - 1);
    for (int smaller = index - 1; smaller >= 0 && !has_begun(&contests[index]); smaller--)
        if (has_begun(&contests[smaller])) {
            contests[index].leader = contests[smaller].leader;
            break;
        }
    return &contests[index];
}
