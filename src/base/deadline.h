/* Time limits that leave out the time in which this process was stopped: by SIGSTOP, a debugger or a frozen
 * cgroup. No clock does that. So the owner of a deadline waits in short steps, and a step that took far too
 * long is charged only in part. */
#pragma once

#include "base/basics.h"
#include "base/clock.h"

#define DEADLINE_STEP_NS INT64_C(100000000)

/* Nanoseconds. One thread owns it at a time. */
struct deadline {
    int64_t left, charged_until;
};

static inline struct deadline deadline_after(int64_t nanoseconds) {
    return (struct deadline){nanoseconds, clock_nanoseconds()};
}

/* Too many seconds, such as INT64_MAX, give a deadline that never passes. */
static inline struct deadline deadline_after_seconds(int64_t seconds) {
    return deadline_after(seconds > INT32_MAX ? INT64_MAX : seconds * 1000000000);
}

/* Charges the time since the last call. */
static inline bool deadline_has_passed(struct deadline *deadline) {
    int64_t now = clock_nanoseconds();
    deadline->left -= min64(now - deadline->charged_until, 2 * DEADLINE_STEP_NS);
    deadline->charged_until = now;
    return deadline->left <= 0;
}

/* The longest that the owner may wait before it calls deadline_has_passed again. */
static inline int64_t deadline_step(const struct deadline *deadline) {
    return max64(0, min64(deadline->left, DEADLINE_STEP_NS));
}
