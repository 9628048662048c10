/* Sending without a copy: the kernel borrows the user's pages, by way of a pipe, until the peer has the data.
 * The sockets of a port take turns with one pipe. Zeroed, a lender is ready for use. */
#pragma once

#include "base/basics.h"

#include <sys/types.h>

struct lender {
    int ends[2];
    bool is_open;
    int borrower; /* the socket for which the pipe holds `held` bytes */
    size_t held;
};

/* Like send. The next call for that socket must go on where this one ended. It copies if it cannot lend. */
ssize_t lender_send(struct lender *lender, int fd, char *data, size_t bytes);

/* For a socket that takes nothing more. */
void lender_forget(struct lender *lender, int fd);
