/* Messages between the checkers of a communicator's ranks, which go on in the background. */
#pragma once

#include "comm/comm.h"

struct errand {
    struct task task;
    struct completion completion;
    struct request *request; /* keeps the communicator */
    struct comm *comm;
    void (*finish)(
        struct errand *); /* runs with no lock held, if at all; completion.error says how it went */
    max_align_t data[];
};

/* Start its transfers on its completion. `finish` may be NULL. */
struct errand *errand_new(struct comm *comm, size_t bytes, void (*finish)(struct errand *));

/* Runs `finish` once they are done, perhaps at once, and then frees it. */
void errand_run(struct errand *errand, bool waits);
