/* Error codes that carry their text.
 *
 * The one error idiom: a function that can fail returns an int, MPI_SUCCESS (0) or a code made by error_new
 * at the place that knows the cause. Callers pass it up with TRY. Only an entry point raises it on a handler.
 */
#pragma once

#include "abi/abi.h"

/* A code of that class whose string is the text. Say what was wrong, its value, and what is allowed; the
 * entry point adds the call's name. Safe in any thread, with any lock held. Never returns MPI_SUCCESS. */
int error_new(int error_class, const char *format, ...) PRINTF_LIKE(2, 3) __attribute__((cold));

/* The class of any code, the user's included, or -1 if it is none. */
int error_class_of(int code);

#define TRY(call)               \
    do {                        \
        int failure_ = (call);  \
        if (unlikely(failure_)) \
            return failure_;    \
    } while (0)
