/* The bound on unexpected messages gives way where it would deadlock the job. No lock is held on entry. */
#pragma once

#include "base/basics.h"

extern _Atomic int lanes_holding_back;

/* Whether some sender waits only because this process has paused it. */
static inline bool flow_is_holding_back(void) {
    return unlikely(load_relaxed(&lanes_holding_back));
}

/* Raises the bound of the lanes whose backlog has long stood still or, if the job is known to be stuck, of
 * all that hold a sender back. Returns whether it has raised one. */
bool flow_relieve(bool job_is_stuck);
