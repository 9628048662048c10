/* Progress, as the wait uses it. Private to the engine. No lock is held on entry. */
#pragma once

#include "engine/lane.h"

/* One pass over the lane. It may stop early once `until`, which may be NULL, is done. */
bool lane_advance(struct lane *lane, const struct request *until);

/* Advances the shared lanes that nobody attends to, but for `own`, and looks for failed peers. */
bool progress_sweep(uint64_t own);

/* Marks a poll by a thread that is here for this lane. */
static inline void lane_visit(struct lane *lane) {
    store_relaxed(&lane->visits, load_relaxed(&lane->visits) + 1);
}

static inline void request_poll(struct request *request) {
    if (unlikely(request->class && request->class->poll) && !request_is_done(request))
        request->class->poll(request);
}
