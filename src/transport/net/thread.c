#include "transport/net/thread.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/sync/fence.h"
#include "base/threads.h"
#include "transport/network.h"

#include <errno.h>
#include <sys/timerfd.h>
#include <unistd.h>

static struct {
    pthread_mutex_t lock;
    struct list schedule; /* the earliest first */
    int epoll, timer;
    struct net_event on_timer, to_end;
    pthread_t thread;
    pid_t process; /* 0 until it is started */
    bool has_ended;
} loop = {.lock = PTHREAD_MUTEX_INITIALIZER, .schedule = LIST_INITIALIZER(loop.schedule)};

static struct net_event *event_of(const struct list *node) {
    return container_of(node, struct net_event, in_schedule);
}

/* Setting the timer also makes it unreadable. 0 stops it. */
static void set_timer(int64_t due) {
    struct itimerspec when = {.it_value = {due / SECOND, due % SECOND}};
    timerfd_settime(loop.timer, TFD_TIMER_ABSTIME, &when, NULL);
}

static void unschedule(struct net_event *event) {
    if (load_relaxed(&event->due))
        list_remove(&event->in_schedule);
    store_relaxed(&event->due, 0);
}

static bool is_due_by(const struct net_event *event, int64_t time) {
    int64_t due = load_relaxed(&event->due);
    return due && due <= time;
}

static void schedule(struct net_event *event, int64_t due) {
    if (!is_due_by(event, due)) {
        unschedule(event);
        struct list *later = loop.schedule.next;
        while (later != &loop.schedule && is_due_by(event_of(later), due))
            later = later->next;
        list_append(later, &event->in_schedule);
        store_relaxed(&event->due, due);
        if (loop.schedule.next == &event->in_schedule)
            set_timer(due);
    }
}

void net_event_schedule(struct net_event *event, int64_t nanoseconds) {
    int64_t due = clock_nanoseconds() + nanoseconds;
    pthread_mutex_lock(&loop.lock);
    event->timeout = (struct deadline){0};
    schedule(event, due);
    pthread_mutex_unlock(&loop.lock);
}

static void schedule_step(struct net_event *event) {
    schedule(event, event->timeout.charged_until + deadline_step(&event->timeout));
}

void net_event_schedule_timeout(struct net_event *event, int64_t nanoseconds) {
    pthread_mutex_lock(&loop.lock);
    if (!load_relaxed(&event->due)) {
        event->timeout = deadline_after(nanoseconds);
        schedule_step(event);
    }
    pthread_mutex_unlock(&loop.lock);
}

void net_event_cancel(struct net_event *event) {
    pthread_mutex_lock(&loop.lock);
    unschedule(event);
    pthread_mutex_unlock(&loop.lock);
}

static struct net_event *take_due_event(int64_t now) {
    pthread_mutex_lock(&loop.lock);
    struct net_event *due = NULL;
    while (!due) {
        struct net_event *first = list_is_empty(&loop.schedule) ? NULL : event_of(loop.schedule.next);
        if (!first || !is_due_by(first, now)) {
            set_timer(first ? load_relaxed(&first->due) : 0);
            break;
        }
        unschedule(first);
        if (deadline_has_passed(&first->timeout))
            due = first;
        else
            schedule_step(first);
    }
    pthread_mutex_unlock(&loop.lock);
    return due;
}

static void run_due_events(struct net_event *unused) {
    (void)unused;
    int64_t now = clock_nanoseconds();
    for (struct net_event *event; (event = take_due_event(now));)
        event->run(event);
}

void net_event_watch(struct net_event *event, int fd, uint32_t events) {
    struct epoll_event watched = {.events = events | EPOLLONESHOT, .data.ptr = event};
    if (epoll_ctl(loop.epoll, EPOLL_CTL_MOD, fd, &watched) != 0 &&
        epoll_ctl(loop.epoll, EPOLL_CTL_ADD, fd, &watched) != 0)
        log_fatal("cannot watch a network connection: %m");
}

void net_event_unwatch(int fd) {
    epoll_ctl(loop.epoll, EPOLL_CTL_DEL, fd, NULL);
}

/* One event at a time, since one may free another. */
static void *run_events(void *unused) {
    while (!loop.has_ended) {
        struct epoll_event watched;
        if (epoll_wait(loop.epoll, &watched, 1, -1) == 1) {
            struct net_event *event = watched.data.ptr;
            event->run(event);
        } else if (errno != EINTR) {
            log_fatal("cannot wait for the network (has the program closed Tern's descriptors?): %m");
        }
    }
    return unused;
}

static int start(void) {
    fence_register(); /* cheap only while the process has one thread */
    loop.on_timer.run = run_due_events;
    struct epoll_event watched = {.events = EPOLLIN, .data.ptr = &loop.on_timer};
    loop.timer = -1;
    int failure = (loop.epoll = epoll_create1(EPOLL_CLOEXEC)) < 0 ||
                          (loop.timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)) < 0 ||
                          epoll_ctl(loop.epoll, EPOLL_CTL_ADD, loop.timer, &watched) != 0
                      ? errno
                      : threads_start_outsider(&loop.thread, "tern-network", run_events, NULL);
    if (failure && loop.epoll >= 0)
        close(loop.epoll);
    if (failure && loop.timer >= 0)
        close(loop.timer);
    return failure;
}

int network_start_thread(void) {
    pthread_mutex_lock(&loop.lock);
    int failure = loop.process ? 0 : start();
    if (!failure && !loop.process)
        loop.process = getpid();
    pthread_mutex_unlock(&loop.lock);
    return failure;
}

bool network_thread_is_ours(void) {
    return loop.process == getpid();
}

static void end_loop(struct net_event *unused) {
    (void)unused;
    loop.has_ended = true;
}

void network_end_thread(void) {
    loop.to_end.run = end_loop;
    net_event_schedule(&loop.to_end, 0);
    pthread_join(loop.thread, NULL);
}
