/* Which MPI library the ranks of this host run: choosing Tern's for them, and noticing another. */
#pragma once

#include "mpiexec/agent/environment.h"

/* Whether ldd says that the program loads Tern's library as it is. Injecting is then best left out: it leaves
 * too little static thread-local storage for ThreadSanitizer, among others. */
bool libraries_are_terns(const struct runnable *runnable);

/* Makes these variables ask for src/inject. On failure it tells the root. */
bool libraries_inject(const struct local_world *world, struct words *variables);

/* The same for src/preload. */
bool libraries_share_heap(const struct local_world *world, struct words *variables);

/* Whether what a rank wrote to stderr has the message that boot/wire/open_mpi.h provokes. */
bool libraries_open_mpi_has_stopped(const char *errors, size_t length);

/* Under -v, prints a line if the rank, or a process below it, has loaded the library of another MPI. Returns
 * whether to look again later. */
bool libraries_name_other_mpi(struct local_rank *rank);
