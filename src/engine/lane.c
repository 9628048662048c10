#include "engine/lane.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/settings.h"
#include "boot/boot.h"
#include "engine/engine.h"

#include <errno.h>

struct lane *lanes[LANE_LIMIT];
_Atomic uint32_t lane_count;

enum { MOST_SHARED_LANES = 16 };

static struct mutex lanes_lock;

struct ring *lane_map_ring(struct segment *segment, int64_t offset) {
    struct ring *ring = offset < 0 ? NULL : segment_map(segment, offset, segment_ring_bytes(segment));
    if (!ring)
        log_fatal("cannot map shared memory for messages: %s", segment_failure_text(errno));
    return ring;
}

struct ring *lane_add_source(struct lane *lane, int64_t ring_offset, struct link *link) {
    struct ring *ring = lane_map_ring(own_segment, ring_offset);
    lane->sources[lane->source_count++] =
        (struct source){{.ring = ring, .data_bytes = own_segment->ring_data_bytes}, link};
    return ring;
}

/* NULL, with errno set, if there is no shared memory for its inbox. The first lane's is always there. */
static struct lane *lane_new(bool is_private) {
    uint32_t index = load_relaxed(&lane_count);
    if (index > 0 &&
        (own_member->inboxes[index] = segment_allocate(own_segment, segment_ring_bytes(own_segment))) < 0)
        return NULL;
    struct lane *lane = memory_aligned(sizeof *lane);
    lane->index = index;
    lane->is_private = is_private;
    match_table_init(&lane->posted);
    match_table_init(&lane->unexpected);
    match_table_init(&lane->numbered);
    match_table_init(&lane->origins);
    list_init(&lane->foreign_links);
    list_init(&lane->flow.paused_links);
    list_init(&lane->blocked_links);
    list_init(&lane->finished_orphans);
    list_init(&lane->followers);
    lane->sources = memory_aligned((1 + RING_MOST_PER_INBOX) * sizeof *lane->sources);
    lane_add_source(lane, segment_inbox(own_segment, job.local_rank, (int)lane->index), NULL);
    lanes[lane->index] = lane;
    store_release(&lane_count, lane->index + 1);
    /* A thread that is asleep has not armed the doorbell for this lane. */
    if (threads_enabled())
        doorbell_signal(&own_member->doorbell, DOORBELL_ANY);
    return lane;
}

void lanes_start(void) {
    struct lane *first = lane_new(false);
    for (int i = 0; i < CONTEXT_FIXED_COUNT; i++)
        lane_open_context(first);
}

struct lane *lane_first(void) {
    return lanes[0];
}

struct lane *lane_of_turn(uint32_t turn) {
    static struct lane *shared[MOST_SHARED_LANES];
    if (!threads_enabled())
        return lanes[0];
    turn %= (uint32_t)min64(settings.lanes, MOST_SHARED_LANES);
    mutex_lock(&lanes_lock);
    if (!shared[turn])
        shared[turn] = turn ? lane_new(false) : lanes[0];
    struct lane *lane = shared[turn] ? shared[turn] : lanes[0];
    mutex_unlock(&lanes_lock);
    return lane;
}

struct lane *lane_take_private(void) {
    struct lane *found = NULL;
    int private_count = 0;
    mutex_lock(&lanes_lock);
    errno = EBUSY;
    for (uint32_t i = 0; i < load_relaxed(&lane_count); i++)
        if (lanes[i]->is_private) {
            private_count++;
            found = found || lanes[i]->is_taken ? found : lanes[i];
        }
    if (!found && private_count < LANE_LIMIT - MOST_SHARED_LANES)
        found = lane_new(true);
    if (found)
        found->is_taken = true;
    mutex_unlock(&lanes_lock);
    return found;
}

void lane_return_private(struct lane *lane) {
    mutex_lock(&lanes_lock);
    lane->is_taken = false;
    mutex_unlock(&lanes_lock);
}

void lane_queue_task(struct lane *lane, struct task *task, bool fresh) {
    task->next = NULL;
    *(lane->task_count++ ? &lane->last_task->next : &lane->first_task) = task;
    lane->last_task = task;
    lane->has_fresh_tasks |= fresh;
}

void task_post(struct lane *lane, struct task *task) {
    lane_lock(lane);
    lane_queue_task(lane, task, true);
    lane_unlock(lane);
    lane_wake_sleepers(lane);
}
