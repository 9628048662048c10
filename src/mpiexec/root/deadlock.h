/* Finds deadlocks, from what the ranks say about their waits (boot/wire/deadlock_lines.h).
 *
 * Once every rank has stalled, the root takes snapshots. A deadlock is two in a row that every rank answers,
 * none having moved, none able to act, and no packet being on its way. */
#pragma once

#include "mpiexec/root/world.h"

enum { STATUS_DEADLOCK = 125 };

/* Call it again for each further program that the ranks run. */
void deadlock_world_added(struct world *world);

/* Returns false if the line is not about a wait. */
bool deadlock_take_line(struct rank *rank, const char *line, size_t length);

/* Also for one that has finalized, and waits in its next program. */
void deadlock_rank_exited(struct rank *rank);

/* Prints what each rank waits for just now, and then calls `then`. */
void deadlock_report_waits(void (*then)(void));
