/* Watching over long waits: telling mpiexec, which alone can see a deadlock, and TERN_PROGRESS_TIMEOUT.
 * Private to the engine. No lock is held on entry. */
#pragma once

#include "base/settings.h"
#include "engine/waiter.h"

/* doorbell_sleep with no time limit. The vigil wakes in between, but looks for no work unless the doorbell
 * has rung, so it cannot hide a lost wake-up. */
void vigil_sleep(struct waiter *waiter, uint32_t rings, uint32_t sleeper, uint64_t served_lanes);

/* Returns whether it has ended something with an error. */
bool vigil_look_slowly(struct waiter *waiter);

/* For a waiter that is awake, now and then. */
static inline void vigil_look(struct waiter *waiter) {
    if (unlikely(settings.progress_timeout || waiter->patience ||
                 load_relaxed(&own_segment->header->roll_call) != waiter->roll_seen))
        vigil_look_slowly(waiter);
}

/* describe.c */

enum { DESCRIPTION_BYTES = 200 };

/* "tag 5 from " + rank 0 + " on MPI_COMM_WORLD". With no peer, which is -1, the two texts follow each
 * other. */
struct description {
    int peer;
    char before[DESCRIPTION_BYTES], after[DESCRIPTION_BYTES];
};

struct describer {
    void (*wait)(const struct description *, void *);
    void (*note)(const char *, void *);
    void *argument;
};

/* What the waiter waits for, and as notes the unreceived messages that nearly match it. */
void describe_waiter(const struct waiter *waiter, const struct describer *describer);

/* Every send and receive of the user's that is pending on its lane. */
void describe_pending(const struct waiter *waiter, const struct describer *describer);

/* timeout.c */

/* Returns whether it has ended something with an error. */
bool timeout_check(struct waiter *waiter);
