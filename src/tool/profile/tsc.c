#include "tool/profile/tsc.h"

#include "base/text.h"

#include <string.h>

#define CLOCK_SOURCE "/sys/devices/system/clocksource/clocksource0/current_clocksource"

enum { CALIBRATION_NS = 1000000, READINGS = 8 };

struct tsc_calibration tsc_calibration;

/* The closest of a few pairs, since the process may lose its CPU between two readings. */
static struct tsc_calibration read_both(void) {
    struct tsc_calibration best = {0};
    uint64_t shortest = UINT64_MAX;
    for (int i = 0; i < READINGS; i++) {
        struct tsc_calibration pair = {.first_tick = tsc_ticks()};
        pair.first_time = clock_nanoseconds();
        uint64_t ticks = tsc_ticks() - pair.first_tick;
        if (ticks < shortest) {
            shortest = ticks;
            best = pair;
        }
    }
    return best;
}

void tsc_calibrate(void) {
    /* The kernel uses the counter only if it is steady, and the same on all CPUs. */
    char source[16];
    if (!tsc_ticks() || !text_read_file(CLOCK_SOURCE, source, sizeof source) || strcmp(source, "tsc\n") != 0)
        return;
    struct tsc_calibration before = read_both();
    while (clock_nanoseconds() - before.first_time < CALIBRATION_NS) {
    }
    tsc_calibration = read_both();
    tsc_calibration.tick_nanoseconds = (double)(tsc_calibration.first_time - before.first_time) /
                                       (double)(tsc_calibration.first_tick - before.first_tick);
}
