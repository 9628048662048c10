/* One thread's wait, shared between its polling (wait.c) and its sleeping (sleep.c). Private to the
 * engine. */
#pragma once

#include "engine/progress.h"

struct waiter {
    /* It waits either for one of the requests, or for `ready`. */
    struct request *const *requests;
    int request_count;
    bool (*ready)(void *);
    void *argument;
    const struct peer_set *peers;
    struct deadline *patience; /* of wait_for_bound, else NULL */
    bool has_lost_patience;

    struct lane *lane;
    uint64_t own_lanes;           /* those that it is here for, `lane` among them */
    struct request *const *asked; /* requests among which some have to be polled, so that it cannot sleep */
    int asked_count;
    int displacements; /* how often another thread has taken over the polling */
    bool tends_offers; /* it waits for every open offer of `lane` */
    bool has_slept;
    int64_t own_idle_since; /* when its own lanes fell quiet, or 0 */
    int error;

    /* For sleep.c */
    uint32_t sleeper;
    int64_t nap;
    uint32_t departures_seen;
    struct list in_followers;

    /* For the vigil */
    uint32_t roll_seen;
    bool has_reported;
    struct deadline limit; /* of TERN_PROGRESS_TIMEOUT; zeros until it is first looked at */
};

/* May set `error`. */
bool waiter_is_satisfied(struct waiter *waiter);

enum awakening { WOKE_SATISFIED, WOKE_TO_WORK };

/* Sleeps until the wait is over, or there is work that makes polling worth while again. */
enum awakening waiter_sleep(struct waiter *waiter);

/* For a waiter that has slept, as its wait ends. */
void waiter_leave(struct waiter *waiter);
