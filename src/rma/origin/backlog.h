/* An origin's accesses to one target that cannot start yet: the post has not come, the lock is not held, or
 * the target's helper has as much queued as it may. Call these with the window's mutex held. */
#pragma once

#include "rma/access/access.h"

/* Finishes the access's request if it can keep a copy of all that the access needs. */
int backlog_add(struct win *win, struct target *target, const struct rma_access *access);

/* The count from which an access waits, and the weight from which a local flush does. */
static inline int64_t backlog_count_limit(const struct backlog *backlog) {
    return INT64_C(65536) << backlog->count_doublings;
}

static inline int64_t backlog_weight_limit(const struct win *win, const struct backlog *backlog) {
    return window_queue_limit(win) << backlog->weight_doublings;
}

/* Starts them in order: as far as a helper has room, or with `is_forced` all. */
void backlog_start(struct win *win, struct target *target, bool is_forced);
void backlog_fail(struct win *win, struct target *target, int error);

/* Releases win->mutex, and then what the accesses that have left a backlog held. */
void window_drop_mutex(struct win *win);
