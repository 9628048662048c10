#include "io/worker.h"

#include "diagnose/diagnose.h"
#include "engine/progress/wait.h"

void worker_init(struct worker *worker) {
    *worker = (struct worker){.lock = PTHREAD_MUTEX_INITIALIZER, .change = PTHREAD_COND_INITIALIZER};
    list_init(&worker->queue);
}

static void *work(void *argument) {
    struct worker *worker = argument;
    for (;;) {
        pthread_mutex_lock(&worker->lock);
        while (list_is_empty(&worker->queue) && !worker->must_stop)
            pthread_cond_wait(&worker->change, &worker->lock);
        struct list *first = worker->queue.next;
        if (first != &worker->queue)
            list_remove(first);
        pthread_mutex_unlock(&worker->lock);
        if (first == &worker->queue)
            return NULL;
        struct worker_job *job = container_of(first, struct worker_job, in_queue);
        job->run(job);
        if (atomic_fetch_sub(&worker->unfinished, 1) == 1)
            wake_own_waiters();
        deadlock_hold_back(-1);
    }
}

bool worker_start(struct worker *worker) {
    threads_enable();
    pthread_mutex_lock(&worker->lock);
    bool runs = worker->is_started || threads_start_outsider(&worker->thread, "tern-io", work, worker) == 0;
    worker->is_started = runs;
    pthread_mutex_unlock(&worker->lock);
    return runs;
}

void worker_submit(struct worker *worker, struct worker_job *job) {
    deadlock_hold_back(1);
    atomic_fetch_add(&worker->unfinished, 1);
    pthread_mutex_lock(&worker->lock);
    list_append(&worker->queue, &job->in_queue);
    pthread_mutex_unlock(&worker->lock);
    pthread_cond_signal(&worker->change);
}

static bool is_idle(void *worker) {
    return atomic_load(&((struct worker *)worker)->unfinished) == 0;
}

void worker_drain(struct worker *worker, struct lane *lane) {
    wait_until(lane, is_idle, worker, NULL);
}

void worker_stop(struct worker *worker) {
    if (!worker->is_started)
        return;
    pthread_mutex_lock(&worker->lock);
    worker->must_stop = true;
    pthread_mutex_unlock(&worker->lock);
    pthread_cond_signal(&worker->change);
    pthread_join(worker->thread, NULL);
}
