/* A lane: all the state that moves messages, under one lock. Threads on different lanes share nothing.
 * Private to the engine. Its functions expect the lock to be held, unless they say otherwise. */
#pragma once

#include "base/biased_lock.h"
#include "base/deadline.h"
#include "engine/context.h"
#include "engine/match.h"
#include "engine/request.h"
#include "transport/shm/ring.h"
#include "transport/shm/segment.h"

enum { LANE_LIMIT = DOORBELL_LANE_EVENTS };

struct transfer;
struct waiter;

/* A ring that the lane reads. */
struct source {
    struct ring_reader reader;
    struct link *link; /* NULL for the inbox */
};

struct link_table {
    struct link **links;
    uint32_t capacity;
};

struct context_table {
    struct context_slot {
        struct context *context;
        uint32_t next_id, next_spare;
    } * slots;
    uint32_t count, capacity;
    uint32_t first_spare, last_spare, spare_count;
};

/* See flow.c. */
struct flow_control {
    struct list paused_links;
    int64_t raised_limit; /* or 0 */
    int64_t held_back;    /* unexpected offers whose senders wait only because they were paused */
    int64_t lowest_backlog;
    struct deadline patience;
};

struct lane {
    struct biased_lock lock;
    uint32_t index;
    bool is_private;
    bool is_taken; /* a private lane that is in use; guarded by the lock of the table of lanes */

    /* Receiving */
    struct source *sources; /* the inbox first */
    int source_count, next_source;
    struct match_table posted, unexpected;
    int64_t wildcard_count;
    uint64_t receives_posted; /* orders wildcard receives against exact ones */
    int64_t unexpected_bytes;
    struct flow_control flow;
    struct match_table numbered; /* unexpected messages that a cancel has passed; see cancel.c */
    uint32_t claim_tickets;
    struct match_table origins; /* the inbox's writers */
    struct context_table contexts;

    /* Requests */
    struct transfer *spare_transfers;
    struct transfer_chunk *chunks;
    int transfer_count;
    struct list finished_orphans;
    struct task orphan_reaper;

    /* Tasks, in a queue */
    struct task *first_task, *last_task;
    int task_count, tasks_running;
    bool has_fresh_tasks; /* one was posted, or is busy, so nobody may sleep */

    /* Waiting. The atomic members are hints that are read with no lock; sleep.c guards the others. */
    _Atomic uint32_t visits;              /* counts the polls of threads that are here for this lane */
    struct thread_record *_Atomic poller; /* who spins in a wait */
    struct waiter *listener;
    struct list followers;

    uint32_t failures_seen, departures_seen;
    uint32_t watched_calls; /* see watch.h */

    /* Sending */
    struct list blocked_links;
    int64_t bytes_sent_on_node, bytes_sent_off_node, bytes_accessed_remotely;
    int64_t open_offers; /* sends whose data stays until the receiver has chosen how to get it */
    struct link_table links[LANE_LIMIT]; /* by the remote lane, then by peer */
    struct list foreign_links;           /* to other jobs, also those that have left that table */

    /* Written by the threads of other lanes, so apart from the rest. */
    _Alignas(CACHE_PAIR) _Atomic int64_t attended_until;
    _Atomic uint32_t visits_swept;
};

/* This process's place in shared memory. Set by engine_start. */
extern struct segment *own_segment;
extern struct member *own_member;
extern struct mailbox *own_mailbox;

/* Lanes are never destroyed. Read these with no lock. */
extern struct lane *lanes[LANE_LIMIT];
extern _Atomic uint32_t lane_count;

ALWAYS_INLINE void lane_lock(struct lane *lane) {
    if (unlikely(threads_enabled()))
        biased_lock_take(&lane->lock);
}

ALWAYS_INLINE void lane_unlock(struct lane *lane) {
    if (unlikely(threads_enabled()))
        biased_lock_release(&lane->lock);
}

static inline uint64_t lane_event(const struct lane *lane) {
    return UINT64_C(1) << lane->index;
}

static inline struct ring *lane_inbox(const struct lane *lane) {
    return lane->sources[0].reader.ring;
}

/* Takes no lock. */
void lanes_start(void);

struct ring *lane_add_source(struct lane *lane, int64_t ring_offset, struct link *link);

/* Maps a ring, or ends the process. Takes no lock. */
struct ring *lane_map_ring(struct segment *segment, int64_t offset);

/* A thread that left work on the lane tells one that may be asleep, since it may not come back itself. */
static inline void lane_wake_sleepers(struct lane *lane) {
    if (unlikely(threads_enabled()))
        doorbell_signal(&own_member->doorbell, lane_event(lane));
}

void lane_queue_task(struct lane *lane, struct task *task, bool fresh);

/* NULL for a context that is closed. */
struct context *lane_find_context(const struct lane *lane, uint32_t id);
struct context *lane_open_context(struct lane *lane);

/* With no lock held, once `users` has reached zero. */
void context_destroy(struct context *context);
