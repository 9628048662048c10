/* Contiguous copies of sections, for the calls in which no datatype can describe one: collectives, whose
 * counts and types serve several buffers or peers, and packing. A copy that outlives its call is filed under
 * the request, where the procedures that start, complete and free requests look for it. */
#pragma once

#include "fortran/section.h"

#include <stdatomic.h>

/* The buffer itself if it is contiguous, or else a copy. */
void *staging_of(struct call *call, const struct descriptor *descriptor, bool is_written);

/* Files a call's copies under the request or, without one, writes them back and frees them. */
void staging_hand_over(struct staging *stagings, const int *request);

extern struct staging *_Atomic staging_filed __attribute__((visibility("hidden")));

struct staging *staging_take_filed(const int *requests, int count, bool starts);
void staging_return_taken(struct staging *taken, const int *requests);

/* Before a call on these requests: takes their copies out of the file, since a handle that the call frees may
 * at once be another thread's. Fills them anew if the call `starts` the requests. */
static inline struct staging *staging_take(const int *requests, int count, bool starts) {
    bool any = atomic_load_explicit(&staging_filed, memory_order_relaxed);
    return __builtin_expect(any, 0) ? staging_take_filed(requests, count, starts) : NULL;
}

/* After it: writes back those that are complete, and frees those whose request is gone. */
static inline void staging_return(struct staging *taken, const int *requests) {
    if (__builtin_expect(taken != NULL, 0))
        staging_return_taken(taken, requests);
}
