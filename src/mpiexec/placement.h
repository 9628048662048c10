/* Deals the ranks out to hosts. Bad input ends the process with a message. */
#pragma once

#include "mpiexec/options.h"
#include "mpiexec/root.h"

/* Fills in the launch's hosts, and its plan's size, host_of and programs' counts. Returns the number of
 * slots. */
int placement_deal(struct options *options, struct launch *launch);
