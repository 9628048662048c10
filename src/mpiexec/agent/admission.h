/* The agent's side of boot/wire/admission.h. The root decides when a program may join; see generation.h. */
#pragma once

#include "mpiexec/agent/local_world.h"

/* Listens for the world's programs, and tells the root of each that asks to join. */
void admission_start(struct local_world *world);

/* Answers the rank's program that has waited longest. */
void admission_answer(struct local_rank *rank, int generation);

/* Closes the connections of the programs that still wait. */
void admission_end(struct local_world *world);
