/* The two locks that a window keeps in shared memory. Both are valid as zeros. */
#pragma once

#include "base/basics.h"

/* The lock of MPI_Win_lock. Requests that find it taken draw a ticket and are served in order, so none
 * starves. Nothing here waits: the caller tries until it holds the lock. */
struct epoch_lock {
    _Atomic uint32_t holders; /* how many share it, or LOCK_HELD_EXCLUSIVELY */
    _Atomic uint32_t next_ticket, now_serving;
    _Atomic uint32_t waiting, nested_waiting;
    _Atomic uint32_t reservations; /* while there are any, only nested exclusive requests get a ticket */
};

enum lock_kind {
    LOCK_NONE,
    LOCK_SHARED,
    LOCK_EXCLUSIVE,
    LOCK_SHARED_WITH_ALL, /* never draws a ticket; see lock_all.h */
    LOCK_KIND_LIMIT
};

struct lock_request {
    uint8_t kind;
    bool is_nested; /* its process has another of the window's locks */
    bool is_waiting, is_held, has_reserved;
    uint32_t ticket;
};

struct win;

/* These wake those of the window's members that may now go on. Releasing clears the request. */
bool lock_try(struct epoch_lock *lock, struct lock_request *lock_request, const struct win *win);
void lock_release(struct epoch_lock *lock, struct lock_request *lock_request, const struct win *win);

/* For LOCK_SHARED_WITH_ALL: lets go if it is held, and keeps a reservation until lock_release. Returns
 * whether lock_try would succeed now. */
bool lock_reserve(struct epoch_lock *lock, struct lock_request *lock_request, const struct win *win);

/* A spin lock, for a bounded piece of work during which its holder waits for nothing. */
struct window_spinlock {
    _Atomic int holder; /* a rank, plus 1 */
};

void spinlock_take(struct window_spinlock *spinlock, const struct win *win);

static inline void spinlock_release(struct window_spinlock *spinlock) {
    store_release(&spinlock->holder, 0);
}
