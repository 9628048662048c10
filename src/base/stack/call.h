/* Which public call a thread is in, for reports. Entry points that can block note it; nothing clears it. */
#pragma once

#include "base/thread_local.h"

struct call {
    const char *name; /* NULL in a thread that has made none */
    const void *return_address;
    void *subject; /* the communicator, window or file among its arguments, or NULL */
};

extern _Thread_local struct call call_of_thread;
#define own_call thread_local_fast(call_of_thread)

/* "file.c:12" for where the program made the call, looking past bindings such as Fortran's; else "". Call it
 * while the thread is still inside. */
void call_site(char *text, size_t capacity);

bool call_is_in_mpi_library(const void *address);

/* From a return address on this thread's stack up to the first that is in no binding, or NULL. */
const void *call_past_binding(const void *address, bool (*is_in_binding)(const void *));

/* Writes the thread's stack to the descriptor, a frame a line. */
void call_print_stack(int fd);
