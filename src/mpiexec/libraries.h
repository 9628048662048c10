/* Which MPI library the ranks of this host run: choosing Tern's for them, and noticing another. */
#pragma once

#include "mpiexec/crew.h"

/* Makes these variables ask for src/inject. Returns NULL, or the cause of failure for free(). */
char *libraries_inject(struct words *variables);

/* If the member, or a process below it, has loaded the library of another MPI: a line that says so, for
 * free(). Else NULL. */
char *libraries_describe_stranger(const struct member *member, const char *host);
