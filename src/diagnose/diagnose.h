/* Watching over long waits: this rank's side of deadlock detection, and TERN_PROGRESS_TIMEOUT. */
#pragma once

#include "object/object.h"

/* Call before the first wait. */
void diagnose_start(void);

/* Counts, up and down, the reasons to hold back a deadlock report: whatever may end a wait without any rank
 * sending a message, such as file I/O in flight, a generalized request or an open port. Any thread may call
 * it. */
void deadlock_hold_back(int change);

/* The name to show for a communicator, or NULL if it has none. */
extern const char *(*diagnose_name_of_comm)(const struct object *comm);
