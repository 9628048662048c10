/* Taking the locks of MPI_Win_lock_all. Others may take a window's locks in any order of ranks, so it never
 * waits for one lock while it holds another: it tries them all, and if one is refused, gives them back and
 * reserves them until they are free. The reservations keep it from starving, and let pass whoever has to
 * finish first. No access starts before all are held.
 *
 * The rank's own lock covers loads and stores from the call's return on. So the call waits briefly for all
 * locks, and if they do not come, returns with its own alone. A nested claim on that one can then close a
 * circle of waits. Only to break such a circle is it released again; see lock_order.h. */
#pragma once

#include "rma/lock_order.h"

enum lock_all_step { LOCK_ALL_IDLE, LOCK_ALL_IN_TURN, LOCK_ALL_OWN, LOCK_ALL_TRYING, LOCK_ALL_RESERVING };

struct lock_all {
    enum lock_all_step step;
    int answered;    /* the ranks below this one have answered this step */
    bool is_refused; /* by some rank, in this round */
    bool is_in_call; /* the program cannot have loaded or stored yet */
    struct lock_turn turn;
};

struct win;

/* With the window's lock held, in any step but LOCK_ALL_IDLE. Returns whether all locks are held. */
bool lock_all_advance(struct win *win);
