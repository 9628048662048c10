/* Lets a layer above watch over long waits, to report them and to end them. No lock is held. */
#pragma once

#include "base/deadline.h"
#include "engine/progress/wait.h"

/* What one thread waits for: one of the requests, or else `ready`. */
struct wait {
    struct request *const *requests;
    int request_count;
    bool (*ready)(void *);
    struct lane *lane;

    /* The monitor's, and zeros at first. They last for a whole call. */
    struct wait_history {
        uint32_t snapshot_seen;
        bool has_reported;
        struct deadline limit;
    } history;
};

struct wait_monitor {
    /* For a thread that is awake: now and then under TERN_PROGRESS_TIMEOUT, and when mpiexec has begun a new
     * snapshot. */
    void (*poll)(struct wait *);
    /* Sleeps by wait_sleep until that returns false, or until it has ended the wait itself. */
    void (*sleep)(struct wait *);
};

extern const struct wait_monitor *wait_monitor;

/* The number of mpiexec's latest snapshot of the job's waits. A new one cuts a sleep short. */
uint32_t wait_snapshot_number(void);

/* Sleeps for at most that long, or with 0 for any time. Returns false once there is work to look for. It
 * looks for none itself, so a monitor cannot hide a lost wake-up. */
bool wait_sleep(struct wait *wait, int64_t nanoseconds);

/* Whether something has happened since the thread fell asleep. */
bool wait_was_woken(const struct wait *wait);

/* For a job that is known to be stuck: raises Tern's own bounds. Returns whether there were any in the way.
 */
bool wait_lift_bounds(struct wait *wait);

/* Ends what it waits for with the error, as far as that can be. Returns whether it has ended anything. */
bool wait_abandon(struct wait *wait, int error);
