/* How handles and statuses are laid out. Each ABI has a header that defines the same few names:
 *
 *   handle_t                    an unsigned integer that holds any handle
 *   HANDLE_USER_BITS            set in the handle of every object that is not predefined
 *   status_bytes, status_is_cancelled, status_set_count
 */
#pragma once

#include "base/basics.h"

#include <mpi.h>

#ifdef MPI_ABI_VERSION
#include "abi/standard.h"
#else
#include "abi/mpich.h"
#endif

/* From a public handle, be it an int or a pointer, and back. */
#define handle_from(public) ((handle_t)(uintptr_t)(public))
#define handle_as(type, handle) ((type)(uintptr_t)(handle))
