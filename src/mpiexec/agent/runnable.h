/* Finds a program's file on this host. */
#pragma once

#include "mpiexec/wire/plan.h"

struct runnable {
    char *path;            /* for free() */
    const char *directory; /* or NULL */
    struct words environment;
};

/* Sets the path, from the other two fields. Looks in -path, PATH and the working directory, in that order.
 * Returns an errno. */
int runnable_find(struct runnable *runnable, const struct program *program);
