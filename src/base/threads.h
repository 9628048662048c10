/* Whether several threads may be inside Tern, and a plain lock that costs one branch while they may not. */
#pragma once

#include "base/basics.h"

#include <pthread.h>

/* Never switched off again. */
extern _Atomic bool threads_are_enabled;

static inline bool threads_enabled(void) {
    return load_relaxed(&threads_are_enabled);
}

/* Call with no lock held, before a second thread can enter. */
void threads_enable(void);

/* Enables threads and starts one with all signals blocked, since they are the user's. Returns an errno. */
int threads_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument);

/* The same for a thread that does not idle in the engine's wait. It leaves locking as it is. */
int threads_start_outsider(pthread_t *thread, const char *name, void *(*run)(void *), void *argument);

/* Of the threads started here: whether this is one, how many are not outsiders, and how many run. */
bool threads_own_is_librarys(void);
int threads_inside_count(void);
int threads_running_count(void);

/* Zeroed memory is an unlocked mutex. Not recursive, and never held across a user's callback or a wait. */
struct mutex {
    pthread_mutex_t posix;
};

static inline void mutex_lock(struct mutex *mutex) {
    if (unlikely(threads_enabled()))
        pthread_mutex_lock(&mutex->posix);
}

static inline void mutex_unlock(struct mutex *mutex) {
    if (unlikely(threads_enabled()))
        pthread_mutex_unlock(&mutex->posix);
}
