/* The helper thread: progress for a rank that is outside MPI while another rank waits for it.
 *
 * A call that returns with work pending says so, and the first one starts the thread. It sleeps until a rank
 * on its node that has waited for a while calls it. Ranks on other nodes cannot call, so with a network it
 * also watches for its rank to stay away with work pending. It then moves messages and runs the tasks that
 * allow it, but never the user's code. No lock may be held on entry. */
#pragma once

#include "engine/core/request.h"

/* For a nonblocking call's request. It counts as pending work until it is done. */
void helper_take_slowly(struct request *request);

static inline void helper_take(struct request *request) {
    if (unlikely(!request_is_done(request)))
        helper_take_slowly(request);
}

/* The same for a receive. The sender of a small message needs no help. */
static inline void helper_take_receive(struct request *request, int64_t bytes) {
    enum { LARGEST_UNHELPED = 4 * 1024 };
    if (unlikely(bytes > LARGEST_UNHELPED))
        helper_take(request);
}

/* For pending work that has no request. */
void helper_add_work(void);
void helper_remove_work(void);
