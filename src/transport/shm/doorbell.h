/* How a sleeping process is woken. Each has one doorbell in shared memory.
 *
 * A sleeper notes the count of rings, arms the doorbell with the events that it cares for, looks once more
 * for work, and sleeps unless the count has moved. Whoever causes an event calls doorbell_signal after its
 * store. */
#pragma once

#include "base/sync/fence.h"

/* Events: bit n is a packet for lane n. */
enum { DOORBELL_LANE_EVENTS = 60 };
#define DOORBELL_FLAG (UINT64_C(1) << 60)  /* some other store to shared memory */
#define DOORBELL_SPACE (UINT64_C(1) << 61) /* a reader made room in a ring */
#define DOORBELL_ANY ((UINT64_C(1) << 62) - 1)
#define DOORBELL_FENCES_HEAVILY (UINT64_C(1) << 63) /* not an event: signallers need only a light fence */

/* Sleepers: a signal wakes the listeners. The other bits single out threads. */
#define DOORBELL_LISTENERS (UINT32_C(1) << 31)

struct doorbell {
    _Atomic uint64_t armed;
    _Atomic uint32_t rings;
};

void doorbell_open(struct doorbell *own);
void doorbell_signal_slowly(struct doorbell *doorbell, uint64_t events);

/* After the store. If it returns true, only a full fence and another look can tell. */
static inline bool doorbell_may_be_armed(struct doorbell *doorbell, uint64_t events) {
    return !fence_light() ||
           (load_relaxed(&doorbell->armed) & (events | DOORBELL_FENCES_HEAVILY)) != DOORBELL_FENCES_HEAVILY;
}

static inline void doorbell_signal(struct doorbell *doorbell, uint64_t events) {
    if (unlikely(doorbell_may_be_armed(doorbell, events)))
        doorbell_signal_slowly(doorbell, events);
}

/* Wakes these sleepers, whatever is armed. */
void doorbell_ring(struct doorbell *doorbell, uint32_t sleepers);

/* The same, but leaves the count as it is, so that they see that there is no work. It may be missed. */
void doorbell_nudge(struct doorbell *doorbell, uint32_t sleepers);

static inline uint32_t doorbell_rings(struct doorbell *own) {
    return atomic_load(&own->rings);
}

/* Follow it with fence_heavy before looking for work. */
static inline void doorbell_arm(struct doorbell *own, uint64_t events) {
    atomic_fetch_or(&own->armed, events);
}

/* Only when no other thread can be asleep. */
static inline void doorbell_disarm(struct doorbell *own) {
    atomic_fetch_and(&own->armed, ~DOORBELL_ANY);
}

/* May return early. With `nanoseconds` of 0 there is no time limit. */
void doorbell_sleep(struct doorbell *own, uint32_t rings, uint32_t sleeper, int64_t nanoseconds);
