/* Writes the job's output, in order, from a thread of its own. A pager or a stopped terminal blocks a write
 * for any length of time, and the root must go on handling signals and heartbeats meanwhile. */
#pragma once

#include "base/basics.h"

/* `failed` gets the errno of the first write that fails. What cannot be written is dropped. */
void writer_prepare(void (*failed)(int error));

void writer_add(int fd, const void *bytes, size_t length);

/* Closes the descriptor once what was added for it is written. */
void writer_close(int fd);

bool writer_is_idle(void);

/* Gives up on what is not written yet, and on all that follows. */
void writer_abandon(void);
bool writer_was_abandoned(void);
