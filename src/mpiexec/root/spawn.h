/* Worlds that a rank asks for, by PMI-1's spawn request. The parent gets the result once every child is about
 * to connect to it, or as soon as one of them cannot. */
#pragma once

#include "mpiexec/root/world.h"

/* For the line that opens a block, and every line while the rank is `in_spawn`. False for garbage. */
bool spawn_serve_line(struct rank *rank, const char *text);

/* A rank has said whether it is connected to another job. */
void spawn_note_connected(struct rank *rank, bool is_connected);

/* Ends a world that is starting, and tells its parent why. Takes `cause`. */
void spawn_fail(struct world *world, char *cause);
