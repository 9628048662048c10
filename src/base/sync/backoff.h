/* The wait policy: whether a thread that has found nothing to do spins, yields or sleeps.
 *
 * Every polling loop asks here. A thread spins while it has a CPU to itself, and yields while it shares one.
 * Beside a busy process that never yields back, each yield costs a whole time slice, so there it sleeps. */
#pragma once

#include "base/cpu/cpu.h"
#include "base/thread_local.h"

/* What a thread has learned from its yields. Times are in nanoseconds. */
struct wait_policy {
    bool shares_cpu; /* its last yield ran something else */
    unsigned untimed_yields_left;
    int64_t yields_resume_at;
    int64_t sample_began, cpu_time_by_then;
};

extern _Thread_local struct wait_policy thread_wait_policy;

/* How many ranks each CPU has to run, rounded up, and whether waits may spin at all. */
extern _Atomic int backoff_ranks_per_cpu;
extern _Atomic bool backoff_may_spin;

void backoff_set_ranks_per_cpu(int ranks);

static inline bool backoff_is_oversubscribed(void) {
    return load_relaxed(&backoff_ranks_per_cpu) > 1;
}

static inline bool backoff_spins(void) {
    return likely(load_relaxed(&backoff_may_spin)) && !thread_local_fast(thread_wait_policy).shares_cpu;
}

/* One loop's progress through the policy. It starts as zeros, and again whenever the loop finds work. */
struct backoff {
    unsigned polls;
    int64_t idle_since, idle; /* as of its last look at the clock */
};

enum {
    BACKOFF_BRIEF_SPINS = 48, /* about a microsecond, within which a neighbor mostly answers */
    BACKOFF_SPINS_PER_CLOCK = 128,
};

/* Spins once. Returns false, without spinning, after about a microsecond or where spinning would not help. */
static inline bool backoff_spin(struct backoff *backoff) {
    if (backoff->polls >= BACKOFF_BRIEF_SPINS || !backoff_spins())
        return false;
    backoff->polls++;
    cpu_relax();
    return true;
}

bool backoff_yield(struct backoff *backoff);

/* The same, but where ranks take turns on a CPU it yields a few times. Most waits end that soon, and the full
 * wait is slow to run from a cold cache. */
static inline bool backoff_briefly(struct backoff *backoff) {
    return backoff_spin(backoff) || backoff_yield(backoff);
}

/* For a loop that cannot sleep, since nothing would wake it. */
void backoff_pause(struct backoff *backoff);

/* For a loop that can sleep: spins or yields once, or returns false when it is time to sleep. Without
 * `expects_work` that is after about the cost of being woken. */
bool backoff_before_sleep(struct backoff *backoff, bool expects_work);

/* For a test that has found nothing, since the program may be calling it in a loop. */
void backoff_after_test(void);

/* The system, as the policy sees it. A test puts its own in. */
struct backoff_system {
    int64_t (*now)(void);
    int64_t (*cpu_time)(void);
    int (*yield)(void);
};

extern struct backoff_system backoff_system;
