/* Handles and statuses in other languages. A handle is the same number everywhere, and a status has the same
 * layout. */
#pragma once

#include "abi/abi.h"

static inline uintptr_t handle_of_integer(int integer) {
    return (uint32_t)integer;
}

/* Between any two forms of a status. */
int status_convert(const void *from, void *to);
