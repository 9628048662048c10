/* How an agent is started on another host. */
#pragma once

#include "mpiexec/wire/codec.h"

struct host {
    char *name;
    char *user, *binding; /* or NULL */
    int port;             /* ssh's, or 0 */
};

enum remote_method {
    REMOTE_SSH,
    REMOTE_RSH,
    REMOTE_SLURM,
    REMOTE_FORK,
    REMOTE_LSF,
    REMOTE_SGE,
    REMOTE_LL,
    REMOTE_METHOD_COUNT
};

extern const struct remote_command {
    const char *name; /* as -launcher takes it */
    const char *program, *flags;
} remote_commands[REMOTE_METHOD_COUNT];

struct remote {
    int method;
    char *program; /* in place of the method's own, or NULL */
    struct words extra_arguments;
    bool forwards_x;
    char *agent_path;
};

/* What makes mpiexec an agent. */
#define AGENT_FLAG "--serve-as-agent"

void host_transfer(struct codec *codec, struct host *host);
void remote_transfer(struct codec *codec, struct remote *remote);

const char *remote_program(const struct remote *remote);

/* Returns the id of a process whose stdin and stdout are `fd` and lead to the agent, or -1 with errno set. */
pid_t remote_start(const struct remote *remote, const struct host *host, int fd);
