/* TERN_PROGRESS_TIMEOUT: a wait that lasts that long says what it waits for, and one that lasts twice as long
 * fails. */
#pragma once

#include "engine/progress/monitor.h"

/* Returns whether it has ended something with an error. */
bool timeout_check(struct wait *wait);
