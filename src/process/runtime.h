/* The runtime: counted and restartable. MPI_Init is one client of it, and each session another. Work for the
 * last finalization is registered through object/finalize.h. */
#pragma once

#include "object/finalize.h"

extern _Atomic bool runtime_active;

static inline bool runtime_is_active(void) {
    return load_acquire(&runtime_active);
}

/* The error for a call that needs the runtime when it is not active. Says whether MPI has yet to start or has
 * ended. */
COLD int runtime_inactive_error(void);

/* Local. */
void runtime_join(bool with_threads);

/* Call before the first message to another process; see engine_connect. */
void runtime_connect(void);

/* If the caller is the only client, runs the hooks of that stage. */
void runtime_prepare_to_leave(enum finalize_stage stage);

/* The last client to leave stops the engine. */
void runtime_leave(void);
