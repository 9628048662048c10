#include "base/threads.h"

#include "base/memory.h"

#include <signal.h>
#include <stdlib.h>

_Atomic bool threads_are_enabled;

void threads_enable(void) {
    atomic_store(&threads_are_enabled, true);
}

struct start {
    void *(*run)(void *);
    void *argument;
    bool is_inside;
};

static _Atomic int inside_count, running_count;
static _Thread_local bool own_is_librarys;

bool threads_own_is_librarys(void) {
    return own_is_librarys;
}

int threads_inside_count(void) {
    return atomic_load(&inside_count);
}

int threads_running_count(void) {
    return atomic_load(&running_count);
}

static void *run_counted(void *argument) {
    struct start start = *(struct start *)argument;
    free(argument);
    own_is_librarys = true;
    atomic_fetch_add(&running_count, 1);
    void *result = start.run(start.argument);
    atomic_fetch_sub(&running_count, 1);
    atomic_fetch_sub(&inside_count, start.is_inside);
    return result;
}

static int start_counted(pthread_t *thread, const char *name, struct start start) {
    struct start *copy = memory_copy(&start, sizeof start);
    sigset_t all, before;
    atomic_fetch_add(&inside_count, start.is_inside);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = pthread_create(thread, NULL, run_counted, copy);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (failure) {
        atomic_fetch_sub(&inside_count, start.is_inside);
        free(copy);
    } else {
        pthread_setname_np(*thread, name);
    }
    return failure;
}

int threads_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument) {
    threads_enable();
    return start_counted(thread, name, (struct start){run, argument, true});
}

int threads_start_outsider(pthread_t *thread, const char *name, void *(*run)(void *), void *argument) {
    return start_counted(thread, name, (struct start){run, argument, false});
}
