/* The thread that serves origins which cannot reach a window themselves. A process has at most one, from its
 * first window that needs it until MPI ends. It has a lane of its own, and sleeps while no order comes. */
#pragma once

#include "rma/order.h"

/* Has the helper serve the window, and tells where orders go. */
int helper_adopt(struct win *win, struct context_id *context_id);

/* Once no origin will send another order. Waits until the helper has let go of the window. */
void helper_disown(struct win *win);

/* On the helper's thread: queues an order of `length` bytes, which is not trusted, and gets it going. The
 * caller has raised win->busy_channels by one, which this takes over. */
void channel_accept(struct win *win, struct context *context, int origin, const struct order *order,
                    int64_t length);
