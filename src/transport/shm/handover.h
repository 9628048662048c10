/* How a rank comes by its node's segment. */
#pragma once

#include "transport/shm/segment.h"

/* Needs no other rank to be inside MPI. Ends the process with a message if there is no way. */
struct segment *handover_obtain_segment(void);

/* Of the other end of a local socket. */
bool handover_is_same_user(int connection);
