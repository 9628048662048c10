/* A number that all ranks of a communicator can read and change without each other's help: the shared file
 * pointer. On one node it is a word of shared memory. Only across nodes does it need a window, and with that
 * a helper thread. */
#pragma once

#include "comm/comm.h"

struct counter {
    _Atomic int64_t *word; /* NULL if there is a window */
    struct shared_block block;
    int owner; /* the peer that allocated the block */
    bool is_owner;
    struct win *window;
};

/* Both are collective. It starts as zeros, and `initial` counts on rank 0. Nobody may use it before a barrier
 * has followed counter_start, or after the one that must precede counter_end. */
int counter_start(struct counter *counter, struct comm *comm, bool spans_nodes, int64_t initial);
void counter_end(struct counter *counter);

int counter_add(struct counter *counter, int64_t change, int64_t *before);
int counter_set(struct counter *counter, int64_t value);
