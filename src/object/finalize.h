/* Work that any layer leaves for the last finalization, be it MPI_Finalize or that of the last session. */
#pragma once

#include "base/basics.h"

enum finalize_stage {
    FINALIZE_FIRST,   /* before MPI_COMM_SELF's delete callbacks: all of MPI works */
    FINALIZE_FLUSH,   /* after them, and before the closing barrier: messages still move */
    FINALIZE_QUIET,   /* after the barrier, before the engine stops: end helper threads here */
    FINALIZE_RELEASE, /* the engine has stopped: free caches */
    FINALIZE_STAGE_COUNT
};

/* Static. Initialise `stage` and `run`. */
struct finalize_hook {
    enum finalize_stage stage;
    void (*run)(void);
    struct finalize_hook *next;
    bool is_added;
};

/* The hook runs once, later hooks of a stage first; MPI may start again, and then it must be added again.
 * Adding one that is waiting already does nothing. Takes a lock. */
void finalize_hook_add(struct finalize_hook *hook);

/* For the runtime. */
void finalize_run_hooks(enum finalize_stage stage);
