#include "engine/pace.h"

#include "base/clock.h"
#include "engine/wait.h"

#include <sched.h>

/* Nanoseconds. */
enum {
    SPIN_BEFORE_YIELD = 50000,
    SHORT_PATIENCE = 20000,        /* about what it costs to sleep and be woken */
    YIELD_THAT_SWITCHED = 3000,    /* an idle CPU returns from a yield sooner than this */
    YIELD_THAT_BACKFIRED = 700000, /* someone who does not yield back got a whole time slice */
    SHORTEST_SAMPLE = 8000000,     /* of a rank's share of the CPU */
    PROBATION = 3 * SHORTEST_SAMPLE,
    SHORTEST_YIELD_BAN = 1000000,
    LONGEST_YIELD_BAN = 500000000,
};

enum { UNTIMED_YIELDS = 7 };

_Thread_local struct pace pace_of_thread;

/* After a ban every yield is timed for a while, and a further ban is longer. */
static bool is_on_probation(int64_t now) {
    return now < own_pace.probation_ends_at;
}

/* Beside a busy process, each yield costs a time slice, while a sleeper that is woken runs at once. */
static void ban_yields(int64_t now) {
    int64_t shortest = peers_outnumber_cpus() ? PROBATION : SHORTEST_YIELD_BAN;
    own_pace.untimed_yields_left = 0;
    own_pace.yield_ban = is_on_probation(now) ? min64(4 * own_pace.yield_ban, LONGEST_YIELD_BAN) : shortest;
    own_pace.yields_resume_at = now + own_pace.yield_ban;
    own_pace.probation_ends_at = own_pace.yields_resume_at + PROBATION;
}

static void begin_sample(int64_t now) {
    own_pace.sample_began = now;
    own_pace.cpu_time_by_then = clock_read(CLOCK_THREAD_CPUTIME_ID);
}

/* A yield is long also when the job's other ranks compute. But then this one gets its share of the CPU too,
 * given time. */
static bool is_starved(int64_t now) {
    int ranks = peers_per_cpu();
    int64_t elapsed = now - own_pace.sample_began, cpu_time_before = own_pace.cpu_time_by_then;
    if (ranks == 1 || elapsed < SHORTEST_SAMPLE)
        return ranks == 1;
    begin_sample(now);
    return 3 * (int64_t)ranks * (own_pace.cpu_time_by_then - cpu_time_before) < elapsed;
}

static void yield_and_learn(int64_t before) {
    /* A sample with a ban in it would show only that the rank has slept, and renew the ban for good. */
    if (own_pace.sample_began <= own_pace.yields_resume_at)
        begin_sample(before);
    sched_yield();
    int64_t after = clock_nanoseconds();
    if (after - before > YIELD_THAT_BACKFIRED) {
        if (is_on_probation(before)) /* or one very long yield would outlast it */
            own_pace.probation_ends_at += after - before;
        if (is_starved(after))
            ban_yields(after);
    }
    if (!peers_outnumber_cpus())
        own_pace.mode = after - before > YIELD_THAT_SWITCHED ? PACE_YIELDS : PACE_SPINS;
}

/* Most go untimed, since the clock is slow to read from the cold cache that a switch leaves. */
void wait_yield(void) {
    if (own_pace.untimed_yields_left > 0) {
        own_pace.untimed_yields_left--;
        sched_yield();
        return;
    }
    int64_t now = clock_nanoseconds();
    own_pace.untimed_yields_left = is_on_probation(now) ? 0 : UNTIMED_YIELDS;
    if (now >= own_pace.yields_resume_at)
        yield_and_learn(now);
}

bool pace_keep_polling(int64_t now, int64_t idle_since, bool stays_long) {
    int64_t idle = now - idle_since;
    if (idle >= settings.spin_microseconds * 1000 || (!stays_long && idle >= SHORT_PATIENCE))
        return false;
    if (now < own_pace.yields_resume_at)
        return stays_long && idle < SHORT_PATIENCE && !peers_outnumber_cpus();
    if (!pace_spins() || !stays_long || idle > SPIN_BEFORE_YIELD)
        yield_and_learn(now);
    return true;
}
