/* Staging buffers: contiguous copies of sections, for the calls in which no datatype can describe one. Those
 * are packing and collectives, whose counts and types serve several buffers or peers. A copy that outlives
 * its call goes on a pending list with its request, where the procedures that start, complete and free
 * requests find it. */
#pragma once

#include "fortran/section.h"

#include <stdatomic.h>

/* The buffer itself if it is contiguous, or else a copy. */
void *staging_of(struct fortran_call *call, const struct descriptor *descriptor, bool is_written);

/* Lists a call's copies as pending for the request or, without one, writes them back and frees them. */
void staging_hand_over(struct section_copy *stagings, const int *request);

extern struct section_copy *_Atomic staging_pending __attribute__((visibility("hidden")));

struct section_copy *staging_take_pending(const int *requests, int count, bool starts);
void staging_return_taken(struct section_copy *taken, const int *requests);

/* Before a call on these requests: takes their copies off the list, since a handle that the call frees may at
 * once be reused by another thread. Refills them if the call `starts` the requests. */
static inline struct section_copy *staging_take(const int *requests, int count, bool starts) {
    bool any = atomic_load_explicit(&staging_pending, memory_order_relaxed);
    return __builtin_expect(any, 0) ? staging_take_pending(requests, count, starts) : NULL;
}

/* After it: writes back those that are complete, and frees those whose request is gone. */
static inline void staging_return(struct section_copy *taken, const int *requests) {
    if (__builtin_expect(taken != NULL, 0))
        staging_return_taken(taken, requests);
}
