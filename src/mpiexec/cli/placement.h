/* Deals the ranks out to hosts. Bad input ends the process with a message. */
#pragma once

#include "mpiexec/cli/options.h"
#include "mpiexec/root/root.h"

/* Fills in the launch's hosts, and its plan's size, host_of and programs' counts. Returns the number of
 * slots. */
int placement_deal(struct options *options, struct launch *launch);

/* Whether spawned ranks may get another host than this machine, without asking for one. */
bool placement_has_other_hosts(void);

/* Gives the plan more ranks: on the hosts that are asked for, or else the launch's, wherever slots are free.
 * New hosts are added to the launch. Returns NULL, or a message for free(). */
char *placement_add_children(struct plan *plan, const struct host_list *asked, int count);
