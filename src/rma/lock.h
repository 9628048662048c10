/* The two locks that a window keeps in shared memory. Both are valid as zeros. */
#pragma once

#include "base/basics.h"

/* The lock of MPI_Win_lock. Claims that find it taken pass a gate in the order of their tickets, so none
 * starves. Nothing here waits: a claim is tried until it holds. */
struct epoch_lock {
    _Atomic uint32_t holders; /* how many share it, or LOCK_HELD_ALONE */
    _Atomic uint32_t next_ticket, gate;
    _Atomic uint32_t waiting;
};

enum lock_kind {
    LOCK_NONE,
    LOCK_SHARED,
    LOCK_EXCLUSIVE,
    LOCK_SHARED_WITH_ALL, /* skips the gate, or two of them and two exclusive claims could wait in a circle */
    LOCK_KIND_LIMIT
};

struct lock_claim {
    uint8_t kind;
    bool is_waiting;
    uint32_t ticket;
};

struct win;

/* Both wake those of the window's members that may now go on. Releasing clears the claim. */
bool lock_try(struct epoch_lock *lock, struct lock_claim *claim, const struct win *win);
void lock_release(struct epoch_lock *lock, struct lock_claim *claim, const struct win *win);

/* A spin lock, for a bounded piece of work during which its holder waits for nothing. */
struct guard {
    _Atomic int holder; /* a rank, plus 1 */
};

void guard_take(struct guard *guard, const struct win *win);

static inline void guard_release(struct guard *guard) {
    store_release(&guard->holder, 0);
}
