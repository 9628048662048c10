#include "tool/profile/tsc.h"

#include "base/text.h"

#include <string.h>

#define CLOCK_SOURCE "/sys/devices/system/clocksource/clocksource0/current_clocksource"

enum { CALIBRATION_NS = 1000000, READINGS = 8 };

struct stopwatch stopwatch;

/* The closest of a few pairs, since the process may lose its CPU between two readings. */
static struct stopwatch read_both(void) {
    struct stopwatch best = {0};
    uint64_t shortest = UINT64_MAX;
    for (int i = 0; i < READINGS; i++) {
        struct stopwatch pair = {.first_tick = stopwatch_ticks()};
        pair.first_time = clock_nanoseconds();
        uint64_t ticks = stopwatch_ticks() - pair.first_tick;
        if (ticks < shortest) {
            shortest = ticks;
            best = pair;
        }
    }
    return best;
}

void stopwatch_calibrate(void) {
    /* The kernel uses the counter only if it is steady, and the same on all CPUs. */
    char source[16];
    if (!stopwatch_ticks() || !text_read_file(CLOCK_SOURCE, source, sizeof source) ||
        strcmp(source, "tsc\n") != 0)
        return;
    struct stopwatch before = read_both();
    while (clock_nanoseconds() - before.first_time < CALIBRATION_NS) {
    }
    stopwatch = read_both();
    stopwatch.tick_nanoseconds = (double)(stopwatch.first_time - before.first_time) /
                                 (double)(stopwatch.first_tick - before.first_tick);
}
