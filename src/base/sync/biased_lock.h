/* A lock that costs no atomic read-modify-write while one thread keeps using it.
 *
 * After a long streak that thread becomes the bias owner, and enters by noting so in its own record. Any
 * other thread takes the mutex, revokes the bias with a heavy fence, and waits for the bias owner to leave.
 * A thread holds at most one of these at a time. */
#pragma once

#include "base/thread_local.h"
#include "base/threads.h"

/* Outlives its thread, since a lock may still point to it, and then serves the next. */
struct thread_record {
    struct biased_lock *_Atomic inside;
    char *_Atomic thread; /* its thread_pointer, which spares the lock a look at thread-local data */
    struct thread_record *next;
    int number; /* small, and different for all living threads */
    bool in_use;
};

struct biased_lock {
    struct thread_record *_Atomic owner;
    struct thread_record *entered_by; /* the bias owner, until it has left; NULL for a holder of the mutex */
    pthread_mutex_t mutex;
    _Atomic bool mutex_is_held;
    struct thread_record *last_holder;
    int streak;
};

extern _Thread_local struct thread_record *record_of_thread;
#define thread_record_if_made thread_local_fast(record_of_thread)

struct thread_record *thread_record(void);
void biased_lock_take_mutex(struct biased_lock *lock);

static inline void biased_lock_take(struct biased_lock *lock) {
    struct thread_record *self = load_acquire(&lock->owner);
    if (likely(self && load_relaxed(&self->thread) == thread_pointer())) {
        store_release(&self->inside, lock);        /* a withdrawal may see this in place of the last exit */
        atomic_signal_fence(memory_order_seq_cst); /* pairs with the heavy fence of a withdrawal */
        if (likely(load_acquire(&lock->owner) == self))
            return;
        store_release(&self->inside, NULL);
    }
    biased_lock_take_mutex(lock);
}

static inline void biased_lock_release(struct biased_lock *lock) {
    struct thread_record *self = lock->entered_by;
    if (likely(self)) {
        store_release(&self->inside, NULL);
    } else {
        lock->entered_by = load_relaxed(&lock->owner);
        store_relaxed(&lock->mutex_is_held, false);
        pthread_mutex_unlock(&lock->mutex);
    }
}

/* A hint, for a thread that would rather pass by than wait. */
static inline bool biased_lock_seems_held(const struct biased_lock *lock) {
    const struct thread_record *owner = load_acquire(&lock->owner);
    return load_relaxed(&lock->mutex_is_held) || (owner && load_relaxed(&owner->inside) == lock);
}
