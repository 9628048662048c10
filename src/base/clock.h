/* The monotonic clock. */
#pragma once

#include <stdint.h>
#include <time.h>

static inline int64_t clock_nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

/* What turns that into the time of day, on which hosts roughly agree. The best of a few tries, since the
 * process may lose its CPU between two readings. */
static inline int64_t clock_time_of_day_offset(void) {
    int64_t largest = INT64_MIN;
    for (int i = 0; i < 4; i++) {
        struct timespec day;
        clock_gettime(CLOCK_REALTIME, &day);
        int64_t offset = (int64_t)day.tv_sec * 1000000000 + day.tv_nsec - clock_nanoseconds();
        largest = offset > largest ? offset : largest;
    }
    return largest;
}
