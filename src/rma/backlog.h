/* An origin's accesses to one target that cannot start yet: the post has not come, the lock is not held, or
 * the target's helper has as much queued as it may. Call these with the window's lock held. */
#pragma once

#include "base/list.h"

struct backlog {
    struct list accesses;
    int64_t count, weight;
    int64_t borrowers;                     /* those that still need the user's buffers */
    int count_doublings, weight_doublings; /* of its limits, which give way to avoid a deadlock */
};

struct access;
struct target;
struct win;

/* Finishes the access's request if it can keep a copy of all that the access needs. */
int backlog_add(struct win *win, struct target *target, const struct access *access);

/* The count from which an access waits, and the weight from which a local flush does. */
static inline int64_t backlog_count_limit(const struct backlog *backlog) {
    return INT64_C(65536) << backlog->count_doublings;
}

int64_t backlog_weight_limit(const struct win *win, const struct backlog *backlog);

/* Starts them in order: as far as a helper has room, or with `is_forced` all. */
void backlog_start(struct win *win, struct target *target, bool is_forced);
void backlog_fail(struct win *win, struct target *target, int error);

/* Releases win->lock, and then what the accesses that have left a backlog held. */
void window_leave(struct win *win);
