#include "rma/window/window.h"

#include "coll/coll.h"
#include "engine/progress/wait.h"
#include "object/error.h"

bool window_poll_briefly(const struct win *win, bool (*ready)(void *), void *argument) {
    for (struct backoff backoff = {0}; !win->sends_ams;) {
        if (ready(argument))
            return true;
        if (!backoff_spin(&backoff))
            break;
    }
    return false;
}

int window_wait_until(struct win *win, bool (*ready)(void *), void *argument) {
    return window_poll_briefly(win, ready, argument)
               ? MPI_SUCCESS
               : wait_until(win->lane, ready, argument, &win->comm->context->senders);
}

int window_check_members(const struct win *win) {
    int failed = peers_find_failed(&win->comm->context->senders);
    return failed < 0 ? MPI_SUCCESS : peer_failure_error(failed);
}

int window_abandon_barrier(struct win *win, int error) {
    return coll_abandon(win->comm, COLL_BARRIER, COLL_BLOCKING, error);
}

int window_bad_rank(const struct win *win, int rank) {
    return error_new(MPI_ERR_RANK, "the rank is %d; it must be from 0 to %d, or MPI_PROC_NULL", rank,
                     win->size - 1);
}

int window_still_posted(void) {
    return error_new(MPI_ERR_RMA_SYNC,
                     "MPI_Win_post has opened the window, and MPI_Win_wait has not closed it");
}
