/* Picks the cheapest of two or three methods for a job, by timing them as they are used. Zeroed memory is an
 * autotuner that starts with method 0. */
#pragma once

#include "base/basics.h"

enum { AUTOTUNER_MOST_METHODS = 3 };

struct autotuner {
    float cost[AUTOTUNER_MOST_METHODS]; /* 0 until measured */
    float latest;                       /* of the best method's costs */
    uint16_t turns;                     /* of the best method, since the last trial */
    uint8_t best, on_trial;
    uint8_t trials; /* since another method became the best */
    bool is_in_trial;
};

/* The method to use now. Now and then it tries a slower one, in case things have changed. A trial takes two
 * turns, since the first finds the caches as another method left them, and goes on while it is catching up.
 */
int autotuner_pick(struct autotuner *tuner, int methods);

bool autotuner_trial_is_next(const struct autotuner *tuner, int methods);

void autotuner_record(struct autotuner *tuner, int method, float cost);
