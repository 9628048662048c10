/* The shared file pointer, which each rank reads and changes without the others' help. On one node it is a
 * word of shared memory. Only across nodes does it need a window, and with that a helper thread. */
#pragma once

#include "comm/comm.h"
#include "engine/peer/memory.h"
#include "op/op.h"

struct shared_pointer {
    _Atomic int64_t *word; /* NULL if there is a window */
    struct shared_block block;
    int owner; /* the peer that allocated the block */
    bool is_owner;
    struct win *window;
};

/* Collective. It starts as zeros, and `initial` counts on rank 0. Nobody may use it before all have agreed
 * that this has succeeded. */
int shared_pointer_start(struct shared_pointer *pointer, struct comm *comm, bool spans_nodes,
                         int64_t initial);

/* Unless a barrier has shown that it `is_unused`, its shared memory is never used again. */
void shared_pointer_end(struct shared_pointer *pointer, bool is_unused);

/* `code` is OP_SUM or OP_REPLACE. */
int shared_pointer_update(struct shared_pointer *pointer, enum op_code code, int64_t value, int64_t *before);
