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
    struct chore on_timer, to_end;
    pthread_t thread;
    pid_t process; /* 0 until it is started */
    bool has_ended;
} keeper = {.lock = PTHREAD_MUTEX_INITIALIZER, .schedule = LIST_INITIALIZER(keeper.schedule)};

static struct chore *chore_of(const struct list *node) {
    return container_of(node, struct chore, in_schedule);
}

/* Setting the timer also makes it unreadable. 0 stops it. */
static void set_timer(int64_t due) {
    struct itimerspec when = {.it_value = {due / SECOND, due % SECOND}};
    timerfd_settime(keeper.timer, TFD_TIMER_ABSTIME, &when, NULL);
}

static void unschedule(struct chore *chore) {
    if (load_relaxed(&chore->due))
        list_remove(&chore->in_schedule);
    store_relaxed(&chore->due, 0);
}

static bool is_due_by(const struct chore *chore, int64_t time) {
    int64_t due = load_relaxed(&chore->due);
    return due && due <= time;
}

static void schedule(struct chore *chore, int64_t due) {
    if (!is_due_by(chore, due)) {
        unschedule(chore);
        struct list *later = keeper.schedule.next;
        while (later != &keeper.schedule && is_due_by(chore_of(later), due))
            later = later->next;
        list_append(later, &chore->in_schedule);
        store_relaxed(&chore->due, due);
        if (keeper.schedule.next == &chore->in_schedule)
            set_timer(due);
    }
}

void keeper_schedule(struct chore *chore, int64_t nanoseconds) {
    int64_t due = clock_nanoseconds() + nanoseconds;
    pthread_mutex_lock(&keeper.lock);
    chore->timeout = (struct deadline){0};
    schedule(chore, due);
    pthread_mutex_unlock(&keeper.lock);
}

static void schedule_step(struct chore *chore) {
    schedule(chore, chore->timeout.charged_until + deadline_step(&chore->timeout));
}

void keeper_schedule_timeout(struct chore *chore, int64_t nanoseconds) {
    pthread_mutex_lock(&keeper.lock);
    if (!load_relaxed(&chore->due)) {
        chore->timeout = deadline_after(nanoseconds);
        schedule_step(chore);
    }
    pthread_mutex_unlock(&keeper.lock);
}

void keeper_cancel(struct chore *chore) {
    pthread_mutex_lock(&keeper.lock);
    unschedule(chore);
    pthread_mutex_unlock(&keeper.lock);
}

static struct chore *take_due_chore(int64_t now) {
    pthread_mutex_lock(&keeper.lock);
    struct chore *due = NULL;
    while (!due) {
        struct chore *first = list_is_empty(&keeper.schedule) ? NULL : chore_of(keeper.schedule.next);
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
    pthread_mutex_unlock(&keeper.lock);
    return due;
}

static void run_due_chores(struct chore *unused) {
    (void)unused;
    int64_t now = clock_nanoseconds();
    for (struct chore *chore; (chore = take_due_chore(now));)
        chore->run(chore);
}

void keeper_watch(struct chore *chore, int fd, uint32_t events) {
    struct epoll_event event = {.events = events | EPOLLONESHOT, .data.ptr = chore};
    if (epoll_ctl(keeper.epoll, EPOLL_CTL_MOD, fd, &event) != 0 &&
        epoll_ctl(keeper.epoll, EPOLL_CTL_ADD, fd, &event) != 0)
        log_fatal("cannot watch a network connection: %m");
}

void keeper_forget(int fd) {
    epoll_ctl(keeper.epoll, EPOLL_CTL_DEL, fd, NULL);
}

/* One event at a time, since a chore may free another. */
static void *keep(void *unused) {
    while (!keeper.has_ended) {
        struct epoll_event event;
        if (epoll_wait(keeper.epoll, &event, 1, -1) == 1) {
            struct chore *chore = event.data.ptr;
            chore->run(chore);
        } else if (errno != EINTR) {
            log_fatal("cannot wait for the network (has the program closed Tern's descriptors?): %m");
        }
    }
    return unused;
}

static int start(void) {
    fence_register(); /* cheap only while the process has one thread */
    keeper.on_timer.run = run_due_chores;
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = &keeper.on_timer};
    keeper.timer = -1;
    int failure = (keeper.epoll = epoll_create1(EPOLL_CLOEXEC)) < 0 ||
                          (keeper.timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)) < 0 ||
                          epoll_ctl(keeper.epoll, EPOLL_CTL_ADD, keeper.timer, &event) != 0
                      ? errno
                      : threads_start_outsider(&keeper.thread, "tern-network", keep, NULL);
    if (failure && keeper.epoll >= 0)
        close(keeper.epoll);
    if (failure && keeper.timer >= 0)
        close(keeper.timer);
    return failure;
}

int network_start_thread(void) {
    pthread_mutex_lock(&keeper.lock);
    int failure = keeper.process ? 0 : start();
    if (!failure && !keeper.process)
        keeper.process = getpid();
    pthread_mutex_unlock(&keeper.lock);
    return failure;
}

bool network_thread_is_ours(void) {
    return keeper.process == getpid();
}

static void end_keeping(struct chore *unused) {
    (void)unused;
    keeper.has_ended = true;
}

void keeper_end(void) {
    keeper.to_end.run = end_keeping;
    keeper_schedule(&keeper.to_end, 0);
    pthread_join(keeper.thread, NULL);
}
