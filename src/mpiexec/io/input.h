/* Passes mpiexec's stdin to a rank that cannot read it directly: one on another host, or any when stdin is a
 * terminal, since ranks are not in its foreground process group. One piece is under way at a time. */
#pragma once

#include "mpiexec/wire/frame.h"

/* `address` has the host, world and rank. */
void input_start(struct frame address);

void input_was_taken(void);
