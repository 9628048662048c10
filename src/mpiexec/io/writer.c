#include "mpiexec/io/writer.h"

#include "base/memory.h"
#include "base/threads.h"
#include "mpiexec/util/fatal.h"
#include "mpiexec/util/loop.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { CONGESTED_BYTES = 1 << 20 };

struct output_chunk {
    struct list link;
    int fd;
    struct buffer bytes;
    bool closes;
};

static struct {
    pthread_mutex_t lock;
    pthread_cond_t has_work;
    struct list queue;
    size_t backlog; /* queued, or being written */
    int error;
    bool is_awaited; /* the loop wants to hear when the backlog has shrunk */

    /* The loop's own */
    struct watch progress;
    void (*failed)(int error);
    bool started, abandoned;
} writer = {.lock = PTHREAD_MUTEX_INITIALIZER,
            .has_work = PTHREAD_COND_INITIALIZER,
            .queue = LIST_INITIALIZER(writer.queue)};

static int write_whole(int fd, struct buffer *bytes) {
    while (bytes->length) {
        ssize_t written = write(fd, bytes->bytes, bytes->length);
        if (written >= 0)
            buffer_drop(bytes, (size_t)written);
        else if (errno == EAGAIN)
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            return errno;
    }
    return 0;
}

static void *write_forever(void *unused) {
    pthread_mutex_lock(&writer.lock);
    for (;;) {
        while (list_is_empty(&writer.queue))
            pthread_cond_wait(&writer.has_work, &writer.lock);
        struct output_chunk *chunk = container_of(writer.queue.next, struct output_chunk, link);
        list_remove(&chunk->link);
        pthread_mutex_unlock(&writer.lock);

        size_t length = chunk->bytes.length;
        int error = write_whole(chunk->fd, &chunk->bytes);
        if (chunk->closes && close(chunk->fd) != 0 && !error)
            error = errno;
        buffer_free(&chunk->bytes);
        free(chunk);

        pthread_mutex_lock(&writer.lock);
        writer.backlog -= length;
        writer.error = writer.error ? writer.error : error;
        if (error || writer.is_awaited)
            eventfd_write(writer.progress.fd, 1);
    }
    return unused;
}

/* With the lock held. Returns whether all is written. */
static bool review_backlog(bool wants_idle) {
    bool congested = writer.backlog > CONGESTED_BYTES && !writer.abandoned;
    loop_set_congested(congested);
    writer.is_awaited = congested || wants_idle;
    return writer.backlog == 0;
}

static bool review(bool wants_idle) {
    pthread_mutex_lock(&writer.lock);
    bool idle = review_backlog(wants_idle);
    int error = writer.error;
    pthread_mutex_unlock(&writer.lock);
    if (error && writer.failed) {
        writer.failed(error);
        writer.failed = NULL;
    }
    return idle;
}

static void progress_was_made(struct watch *watch) {
    eventfd_read(watch->fd, &(eventfd_t){0});
    review(false);
}

void writer_prepare(void (*failed)(int error)) {
    writer.failed = failed;
    writer.progress = (struct watch){
        .fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), .events = POLLIN, .ready = progress_was_made};
    if (writer.progress.fd < 0)
        fatal("cannot prepare for the ranks' output: %m");
    watch_start(&writer.progress);
}

static void enqueue(int fd, const void *bytes, size_t length, bool closes) {
    if (writer.abandoned)
        return;
    int error = writer.started ? 0 : threads_start(&(pthread_t){0}, "output", write_forever, NULL);
    if (error)
        fatal("cannot start a thread for the ranks' output: %s", strerror(error));
    writer.started = true;
    pthread_mutex_lock(&writer.lock);
    struct output_chunk *last =
        list_is_empty(&writer.queue) ? NULL : container_of(writer.queue.previous, struct output_chunk, link);
    if (!last || last->fd != fd) {
        last = memory_zeroed(1, sizeof *last);
        last->fd = fd;
        list_append(&writer.queue, &last->link);
    }
    buffer_add(&last->bytes, bytes, length);
    last->closes = closes;
    writer.backlog += length;
    review_backlog(false);
    pthread_mutex_unlock(&writer.lock);
    pthread_cond_signal(&writer.has_work);
}

void writer_add(int fd, const void *bytes, size_t length) {
    if (length)
        enqueue(fd, bytes, length, false);
}

void writer_close(int fd) {
    enqueue(fd, NULL, 0, true);
}

bool writer_is_idle(void) {
    return review(true) || writer.abandoned;
}

void writer_abandon(void) {
    writer.abandoned = true;
    loop_set_congested(false);
}

bool writer_was_abandoned(void) {
    return writer.abandoned;
}
