/* The memory that is attached to a dynamic window. Each rank keeps its regions in a search tree in shared
 * memory, where its neighbours look them up too. Regions may be empty, overlap or repeat. */
#pragma once

#include "rma/window/window.h"

int window_attach(struct win *win, void *base, int64_t size);
int window_detach(struct win *win, const void *base);

/* For a target whose `checks_addresses` is set: MPI_ERR_RMA_RANGE unless it has the memory of `place`, whose
 * base is an address. The target is this rank, or one that CMA reaches. */
int regions_check(struct win *win, struct target *target, struct cursor place);

/* When the window goes. */
void regions_forget(struct win *win, struct target *target);
