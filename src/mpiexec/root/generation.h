/* The root's side of boot/wire/admission.h: MPI programs that the ranks run one after another.
 *
 * A world has one generation at a time. A rank's next program waits until every rank has come to its own, and
 * the world then forgets all that the earlier programs told it. So nothing else need tell two apart. */
#pragma once

#include "mpiexec/root/world.h"

/* A program asks to join as this rank. */
void generation_program_arrived(struct rank *rank);
