/* The tree of agents: starts them, routes frames between them and the root, and notices when one is lost.
 * Each process is responsible for a range of hosts, of which its own is the first. */
#pragma once

#include "mpiexec/wire/frame.h"
#include "mpiexec/wire/remote.h"

/* In the root's process. hosts[0] is this machine. Both arrays and texts must stay. */
void tree_start_root(const struct remote *remote, struct host *hosts, int host_count, frame_handler *root,
                     frame_handler *agent);

/* In the root's process: starts the host's agent, unless it runs. The host may have been added later. */
void tree_reach(int host);

/* In an agent's process: returns when the parent has gone. */
void tree_serve(frame_handler *agent);

/* Lets the agents below end, and waits a moment for that. */
void tree_close(void);

int tree_own_host(void);
const char *tree_own_name(void);
const struct host *tree_host(int index);

void tree_send_down(const struct tree_frame *frame, const void *payload);
void tree_broadcast(enum tree_frame_kind kind, int world, int value);
void tree_send_up(struct tree_frame frame, const void *payload); /* fills in the host */

/* Tells of any child process that has been reaped. */
void tree_reaped(pid_t pid);
