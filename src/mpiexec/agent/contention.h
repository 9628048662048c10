/* Undoes the default binding of a rank that has to share its CPUs, so that the kernel can move it.
 *
 * A second job or a busy process may come at any time, and a rank that it slows down never waits in MPI. So
 * the agent looks at how long the rank's threads have stood in the kernel's run queues. A rank that is
 * unbound among bound ones stays on its own CPUs while they are free, so none is ever bound again. */
#pragma once

#include "base/cpu/mask.h"
#include "mpiexec/agent/local_world.h"

void contention_watch(const struct local_rank *rank, const struct cpu_mask *slice);

/* For a rank that has exited, whether it is watched or not. */
void contention_forget(const struct local_rank *rank);
