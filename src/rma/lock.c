#include "rma/lock.h"

#include "rma/window.h"

#define LOCK_HELD_ALONE UINT32_MAX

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

static void begin_to_wait(struct epoch_lock *lock, struct lock_claim *claim, const struct win *win) {
    claim->is_waiting = true;
    atomic_fetch_add(&lock->waiting, 1);
    claim->ticket = atomic_fetch_add(&lock->next_ticket, 1);
    if (claim->is_nested) {
        atomic_fetch_add(&lock->nested_waiting, 1);
        wake_neighbors(win);
    }
}

bool lock_try(struct epoch_lock *lock, struct lock_claim *claim, const struct win *win) {
    if (claim->kind == LOCK_SHARED_WITH_ALL)
        return claim->is_held = join_holders(lock, claim->kind);
    if (!claim->is_waiting) {
        if (claim->kind == LOCK_EXCLUSIVE && !claim->is_nested && atomic_load(&lock->reservations))
            return false;
        if (atomic_load(&lock->gate) == atomic_load(&lock->next_ticket) && join_holders(lock, claim->kind))
            return claim->is_held = true;
        begin_to_wait(lock, claim, win);
    }
    if (atomic_load(&lock->gate) != claim->ticket || !join_holders(lock, claim->kind))
        return false;
    claim->is_waiting = false;
    if (claim->is_nested)
        atomic_fetch_sub(&lock->nested_waiting, 1);
    atomic_fetch_add(&lock->gate, 1);
    if (atomic_fetch_sub(&lock->waiting, 1) > 1 && claim->kind == LOCK_SHARED)
        wake_neighbors(win);
    return claim->is_held = true;
}

void lock_release(struct epoch_lock *lock, struct lock_claim *claim, const struct win *win) {
    if (claim->is_held)
        atomic_fetch_sub(&lock->holders, claim->kind == LOCK_EXCLUSIVE ? LOCK_HELD_ALONE : 1);
    if (claim->has_reserved)
        atomic_fetch_sub(&lock->reservations, 1);
    if (claim->has_reserved || atomic_load(&lock->waiting) || atomic_load(&lock->reservations))
        wake_neighbors(win);
    *claim = (struct lock_claim){0};
}

bool lock_reserve(struct epoch_lock *lock, struct lock_claim *claim, const struct win *win) {
    if (!claim->has_reserved)
        atomic_fetch_add(&lock->reservations, 1);
    claim->has_reserved = true;
    if (claim->is_held) {
        claim->is_held = false;
        atomic_fetch_sub(&lock->holders, 1);
        if (atomic_load(&lock->waiting))
            wake_neighbors(win);
    }
    return atomic_load(&lock->holders) != LOCK_HELD_ALONE;
}

void guard_take(struct guard *guard, const struct win *win) {
    for (struct backoff backoff = {0};; backoff_pause(&backoff)) {
        int holder = load_relaxed(&guard->holder);
        bool is_free = !holder || (peers_failure_count() && peer_has_failed(win->targets[holder - 1].peer));
        if (is_free && atomic_compare_exchange_weak(&guard->holder, &holder, win->rank + 1))
            return;
    }
}
