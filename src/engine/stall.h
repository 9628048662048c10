/* What the layers above tell the engine, so that its reports of hangs are true and readable. */
#pragma once

#include "object/object.h"

/* Counts, up and down, what may end a wait without any process of the job sending a message: file I/O in
 * flight, a generalized request, an open port. No deadlock is reported while there is one. Any thread may
 * call it. */
void stall_excuse(int change);

/* The name to show for a communicator, or NULL if it has none. */
extern const char *(*stall_name_of_comm)(const struct object *comm);
