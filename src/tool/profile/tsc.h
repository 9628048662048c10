/* The monotonic clock, read twice a call. The processor's counter takes less than half the time of the
 * system's clock, from which it drifts by less than a ten-thousandth. */
#pragma once

#include "base/basics.h"
#include "base/clock.h"

struct stopwatch {
    uint64_t first_tick;
    int64_t first_time;
    double tick_nanoseconds; /* 0 where the counter cannot be used */
};

extern struct stopwatch stopwatch;

/* Takes a millisecond. */
void stopwatch_calibrate(void);

static inline uint64_t stopwatch_ticks(void) {
#if defined(__x86_64__)
    return __builtin_ia32_rdtsc();
#else
    return 0;
#endif
}

static inline int64_t stopwatch_read(void) {
    if (unlikely(stopwatch.tick_nanoseconds <= 0))
        return clock_nanoseconds();
    return stopwatch.first_time + (int64_t)((double)(int64_t)(stopwatch_ticks() - stopwatch.first_tick) *
                                            stopwatch.tick_nanoseconds);
}
