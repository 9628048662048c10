#include "rma/lock_all.h"

#include "rma/order.h"

static bool take_own(struct win *win) {
    struct target *own = window_own(win);
    while (!own->claim.is_held && !lock_try(&own->control->lock, &own->claim, win))
        if (!lock_reserve(&own->control->lock, &own->claim, win))
            return false;
    return true;
}

static void yield_or_keep_own(struct win *win) {
    struct target *own = window_own(win);
    if (!win->lock_all.is_in_call && !load_relaxed(&win->lock_all.turn.is_needed))
        take_own(win);
    else if (own->claim.is_held && atomic_load(&own->control->lock.nested_waiting))
        lock_reserve(&own->control->lock, &own->claim, win);
}

static void ask_the_others(struct win *win, enum lock_all_step step) {
    win->lock_all.step = step;
    win->lock_all.answered = 0;
    win->lock_all.is_refused = false;
    for (struct target *target = win->targets; target < win->targets + win->size; target++) {
        if (target == window_own(win))
            continue;
        if (target->way == WAY_ORDERS)
            target->lock_order =
                order_send(win, target, step == LOCK_ALL_TRYING ? ORDER_LOCK : ORDER_RESERVE, true);
        else if (step == LOCK_ALL_TRYING)
            win->lock_all.is_refused |= !lock_try(&target->control->lock, &target->claim, win);
        else
            lock_reserve(&target->control->lock, &target->claim, win);
    }
}

/* The answer to a reservation is that the lock has been seen free. */
static bool all_have_answered(struct win *win) {
    struct lock_all *all = &win->lock_all;
    for (; all->answered < win->size; all->answered++) {
        struct target *target = &win->targets[all->answered];
        if (target->way == WAY_ORDERS ? !orders_are_settled(target, target->lock_order)
                                      : all->step == LOCK_ALL_RESERVING && target != window_own(win) &&
                                            !lock_reserve(&target->control->lock, &target->claim, win))
            return false;
    }
    return true;
}

bool lock_all_advance(struct win *win) {
    struct lock_all *all = &win->lock_all;
    if (all->step == LOCK_ALL_IN_TURN && !turn_is_due(&all->turn))
        return false;
    for (;;) {
        if (all->step <= LOCK_ALL_OWN) {
            all->step = LOCK_ALL_OWN;
            if (!take_own(win))
                return false;
            ask_the_others(win, LOCK_ALL_TRYING);
        }
        if (all->step == LOCK_ALL_TRYING) {
            if (!all_have_answered(win))
                return false;
            if (!all->is_refused)
                return true;
            ask_the_others(win, LOCK_ALL_RESERVING);
        }
        yield_or_keep_own(win);
        if (!all_have_answered(win))
            return false;
        all->step = LOCK_ALL_OWN;
    }
}
