/* Zero-copy sends: vmsplice and splice give the user's pages to a socket, which holds them until the peer has
 * the data. The sockets of a lane take turns with one pipe, which is NULL until it is needed. */
#pragma once

#include "base/basics.h"

#include <sys/types.h>

struct splicer;

/* Like send. The next call for that socket must go on where this one ended. It copies if the pipe is
 * unavailable. */
ssize_t zerocopy_send(struct splicer **shared, int fd, char *data, size_t bytes);

/* For a socket that takes nothing more. */
void zerocopy_forget(struct splicer **shared, int fd);
