/* Uses of MPI that the standard forbids, but that MPICH takes and that do no harm. Tern takes them too, and
 * only the checker mentions them. */
#pragma once

#include "base/basics.h"

/* Says what the program did, in a phrase that follows the call's name: "the color is %d, which is negative".
 * Under the checker that is a warning, once for each format and place in the program; otherwise nothing
 * happens. Call it on the user's thread, in a call that has set own_call (base/stack/call.h). */
COLD void tolerate(const char *format, ...) PRINTF_LIKE(1, 2);

/* Set by the checker. */
extern void (*tolerate_observer)(const char *format, const char *text);
