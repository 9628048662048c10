/* Taking the locks of MPI_Win_lock_all. Others may take a window's locks in any order of ranks, so it never
 * waits for one lock while it holds another: it tries them all, and if one is refused, gives them back and
 * reserves them until they are free. The reservations keep it from starving, and let pass whoever has to
 * finish first. No access starts before all are held.
 *
 * The rank's own lock is the exception, since it covers loads and stores from the call's return on. It is
 * given back only to a nested claim, which could else wait in a circle, and only once the program needs the
 * others. */
#pragma once

#include "rma/lock_order.h"

enum lock_all_step { LOCK_ALL_IDLE, LOCK_ALL_IN_TURN, LOCK_ALL_OWN, LOCK_ALL_TRYING, LOCK_ALL_RESERVING };

struct lock_all {
    enum lock_all_step step;
    int answered;    /* the ranks below this one have answered this step */
    bool is_refused; /* by some rank, in this round */
    struct lock_turn turn;
};

struct win;

/* With the window's lock held, in any step but LOCK_ALL_IDLE. Returns whether all locks are held. */
bool lock_all_advance(struct win *win);
