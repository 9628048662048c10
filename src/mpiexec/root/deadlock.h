/* Finds deadlocks, from what the ranks say about their waits (boot/hang_lines.h).
 *
 * Once every rank has stalled, the root calls the roll. A deadlock is two roll calls in a row that every rank
 * answers, none having moved, none able to act, and no packet being on its way. */
#pragma once

#include "mpiexec/root/world.h"

enum { STATUS_DEADLOCK = 125 };

/* Call it again for each further program that the ranks run. */
void hangs_world_added(struct world *world);

/* Returns false if the line is not about a hang. */
bool hangs_hear(struct rank *rank, const char *line, size_t length);

/* Also for one that has finalized, and waits in its next program. */
void hangs_rank_exited(struct rank *rank);

/* Prints what each rank waits for just now, and then calls `then`. */
void hangs_report_now(void (*then)(void));
