/* Which MPI library the ranks of this host run: choosing Tern's for them, and noticing another. */
#pragma once

#include "mpiexec/agent/local_world.h"
#include "mpiexec/agent/runnable.h"

/* Whether ldd says that the program loads Tern's library as it is. Injecting is then best left out: it leaves
 * too little static thread-local storage for ThreadSanitizer, among others. */
bool libraries_are_terns(const struct runnable *runnable);

/* Makes these variables ask for src/inject. Returns NULL, or the cause of failure for free(). */
char *libraries_inject(struct words *variables);

/* See boot/wire/open_mpi.h. The second recognizes the message among what a rank wrote to stderr. */
void libraries_stop_open_mpi(struct words *variables);
bool libraries_open_mpi_has_stopped(const char *errors, size_t length);

/* If the member, or a process below it, has loaded the library of another MPI: a line that says so, for
 * free(). Else NULL. */
char *libraries_describe_stranger(const struct member *member, const char *host);
