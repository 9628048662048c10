/* A window, and what each of its ranks keeps about the others.
 *
 * An origin reaches a target in one of three ways, fixed when the window is made. With the first two it does
 * all the work itself, and synchronises through the target's control record in shared memory. With the third
 * it sends orders to the target's helper thread, which does the same things on its behalf. */
#pragma once

#include "comm/comm.h"
#include "rma/lock.h"
#include "rma/regions.h"
#include "transport/remote_access.h"

enum flavor { FLAVOR_CREATED, FLAVOR_ALLOCATED, FLAVOR_SHARED, FLAVOR_DYNAMIC };

/* WAY_DEVICE is a rank's way to its own memory, if a GPU's driver may manage that. Others send it orders. */
enum way { WAY_MAPPED, WAY_CMA, WAY_ORDERS, WAY_DEVICE };

enum epoch { EPOCH_NONE, EPOCH_FENCE, EPOCH_START, EPOCH_LOCK, EPOCH_LOCK_ALL };

/* How often a rank has posted to another, and completed on it. One writer, so a signal is a plain store. */
struct signals {
    _Atomic uint32_t posts, completions;
};

/* One for each rank, in memory that its node shares. Valid as zeros. */
struct control {
    _Alignas(CACHE_PAIR) struct epoch_lock lock;
    _Alignas(CACHE_PAIR) struct guard guard; /* of locked accumulates, and of `regions` */
    struct region_notice regions;
    _Alignas(CACHE_PAIR) struct signals signals[]; /* to each rank */
};

/* What stands between an epoch and its target. */
enum obstacle {
    OBSTACLE_NONE,
    OBSTACLE_POST,
    OBSTACLE_EARLIER_LOCK, /* a thread's locks are taken in the order of its calls */
    OBSTACLE_LOCK,
};

/* Members below `is_open` are guarded by the window's lock. */
struct target {
    /* How much an origin may load and store with no further check: the size, or 0. */
    _Atomic int64_t open_bytes;
    char *base; /* here if it is mapped, else in the target's process */
    int64_t unit, size;
    struct control *control; /* NULL on another node */
    int peer;
    uint8_t way;
    bool has_twin;           /* its memory may be on a device */
    _Atomic bool is_flushed; /* in a passive epoch in which every access is complete when its call returns */
    _Atomic bool is_alone;   /* no other process can be accessing it */
    _Atomic bool is_exposed; /* the user has its address, so a lock also covers loads and stores */
    _Atomic bool is_open;    /* an access may start now */

    uint8_t epoch, obstacle;
    uint32_t starts, posts; /* its posts that this rank has used, and this rank's posts to it */
    struct lock_claim claim;
    pthread_t locker;
    struct list in_obstructed;
    struct list deferred; /* accesses that wait for the obstacle to go */
    int error;            /* the first of those that no call has reported yet */

    _Atomic uint32_t helped_completions; /* its own, that came to this rank's helper */
    struct route helper;
    struct list errands; /* orders whose buffers or answers are outstanding, oldest first */
    uint64_t orders_sent, lock_order;
    bool is_unconfirmed; /* the helper has orders that no answer covers */

    /* For puts and gets that the fabric does; see order.h. */
    struct remote_key *key;         /* NULL until the helper has answered */
    uint64_t gate_order, key_order; /* the latest that may hold accesses back, and that the key answered */
    int fabric_accesses;            /* unfinished ones */

    struct region_list regions; /* its own, or a copy; see regions.h */
};

struct win {
    struct object object;
    int size, rank;
    struct target *targets;
    struct lane *lane;
    bool uses_atomics;
    _Atomic bool is_host_only;
    enum flavor flavor;
    struct comm *comm;
    int *neighbors, neighbor_count; /* the members on this node, as peers, this one included */

    struct mutex lock; /* guards the members from here to `hints` */
    enum epoch epoch;
    int locked_count;
    int *started, started_count; /* the ranks that MPI_Win_start named */
    int *posted, posted_count;   /* those that MPI_Win_post named, and that have not completed */
    bool is_posted;
    struct list obstructed; /* targets, oldest first */
    struct task watch;      /* removes their obstacles inside progress */
    bool is_watching;
    struct list spent; /* deferred accesses that are done, until the lock is released */
    struct info *hints;
    char *asserted_memory_kinds;

    struct mutex copies_lock; /* of the targets' regions */

    struct channel **channels; /* the helper's, by origin; NULL unless it serves this window */
    _Atomic int busy_channels;
    struct remote_key *key; /* the helper's too: NULL until an origin asks for it */
    struct exposure *exposure;
    bool sends_orders;

    char *block_memory; /* the control records of the node's ranks, then any memory that was allocated */
    struct shared_block block;

    struct attributes attributes;
    char *name;
    MPI_Aint size_attribute;
    int unit_attribute;
};

static inline struct win *win_from_handle(MPI_Win handle) {
    return object_find(KIND_WIN, handle_from(handle));
}

static inline struct target *window_own(const struct win *win) {
    return &win->targets[win->rank];
}

static inline int window_rank_of(const struct win *win, const struct target *target) {
    return (int)(target - win->targets);
}

/* The same on every member, in either ABI. */
static inline uint32_t window_number(const struct win *win) {
    return object_handle(&win->object) & (HANDLE_INDEX_MASK | HANDLE_GENERATION_MASK);
}

/* Takes the window's lock, since other threads may be locking and unlocking other ranks. */
static inline bool window_is_locked(struct win *win) {
    mutex_lock(&win->lock);
    bool is_locked = win->epoch >= EPOCH_LOCK;
    mutex_unlock(&win->lock);
    return is_locked;
}

/* The one wait, until `ready` or until a member fails. */
int window_wait_until(struct win *win, bool (*ready)(void *), void *argument);

/* An error if a member has failed. */
int window_check_members(const struct win *win);

COLD int window_bad_rank(const struct win *win, int rank);
COLD int window_still_posted(void);

/* `info` may be NULL. */
void window_start_hints(struct win *win, struct info *info);

/* The hints that decide a window's memory. They have these values if the user gave none. */
struct memory_hints {
    int64_t alignment, granularity;
    bool is_apart;
};

struct memory_hints window_memory_hints(const struct win *win);
