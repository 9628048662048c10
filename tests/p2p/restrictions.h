/* Ways for a test process to make its own life harder, before it starts MPI. */
#pragma once

#include <stdbool.h>

enum { EXIT_USED_CMA = 42 };

/* False for an unknown name. The names:
 *   deny-cma         cross-memory attach fails
 *   deny-cma-writes  only its writes fail
 *   deny-cma-odd     it fails in the odd ranks only
 *   trap-cma         the first use of it ends the process with EXIT_USED_CMA
 *   not-dumpable     as after a change of user id */
bool restrict_process(const char *name);
