#include "base/sync/biased_lock.h"

#include "base/cpu/cpu.h"
#include "base/memory.h"
#include "base/sync/fence.h"

#include <sched.h>

/* A withdrawal costs about as much as this many uses of the mutex. */
enum { STREAK_TO_OWN_BIAS = 512 };

enum { FEWEST_PAUSES = 32, MOST_PAUSES = 256 };

_Thread_local struct thread_record *record_of_thread;

static pthread_mutex_t records_lock = PTHREAD_MUTEX_INITIALIZER;
static struct thread_record *records;
static pthread_key_t exit_key;

static void thread_record_retire(void *record) {
    pthread_mutex_lock(&records_lock);
    ((struct thread_record *)record)->in_use = false;
    store_relaxed(&((struct thread_record *)record)->thread, NULL);
    record_of_thread = NULL;
    pthread_mutex_unlock(&records_lock);
}

COLD static struct thread_record *thread_record_make(void) {
    pthread_mutex_lock(&records_lock);
    if (!records)
        pthread_key_create(&exit_key, thread_record_retire);
    struct thread_record *record = records;
    while (record && record->in_use)
        record = record->next;
    if (!record) {
        record = memory_aligned(sizeof *record);
        record->number = records ? records->number + 1 : 0;
        record->next = records;
        records = record;
    }
    record->in_use = true;
    store_relaxed(&record->thread, thread_pointer());
    pthread_mutex_unlock(&records_lock);
    pthread_setspecific(exit_key, record);
    return record_of_thread = record;
}

struct thread_record *thread_record(void) {
    struct thread_record *record = thread_record_if_made;
    return likely(record) ? record : thread_record_make();
}

/* Holds are short, so looking again soon beats sleeping. Looking seldom lets the holder do several operations
 * while the data is in its cache. */
static void mutex_take_patiently(struct biased_lock *lock) {
    for (int pauses = FEWEST_PAUSES; pauses <= MOST_PAUSES; pauses *= 2) {
        if (!load_relaxed(&lock->mutex_is_held) && pthread_mutex_trylock(&lock->mutex) == 0)
            return;
        for (int i = 0; i < pauses; i++)
            cpu_relax();
    }
    pthread_mutex_lock(&lock->mutex);
}

void biased_lock_take_mutex(struct biased_lock *lock) {
    struct thread_record *self = thread_record();
    mutex_take_patiently(lock);
    store_relaxed(&lock->mutex_is_held, true);
    struct thread_record *owner = load_relaxed(&lock->owner);
    if (owner) {
        store_relaxed(&lock->owner, NULL);
        fence_heavy_in_process();
        while (load_acquire(&owner->inside) == lock)
            sched_yield();
    }
    lock->entered_by = NULL;
    lock->streak = lock->last_holder == self ? lock->streak + 1 : 0;
    lock->last_holder = self;
    if (lock->streak == STREAK_TO_OWN_BIAS) {
        lock->streak = 0;
        if (fence_register())
            store_release(&lock->owner, self);
    }
}
