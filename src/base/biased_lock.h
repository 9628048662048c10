/* A lock that costs no atomic read-modify-write while one thread keeps using it.
 *
 * After a long streak that thread becomes the favourite, and enters by noting so in its own record. Any other
 * thread takes the mutex, withdraws the favour with a heavy fence, and waits for the favourite to leave.
 * A thread holds at most one of these at a time. */
#pragma once

#include "base/threads.h"

/* Outlives its thread, since a lock may still point to it, and then serves the next. */
struct thread_record {
    struct biased_lock *_Atomic inside;
    struct thread_record *next;
    int number; /* small, and different for all living threads */
    bool in_use;
};

struct biased_lock {
    struct thread_record *_Atomic favourite;
    pthread_mutex_t mutex;
    _Atomic bool mutex_is_held;
    struct thread_record *last_holder;
    int streak;
};

extern _Thread_local struct thread_record *thread_record_if_made;

struct thread_record *thread_record(void);
void biased_lock_take_mutex(struct biased_lock *lock);

static inline void biased_lock_take(struct biased_lock *lock) {
    struct thread_record *self = thread_record_if_made;
    if (likely(self && load_relaxed(&lock->favourite) == self)) {
        store_release(&self->inside, lock);        /* a withdrawal may see this in place of the last exit */
        atomic_signal_fence(memory_order_seq_cst); /* pairs with the heavy fence of a withdrawal */
        if (likely(load_acquire(&lock->favourite) == self))
            return;
        store_release(&self->inside, NULL);
    }
    biased_lock_take_mutex(lock);
}

static inline void biased_lock_release(struct biased_lock *lock) {
    struct thread_record *self = thread_record_if_made;
    if (likely(load_relaxed(&self->inside))) {
        store_release(&self->inside, NULL);
    } else {
        store_relaxed(&lock->mutex_is_held, false);
        pthread_mutex_unlock(&lock->mutex);
    }
}

/* A hint, for a thread that would rather pass by than wait. */
static inline bool biased_lock_seems_held(const struct biased_lock *lock) {
    const struct thread_record *favourite = load_acquire(&lock->favourite);
    return load_relaxed(&lock->mutex_is_held) || (favourite && load_relaxed(&favourite->inside) == lock);
}
