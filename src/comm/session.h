/* The session, as a plain structure. Starting and ending one is in process/. */
#pragma once

#include "base/list.h"
#include "object/object.h"

struct comm_part;

/* Its groups and communicators hold references, so it may outlive its finalization. */
struct session {
    struct object object;
    int thread_level;
    char *memory_kinds;
    struct mutex lock;
    struct list comms;             /* those that the user has not freed */
    struct comm_part *send_buffer; /* destroyed when the session is finalized, before anything else */
};

static inline struct session *session_from_handle(MPI_Session handle) {
    return object_find(KIND_SESSION, handle_from(handle));
}

/* The value of mpi_memory_alloc_kinds. NULL stands for the world model. */
const char *session_memory_kinds(const struct session *session);
