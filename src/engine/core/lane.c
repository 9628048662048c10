#include "engine/core/lane.h"

#include "base/memory.h"

struct lane *lanes[LANE_LIMIT];
_Atomic uint32_t lane_count;

struct lane *lane_new(uint32_t index) {
    struct lane *lane = memory_aligned(sizeof *lane);
    lane->index = index;
    match_table_init(&lane->inbox_writers);
    match_table_init(&lane->posted);
    match_table_init(&lane->unexpected);
    match_table_init(&lane->numbered);
    list_init(&lane->flow.paused_conns);
    list_init(&lane->finished_orphans);
    list_init(&lane->followers);
    list_init(&lane->blocked_conns);
    list_init(&lane->conns_to_other_jobs);
    return lane;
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

/* Tasks leave the queue one at a time, so that one which waits does not hold up the others. */
NOINLINE bool lane_run_tasks(struct lane *lane, bool is_helper) {
    bool finished_one = false;
    lane->has_fresh_tasks = false;
    for (int left = lane->task_count; left > 0 && lane->task_count > 0; left--) {
        struct task *task = lane->first_task;
        lane->first_task = task->next;
        lane->task_count--;
        if (unlikely(is_helper) && !task->allows_helper) {
            lane_queue_task(lane, task, true);
            continue;
        }
        lane->tasks_running++;
        lane_unlock(lane);
        enum task_result result = task->run(task);
        lane_lock(lane);
        lane->tasks_running--;
        if (result == TASK_DONE)
            finished_one = true;
        else
            lane_queue_task(lane, task, result == TASK_BUSY);
    }
    return finished_one;
}
