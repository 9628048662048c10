#include "object/finalize.h"

#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct finalize_hook *waiting[FINALIZE_STAGE_COUNT];

void finalize_hook_add(struct finalize_hook *hook) {
    pthread_mutex_lock(&lock);
    if (!hook->is_added) {
        hook->is_added = true;
        hook->next = waiting[hook->stage];
        waiting[hook->stage] = hook;
    }
    pthread_mutex_unlock(&lock);
}

static struct finalize_hook *take_hook(enum finalize_stage stage) {
    pthread_mutex_lock(&lock);
    struct finalize_hook *hook = waiting[stage];
    if (hook) {
        waiting[stage] = hook->next;
        hook->is_added = false;
    }
    pthread_mutex_unlock(&lock);
    return hook;
}

/* A hook that was added too late for its own stage runs with the next one. */
void finalize_run_hooks(enum finalize_stage stage) {
    for (enum finalize_stage due = FINALIZE_FIRST; due <= stage; due++)
        for (struct finalize_hook *hook; (hook = take_hook(due));)
            hook->run();
}
