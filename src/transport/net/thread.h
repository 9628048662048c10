/* The keeper: one thread that does the network's chores, whether or not the program is inside MPI. It makes
 * and accepts connections, sends what a lane left behind, and wakes lanes that sleep. It is asleep otherwise,
 * and touches nothing of the engine's. Any thread may call these functions. */
#pragma once

#include "base/deadline.h"
#include "base/list.h"

#include <sys/epoll.h>

#define MICROSECOND INT64_C(1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)

/* Zeroed but for `run`, it is ready for use. Only the keeper may free one that has been used. */
struct chore {
    void (*run)(struct chore *);
    _Atomic int64_t due; /* 0 unless it is scheduled */
    struct list in_schedule;
    struct deadline timeout; /* has passed, unless the chore waits for it */
};

/* False before network_start_thread, and in a forked child. */
bool network_thread_is_ours(void);

/* For the end of the process: it cannot start again. */
void keeper_end(void);

/* Runs the chore once after the delay, or earlier if it is scheduled for earlier already. */
void keeper_schedule(struct chore *chore, int64_t nanoseconds);

/* The same for a time limit: time in which this process is stopped does not count. */
void keeper_schedule_timeout(struct chore *chore, int64_t nanoseconds);

void keeper_cancel(struct chore *chore);

/* Runs the chore once, when the descriptor has one of these epoll events. */
void keeper_watch(struct chore *chore, int fd, uint32_t events);

/* Call before closing a descriptor that may be watched: a forked child can keep it open. */
void keeper_forget(int fd);
