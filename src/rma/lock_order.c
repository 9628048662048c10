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
    const struct lock_turn *first = NULL;
    mutex_lock(&queue_lock);
    for (struct list *node = queue.next; node != &queue && !first; node = node->next)
        if (pthread_equal(container_of(node, struct lock_turn, in_queue)->thread, thread))
            first = container_of(node, struct lock_turn, in_queue);
    mutex_unlock(&queue_lock);
    return !first || first == turn;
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

void turn_need(struct lock_turn *turn, bool includes_this) {
    if (!turn->is_queued || load_relaxed(&turn->is_needed))
        return;
    mutex_lock(&queue_lock);
    for (struct list *node = includes_this ? &turn->in_queue : turn->in_queue.previous; node != &queue;
         node = node->previous) {
        struct lock_turn *earlier = container_of(node, struct lock_turn, in_queue);
        if (pthread_equal(earlier->thread, turn->thread) && atomic_exchange(&earlier->is_needed, true))
            break; /* those before it are needed already */
    }
    mutex_unlock(&queue_lock);
    wake_own_waiters();
}
