/* The runtime: counted and restartable. MPI_Init is one client of it, and each session another. Work for the
 * last finalization is registered through object/finalize.h. */
#pragma once

#include "base/basics.h"

extern _Atomic bool runtime_active;

static inline bool runtime_is_active(void) {
    return load_relaxed(&runtime_active);
}

/* The error for a call that needs the runtime when it is not active. Says whether MPI has yet to start or has
 * ended. */
COLD int runtime_inactive_error(void);

/* Local. */
void runtime_join(int thread_level);

/* Whether the caller is the only client. */
bool runtime_has_one_client(void);

/* The last client to leave stops the engine. */
void runtime_leave(void);
