/* Which rank is on which host or node: arrays indexed by rank, and their text form, PMI_process_mapping.
 * The library and mpiexec share this, so that they agree. */
#pragma once

#include "base/basics.h"

/* Reads "(vector,(first,count,each),...)", or bare numbers, or "[...]xN", and repeats it to fill `size`. */
bool layout_parse(const char *text, int size, int *host_of);

/* The result goes to free(). */
char *layout_format(int size, const int *host_of);

/* Numbers the hosts in the order of their lowest ranks, and returns how many there are. */
int layout_renumber(int size, int *host_of);

/* Turns renumbered hosts into nodes, as TERN_NO_LOCAL and TERN_PRETEND_NODES ask. Returns how many. */
int layout_divide(int size, int *host_of);

/* Gives each rank's position in its renumbered group, and returns the groups' sizes, for free(). */
int *layout_positions(int size, const int *group_of, int *position_of);
