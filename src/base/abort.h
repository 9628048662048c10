/* Ending the process for an abort or a fatal error, without losing what the program has written.
 *
 * Fortran's units and C++'s streams are flushed by exit handlers, so those run. They were not written for
 * this moment: one that crashes, blocks or communicates is skipped, and none changes the exit status. */
#pragma once

#include "base/basics.h"

/* Runs the exit handlers, then `announce` unless it is NULL, and exits with `status`. Of several calls, the
 * first counts. */
COLD _Noreturn void abort_process(int status, void (*announce)(int code), int code);

/* Tern's own exit handlers do nothing once this is true. */
bool abort_is_under_way(void);

/* Goes on to the next exit handler, or stops for good if this is not the thread that runs them. */
COLD _Noreturn void abort_skip_handler(void);

/* `run` is called as an abort begins. There is room for one. */
void abort_set_hook(void (*run)(void));
