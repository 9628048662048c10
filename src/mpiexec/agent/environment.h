/* What a rank is started with: its file and its environment. src/boot/own.c reads the variables. */
#pragma once

#include "mpiexec/agent/local_world.h"

/* One program of a world, as it runs on this host. It owns all but the directory. */
struct runnable {
    char *path;
    const char *directory; /* or NULL */
    struct words environment;
    char *visible_gpus; /* CUDA_VISIBLE_DEVICES before it was divided among the ranks, or NULL */
};

/* Sets the path. Looks in -path, PATH and the working directory, in that order. Returns an errno. */
int runnable_find(struct runnable *runnable, const struct program *program);

/* The value in a list of NAME=VALUE, or NULL. */
const char *environment_get(const struct words *variables, const char *name);

/* Adds NAME=VALUE, or replaces the earlier value. Takes `variable`. */
void environment_set(struct words *variables, char *variable);

/* What all ranks of one program on this host share. `remote` says that this is not mpiexec's host. */
void environment_of_program(const struct launch_plan *plan, int appnum, bool remote, struct words *variables);

/* Replaces what the previous rank got. */
void environment_of_rank(const struct local_rank *rank, int channel_fd, struct words *variables);
