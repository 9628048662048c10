/* A thread that does jobs in the background, in the order that they were given. */
#pragma once

#include "base/list.h"
#include "engine/core/request.h"

struct worker_job {
    struct list in_queue;
    void (*run)(struct worker_job *);
};

struct worker {
    pthread_mutex_t lock;
    pthread_cond_t change;
    struct list queue;
    _Atomic int64_t unfinished;
    bool is_started, must_stop;
    pthread_t thread;
};

void worker_init(struct worker *worker);

/* Starts the thread if need be, and returns whether it runs. */
bool worker_start(struct worker *worker);

/* Once it runs. The job's `run` may free it. */
void worker_submit(struct worker *worker, struct worker_job *job);

/* Waits, with progress on `lane`, until every job is finished. */
void worker_drain(struct worker *worker, struct lane *lane);

/* After worker_drain. */
void worker_stop(struct worker *worker);
