/* The pipes that the ranks' children still hold after an orderly end. Closing one would kill its writer by
 * SIGPIPE, so a process of its own reads them until they end. */
#pragma once

#include "base/basics.h"

/* Takes the descriptor, unless it is -1. `stream` is 1 or 2. */
void orphan_pipes_add(int fd, int stream);

/* Starts that process, if any pipe needs it. What it reads goes on to this process's stdout and stderr if
 * `forwards` says so for the stream, and unless that is a pipe or socket, whose reader would wait for it. */
void orphan_pipes_detach(const bool forwards[2]);
