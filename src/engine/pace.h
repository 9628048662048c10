/* Whether a thread with nothing to do should spin, yield or sleep. It learns that from how long its yields
 * take. Private to the engine. */
#pragma once

#include "base/settings.h"
#include "base/thread_local.h"
#include "engine/peer.h"

struct pace {
    enum { PACE_UNDECIDED, PACE_SPINS, PACE_YIELDS } mode;
    unsigned untimed_yields_left;
    int64_t yields_resume_at, yield_ban, probation_ends_at; /* nanoseconds */
    int64_t sample_began, cpu_time_by_then;
};

extern _Thread_local struct pace pace_of_thread;
#define own_pace thread_local_fast(pace_of_thread)

/* Whether polling in a tight loop is worth it: nobody else, perhaps the peer, is kept from this CPU. */
static inline bool pace_spins(void) {
    struct pace *pace = &own_pace;
    if (unlikely(pace->mode == PACE_UNDECIDED))
        pace->mode = peers_outnumber_cpus() || settings.spin_microseconds == 0 ? PACE_YIELDS : PACE_SPINS;
    return pace->mode == PACE_SPINS;
}

/* For a thread that has found nothing to do since `idle_since`. It may yield. Returns false when it should
 * sleep. */
bool pace_keep_polling(int64_t now, int64_t idle_since, bool stays_long);
