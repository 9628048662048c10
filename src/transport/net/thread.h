/* The network thread: an event loop that runs whether or not the program is inside MPI. It makes and accepts
 * connections, sends what lanes have left unsent, and wakes lanes that sleep. It touches nothing of the
 * engine's. Any thread may call these functions. */
#pragma once

#include "base/deadline.h"
#include "base/list.h"

#include <sys/epoll.h>

#define MICROSECOND INT64_C(1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)

/* A callback for a time or a descriptor. It starts as zeros but for `run`. Once it has been used, only the
 * network thread may free it. */
struct net_event {
    void (*run)(struct net_event *);
    _Atomic int64_t due; /* 0 unless it is scheduled */
    struct list in_schedule;
    struct deadline timeout; /* has passed, unless the event waits for it */
};

/* False before network_start_thread, and in a forked child. */
bool network_thread_is_ours(void);

/* For the end of the process: it cannot start again. */
void network_end_thread(void);

/* Runs the event once after the delay, or earlier if it is scheduled for earlier already. */
void net_event_schedule(struct net_event *event, int64_t nanoseconds);

/* The same for a time limit: time in which this process is stopped does not count. */
void net_event_schedule_timeout(struct net_event *event, int64_t nanoseconds);

void net_event_cancel(struct net_event *event);

/* Runs the event once, when the descriptor has one of these epoll events. */
void net_event_watch(struct net_event *event, int fd, uint32_t events);

/* Call before closing a descriptor that may be watched: a forked child can keep it open. */
void net_event_unwatch(int fd);
