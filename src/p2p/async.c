#include "p2p/async.h"

#include "base/memory.h"
#include "engine/progress/wait.h"
#include "object/error.h"
#include "object/finalize.h"

#include <stdlib.h>

struct hook {
    struct task task;
    MPIX_Async_poll_function *poll;
    void *state;
    struct stream *stream;
    struct list in_list;  /* the parent's children until it is posted, then the live hooks */
    struct list children; /* spawned by the poll that is running */
};

static struct mutex live_lock;
static struct list live_hooks = LIST_INITIALIZER(live_hooks);
static bool finalize_is_told; /* saves its lock on every start */

/* The hook whose poll this thread is inside. */
static _Thread_local struct hook *polling;

/* Each live hook's lane in turn, or NULL when none is left. */
static struct lane *next_live_lane(void) {
    struct lane *lane = NULL;
    mutex_lock(&live_lock);
    if (!list_is_empty(&live_hooks)) {
        struct hook *hook = container_of(live_hooks.next, struct hook, in_list);
        list_remove(&hook->in_list);
        list_append(&live_hooks, &hook->in_list);
        lane = stream_lane(hook->stream);
    } else {
        finalize_is_told = false;
    }
    mutex_unlock(&live_lock);
    return lane;
}

static void finish_hooks(void) {
    for (struct lane *lane; (lane = next_live_lane());) {
        progress_poll(lane);
        if (lane != lane_first())
            progress_poll(lane_first());
    }
}

static struct finalize_hook at_finalize = {.stage = FINALIZE_FIRST, .run = finish_hooks};

static void hook_post(struct hook *hook) {
    mutex_lock(&live_lock);
    list_append(&live_hooks, &hook->in_list);
    if (unlikely(!finalize_is_told))
        finalize_hook_add(&at_finalize);
    finalize_is_told = true;
    mutex_unlock(&live_lock);
    task_post(stream_lane(hook->stream), &hook->task);
}

static void hook_free(struct hook *hook) {
    mutex_lock(&live_lock);
    list_remove(&hook->in_list);
    mutex_unlock(&live_lock);
    stream_release(hook->stream);
    free(hook);
}

static enum task_result hook_run(struct task *task) {
    struct hook *hook = container_of(task, struct hook, task), *outer = polling;
    polling = hook;
    int result = hook->poll((MPIX_Async_thing)hook);
    polling = outer;
    list_each_safe (node, &hook->children) {
        list_remove(node);
        hook_post(container_of(node, struct hook, in_list));
    }
    if (result != MPIX_ASYNC_DONE)
        return TASK_BUSY;
    hook_free(hook);
    return TASK_DONE;
}

static struct hook *hook_new(MPIX_Async_poll_function *poll, void *state, struct stream *stream) {
    struct hook *hook = memory_alloc(sizeof *hook);
    *hook =
        (struct hook){.task.run = hook_run, .poll = poll, .state = state, .stream = stream_retain(stream)};
    list_init(&hook->children);
    return hook;
}

int async_start(MPIX_Async_poll_function *poll, void *state, struct stream *stream) {
    hook_post(hook_new(poll, state, stream));
    return MPI_SUCCESS;
}

void *async_get_state(MPIX_Async_thing thing) {
    return thing ? ((struct hook *)thing)->state : NULL;
}

int async_spawn(MPIX_Async_thing thing, MPIX_Async_poll_function *poll, void *state, struct stream *stream) {
    (void)stream;
    if (!thing || (struct hook *)thing != polling)
        return error_new(MPI_ERR_ARG,
                         "async_thing is %p, but must be what the running poll function was passed; outside "
                         "of one, use MPIX_Async_start",
                         (void *)thing);
    list_append(&polling->children, &hook_new(poll, state, polling->stream)->in_list);
    return MPI_SUCCESS;
}
