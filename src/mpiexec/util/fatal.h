/* How mpiexec stops when it cannot do what it was asked. */
#pragma once

#include "base/basics.h"

enum { STATUS_LAUNCHER_ERROR = 255 };

/* Prints one line and exits. Ranks that have been started die with this process. */
_Noreturn void fatal(const char *format, ...) PRINTF_LIKE(1, 2);
