/* The agent owns the ranks of one host. It does what the root says, and tells the root what happens. */
#pragma once

#include "mpiexec/wire/frame.h"

void agent_handle(const struct tree_frame *frame, const char *payload);

/* Takes the process at the other end of the socket for the one rank of world 0. */
void agent_adopt(int channel);

/* On SIGCHLD. */
void agent_reap(void);

/* The whole life of a process that is only an agent. */
int agent_main(void);
