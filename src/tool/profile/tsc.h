/* The monotonic clock, from the processor's time-stamp counter, since it is read twice a call. That takes
 * less than half the time of the system's clock, from which it drifts by less than a ten-thousandth. */
#pragma once

#include "base/basics.h"
#include "base/clock.h"

struct tsc_calibration {
    uint64_t first_tick;
    int64_t first_time;
    double tick_nanoseconds; /* 0 where the counter cannot be used */
};

extern struct tsc_calibration tsc_calibration;

/* Takes a millisecond. */
void tsc_calibrate(void);

static inline uint64_t tsc_ticks(void) {
#if defined(__x86_64__)
    return __builtin_ia32_rdtsc();
#else
    return 0;
#endif
}

static inline int64_t tsc_nanoseconds(void) {
    if (unlikely(tsc_calibration.tick_nanoseconds <= 0))
        return clock_nanoseconds();
    return tsc_calibration.first_time +
           (int64_t)((double)(int64_t)(tsc_ticks() - tsc_calibration.first_tick) *
                     tsc_calibration.tick_nanoseconds);
}
