#include "engine/copy/autotuner.h"

enum {
    OPENING_TURNS = 8,
    FEWEST_SETTLED_TURNS = 32,
    MOST_TURNS = 1024,
    TURNS_PER_LOSS = 256, /* so that trials take under 1% of the time */
    SETTLED_TRIALS = 8,
};

/* Soon at first, when page faults spoil the times. Later, the slower a method, the rarer. */
static int64_t turns_before_trial(const struct autotuner *tuner, int method) {
    float best = tuner->cost[tuner->best];
    if (best == 0 || tuner->cost[method] == 0)
        return OPENING_TURNS;
    float earned = FEWEST_SETTLED_TURNS + TURNS_PER_LOSS * (tuner->cost[method] / best - 1);
    return min64(earned < MOST_TURNS ? (int64_t)earned : MOST_TURNS,
                 (int64_t)OPENING_TURNS << 2 * tuner->trials);
}

static int next_to_try(const struct autotuner *tuner, int methods) {
    int next = tuner->on_trial;
    do
        next = next + 1 < methods ? next + 1 : 0;
    while (next == tuner->best);
    return next;
}

bool autotuner_trial_is_next(const struct autotuner *tuner, int methods) {
    return tuner->turns >= turns_before_trial(tuner, next_to_try(tuner, methods));
}

int autotuner_pick(struct autotuner *tuner, int methods) {
    if (tuner->is_in_trial) {
        tuner->is_in_trial = false;
        return tuner->on_trial;
    }
    if (!autotuner_trial_is_next(tuner, methods)) {
        tuner->turns++;
        return tuner->best;
    }
    int next = next_to_try(tuner, methods);
    tuner->turns = 0;
    if (tuner->trials < SETTLED_TRIALS)
        tuner->trials++;
    tuner->on_trial = (uint8_t)next;
    tuner->is_in_trial = true;
    tuner->cost[next] = 0; /* too old to count */
    return next;
}

/* Interruptions only ever add time, so a better result counts at once, and a worse one by degrees. */
static float smooth(float known, float cost) {
    return known == 0 || cost < known ? cost : known + ((cost < 2 * known ? cost : 2 * known) - known) / 4;
}

/* The best method's cost must rise twice in a row: its turn after a trial, or after a sleep, is slow once. */
static float confirmed(struct autotuner *tuner, float cost) {
    float before = tuner->latest;
    tuner->latest = cost;
    return before != 0 && before < cost ? before : cost;
}

static bool is_catching_up(const struct autotuner *tuner, int method, float cost) {
    float to_beat = tuner->cost[tuner->best];
    return cost < 0.92F * tuner->cost[method] && cost >= to_beat && cost < 2 * to_beat;
}

void autotuner_record(struct autotuner *tuner, int method, float cost) {
    int best = tuner->best;
    if (method != best && method == tuner->on_trial && tuner->turns == 0)
        tuner->is_in_trial |= is_catching_up(tuner, method, cost);
    tuner->cost[method] = smooth(tuner->cost[method], method == best ? confirmed(tuner, cost) : cost);
    for (int other = 0; other < AUTOTUNER_MOST_METHODS; other++)
        if (tuner->cost[other] != 0 && tuner->cost[other] < tuner->cost[tuner->best])
            tuner->best = (uint8_t)other;
    if (tuner->best == best)
        return;
    tuner->latest = tuner->cost[tuner->best];
    tuner->trials = 1;
    if (method == best && !tuner->is_in_trial) { /* it lost to an old figure, so it is soon tried again */
        tuner->trials = 0;
        tuner->on_trial = (uint8_t)((best + AUTOTUNER_MOST_METHODS - 1) % AUTOTUNER_MOST_METHODS);
    }
}
