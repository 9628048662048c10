/* Messages to the user, on standard error. Each is one write, so that the lines of ranks do not mix. */
#pragma once

#include "base/basics.h"

/* From here on, messages name this rank. */
void log_set_rank(int rank);

void log_warning(const char *format, ...) PRINTF_LIKE(1, 2);

/* Printed only under TERN_VERBOSE. */
void log_verbose(const char *format, ...) PRINTF_LIKE(1, 2);

/* As dprintf, which loses its text to a signal. */
void log_print(int fd, const char *format, ...) PRINTF_LIKE(2, 3);

/* So that a message comes after what the program has printed. It does not wait for a thread that holds
 * stdout. */
void log_flush_stdout(void);

/* For what no caller can recover from: prints, and ends the process with status 1. */
_Noreturn void log_fatal(const char *format, ...) PRINTF_LIKE(1, 2) __attribute__((cold));
