#include "rma/lock_order.h"

#include "base/threads.h"
#include "engine/progress/wait.h"

static struct list queue = LIST_INITIALIZER(queue);
static struct mutex queue_lock;
static _Atomic bool is_anyone_queued;

bool turn_is_due(const struct lock_turn *turn) {
    if (likely(!load_relaxed(&is_anyone_queued)))
        return true;
    pthread_t thread = turn->is_queued ? turn->thread : pthread_self();
    const struct lock_turn *first = turn;
    mutex_lock(&queue_lock);
    list_each (node, &queue)
        if (pthread_equal(container_of(node, struct lock_turn, in_queue)->thread, thread)) {
            first = container_of(node, struct lock_turn, in_queue);
            break;
        }
    mutex_unlock(&queue_lock);
    return first == turn;
}

void turn_join(struct lock_turn *turn) {
    turn->thread = pthread_self();
    turn->is_queued = true;
    mutex_lock(&queue_lock);
    list_append(&queue, &turn->in_queue);
    store_relaxed(&is_anyone_queued, true);
    mutex_unlock(&queue_lock);
}

void turn_leave(struct lock_turn *turn) {
    if (!turn->is_queued)
        return;
    turn->is_queued = false;
    mutex_lock(&queue_lock);
    list_remove(&turn->in_queue);
    store_relaxed(&turn->is_needed, false);
    bool are_others_queued = !list_is_empty(&queue);
    store_relaxed(&is_anyone_queued, are_others_queued);
    mutex_unlock(&queue_lock);
    if (are_others_queued)
        wake_own_waiters();
}

/* Those before a needed turn are needed already. */
static void need_from(struct list *node, pthread_t thread) {
    bool has_changed = false;
    for (; node != &queue; node = node->previous) {
        struct lock_turn *turn = container_of(node, struct lock_turn, in_queue);
        if (!pthread_equal(turn->thread, thread))
            continue;
        if (atomic_exchange(&turn->is_needed, true))
            break;
        has_changed = true;
    }
    if (has_changed)
        wake_own_waiters();
}

void turn_need(struct lock_turn *turn) {
    if (!turn->is_queued || load_relaxed(&turn->is_needed))
        return;
    mutex_lock(&queue_lock);
    need_from(&turn->in_queue, turn->thread);
    mutex_unlock(&queue_lock);
}

void turn_need_earlier(struct lock_turn *turn) {
    if (!turn->is_queued)
        return;
    mutex_lock(&queue_lock);
    need_from(turn->in_queue.previous, turn->thread);
    mutex_unlock(&queue_lock);
}
