/* Clocks. */
#pragma once

#include <stdint.h>
#include <time.h>

static inline int64_t clock_read(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static inline int64_t clock_nanoseconds(void) {
    return clock_read(CLOCK_MONOTONIC);
}

/* What turns that into the time of day, on which hosts roughly agree. The best of a few tries, since the
 * process may lose its CPU between two readings. */
static inline int64_t clock_time_of_day_offset(void) {
    int64_t largest = INT64_MIN;
    for (int i = 0; i < 4; i++) {
        int64_t day = clock_read(CLOCK_REALTIME), offset = day - clock_nanoseconds();
        largest = offset > largest ? offset : largest;
    }
    return largest;
}
