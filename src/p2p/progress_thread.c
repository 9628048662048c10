#include "p2p/progress_thread.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/settings.h"
#include "engine/progress/wait.h"
#include "object/error.h"
#include "object/finalize.h"

#include <stdlib.h>
#include <string.h>

struct progress_thread {
    struct list in_running;
    struct stream *stream;
    pthread_t posix;
    int starts;
    struct request *stop; /* what the thread waits for */
};

static struct mutex running_lock;
static struct list running = LIST_INITIALIZER(running);

static void *make_progress(void *stop) {
    wait_for_request(stop);
    return NULL;
}

static struct progress_thread *thread_of(const struct stream *stream) {
    list_each (node, &running) {
        struct progress_thread *thread = container_of(node, struct progress_thread, in_running);
        if (thread->stream == stream)
            return thread;
    }
    return NULL;
}

static void thread_end(struct progress_thread *thread) {
    request_finish(thread->stop, MPI_SUCCESS);
    pthread_join(thread->posix, NULL);
    request_free(thread->stop);
    stream_release(thread->stream);
    free(thread);
}

static void end_all_threads(void) {
    list_each_safe (node, &running) {
        list_remove(node);
        thread_end(container_of(node, struct progress_thread, in_running));
    }
}

static struct finalize_hook at_finalize = {.stage = FINALIZE_QUIET, .run = end_all_threads};

static int thread_begin(struct stream *stream) {
    struct progress_thread *thread = memory_zeroed(1, sizeof *thread);
    thread->stream = stream;
    thread->starts = 1;
    thread->stop = request_new(stream_lane(stream), NULL, NULL, NULL);
    int failure = threads_start(&thread->posix, "tern-progress", make_progress, thread->stop);
    if (failure) {
        request_finish(thread->stop, MPI_SUCCESS);
        request_free(thread->stop);
        free(thread);
        return error_new(MPI_ERR_OTHER, "cannot start a progress thread: %s", strerror(failure));
    }
    stream_retain(stream);
    list_append(&running, &thread->in_running);
    return MPI_SUCCESS;
}

int progress_thread_start(struct stream *stream) {
    threads_enable();
    finalize_hook_add(&at_finalize);
    mutex_lock(&running_lock);
    struct progress_thread *thread = thread_of(stream);
    int error = MPI_SUCCESS;
    if (thread)
        thread->starts++;
    else
        error = thread_begin(stream);
    mutex_unlock(&running_lock);
    return error;
}

void progress_thread_obey_setting(void) {
    if (settings.async_progress && progress_thread_start(NULL) != MPI_SUCCESS)
        log_warning("TERN_ASYNC_PROGRESS is ignored: the system would not start another thread");
}

/* Sets `ended` if that was the last start. */
static int count_stop(const struct stream *stream, struct progress_thread **ended) {
    struct progress_thread *thread = thread_of(stream);
    if (!thread)
        return error_new(MPI_ERR_OTHER,
                         "the stream has no progress thread; MPIX_Start_progress_thread starts one");
    if (thread->starts == 1 && pthread_equal(thread->posix, pthread_self()))
        return error_new(MPI_ERR_OTHER, "a progress thread cannot be stopped by a hook that it is running");
    if (--thread->starts == 0) {
        list_remove(&thread->in_running);
        *ended = thread;
    }
    return MPI_SUCCESS;
}

int progress_thread_stop(struct stream *stream) {
    struct progress_thread *ended = NULL;
    mutex_lock(&running_lock);
    int error = count_stop(stream, &ended);
    mutex_unlock(&running_lock);
    if (ended)
        thread_end(ended);
    return error;
}
