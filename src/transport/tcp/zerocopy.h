/* Zero-copy sends: vmsplice and splice give the user's pages to a socket, which holds them until the peer has
 * the data. The sockets of a lane take turns with one pipe, which is NULL until it is needed. */
#pragma once

#include "base/basics.h"

#include <sys/types.h>

struct lender;

/* Like send. The next call for that socket must go on where this one ended. It copies if it cannot lend. */
ssize_t lender_send(struct lender **shared, int fd, char *data, size_t bytes);

/* For a socket that takes nothing more. */
void lender_forget(struct lender **shared, int fd);
