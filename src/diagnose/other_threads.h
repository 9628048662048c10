/* Whether the threads that are not waiting in MPI could still end a deadlock, by what /proc says of them. */
#pragma once

#include "base/list.h"

#include <sys/types.h>

struct listed_thread {
    struct list in_list;
    pid_t id;
};

/* True if at one instant every thread but those listed waited for something that only another thread of this
 * process could do, as idle OpenMP and BLAS pools do. Where /proc does not tell, it is false. */
bool other_threads_wait_for_good(const struct list *excepted);
