#include "rma/lock.h"

#include "base/cpu.h"
#include "rma/window.h"

#include <sched.h>

#define LOCK_HELD_ALONE UINT32_MAX

enum { SPINS_PER_YIELD = 64 };

static bool join_holders(struct epoch_lock *lock, enum lock_kind kind) {
    uint32_t holders = atomic_load(&lock->holders);
    while (kind == LOCK_EXCLUSIVE ? holders == 0 : holders != LOCK_HELD_ALONE)
        if (atomic_compare_exchange_weak(&lock->holders, &holders,
                                         kind == LOCK_EXCLUSIVE ? LOCK_HELD_ALONE : holders + 1))
            return true;
    return false;
}

static void wake_neighbors(const struct win *win) {
    for (int i = 0; i < win->neighbor_count; i++)
        peer_wake(win->neighbors[i]);
}

bool lock_try(struct epoch_lock *lock, struct lock_claim *claim, const struct win *win) {
    bool uses_gate = claim->kind != LOCK_SHARED_WITH_ALL;
    if (!claim->is_waiting) {
        bool is_first = !uses_gate || atomic_load(&lock->gate) == atomic_load(&lock->next_ticket);
        if (is_first && join_holders(lock, claim->kind))
            return true;
        claim->is_waiting = true;
        atomic_fetch_add(&lock->waiting, 1);
        if (uses_gate)
            claim->ticket = atomic_fetch_add(&lock->next_ticket, 1);
    }
    if ((uses_gate && atomic_load(&lock->gate) != claim->ticket) || !join_holders(lock, claim->kind))
        return false;
    claim->is_waiting = false;
    if (uses_gate)
        atomic_fetch_add(&lock->gate, 1);
    if (atomic_fetch_sub(&lock->waiting, 1) > 1 && claim->kind == LOCK_SHARED)
        wake_neighbors(win);
    return true;
}

void lock_release(struct epoch_lock *lock, struct lock_claim *claim, const struct win *win) {
    atomic_fetch_sub(&lock->holders, claim->kind == LOCK_EXCLUSIVE ? LOCK_HELD_ALONE : 1);
    claim->kind = LOCK_NONE;
    if (atomic_load(&lock->waiting))
        wake_neighbors(win);
}

void guard_take(struct guard *guard, const struct win *win) {
    for (unsigned spins = 1;; spins++) {
        int holder = load_relaxed(&guard->holder);
        bool is_patient = spins % SPINS_PER_YIELD != 0;
        bool is_free = !holder || (!is_patient && peer_has_failed(win->targets[holder - 1].peer));
        if (is_free && atomic_compare_exchange_weak(&guard->holder, &holder, win->rank + 1))
            return;
        if (is_patient)
            cpu_relax();
        else
            sched_yield();
    }
}
