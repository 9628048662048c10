/* The environment that ranks get. src/boot/own.c reads what is added here. */
#pragma once

#include "mpiexec/wire/plan.h"

/* The value in a list of NAME=VALUE, or NULL. */
const char *environment_get(const struct words *variables, const char *name);

/* Adds NAME=VALUE, or replaces the earlier value. Takes `variable`. */
void environment_set(struct words *variables, char *variable);

/* What all ranks of one program on this host share. `remote` says that this is not mpiexec's host. */
void environment_of_program(const struct plan *plan, int appnum, bool remote, struct words *variables);

struct rank_place {
    int rank, local_rank, local_size;
    int first_cpu; /* or -1 */
    int channel_fd, segment_fd, lifeline_fd;
};

void environment_of_rank(const struct rank_place *place, struct words *variables);
