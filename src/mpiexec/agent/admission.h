/* The agent's side of boot/wire/admission.h. The root decides when a program may join; see generation.h. */
#pragma once

#include "mpiexec/agent/local_world.h"

/* `arrived` is called for each program that asks to join as that member. */
void admission_start(struct crew *crew, void (*arrived)(struct member *member));

/* Answers the member's program that has waited longest. Returns its channel, or -1 if it got none. */
int admission_answer(struct member *member, int generation);

/* Closes the connections of the programs that still wait. */
void admission_end(struct crew *crew);
