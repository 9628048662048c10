#include "base/threads.h"

#include <signal.h>

_Atomic bool threads_are_enabled;

void threads_enable(void) {
    atomic_store(&threads_are_enabled, true);
}

int threads_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument) {
    threads_enable();
    return threads_start_outsider(thread, name, run, argument);
}

int threads_start_outsider(pthread_t *thread, const char *name, void *(*run)(void *), void *argument) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!failure)
        pthread_setname_np(*thread, name);
    return failure;
}
