/* The agent owns the ranks of one host. It does what the root says, and tells the root what happens. */
#pragma once

#include "mpiexec/frame.h"

void agent_handle(const struct frame *frame, const char *payload);

/* On SIGCHLD. */
void agent_reap(void);

/* The whole life of a process that is only an agent. */
int agent_main(void);
