/* A fence whose cost falls on one side.
 *
 * Two threads that each store and then load what the other stored both need a full fence between, even on
 * x86. With membarrier, the side that runs rarely (one going to sleep) fences for both, and the side that
 * runs often (one sending a packet) need only stop the compiler reordering. It works across processes. */
#pragma once

#include "base/basics.h"

extern _Atomic bool fence_is_registered;

/* The frequent side. If it returns false, or the other side has no fence_heavy_works, call fence_full too. */
static inline bool fence_light(void) {
    atomic_signal_fence(memory_order_seq_cst);
    return load_relaxed(&fence_is_registered);
}

void fence_full(void);

/* A plain full fence, for ordering the user's own loads and stores. The thread sanitizer takes none. */
static inline void fence_memory(void) {
#ifdef __SANITIZE_THREAD__
    fence_full();
#else
    atomic_thread_fence(memory_order_seq_cst);
#endif
}

/* The rare side. */
void fence_heavy(void);
bool fence_heavy_works(void);

/* The same against this process's own threads only, which interrupts no other rank. It needs fence_register.
 */
void fence_heavy_in_process(void);

/* Makes fence_light sufficient, if the system allows. That stalls a threaded process for some milliseconds,
 * so fence_full does it only once it has been called often. */
bool fence_register(void);
