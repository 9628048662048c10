/* Tern's mpiexec as the helper of a process that it did not start. It ends once that process and all that it
 * spawned have. */
#pragma once

#include "base/basics.h"

/* The helper runs with this flag and its channel as this descriptor, and writes one byte when it is ready. */
#define HELPER_FLAG "--serve-as-helper"
enum { HELPER_CHANNEL_FD = 3 };

/* Opens the PMI channel to a new helper. Returns NULL, or the cause of failure for free(). */
char *helper_start(void);

bool helper_is_running(void);
