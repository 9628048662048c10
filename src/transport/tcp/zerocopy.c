#include "transport/tcp/zerocopy.h"

#include "base/memory.h"
#include "boot/boot.h"
#include "transport/tcp/socket.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>

/* All of a user's pipes share one allowance, and past it every new pipe is tiny. */
enum { LARGE_PIPE_BYTES = 256 * 1024, MOST_RANKS_WITH_LARGE_PIPES = 32 };

struct splicer {
    int ends[2];
    int fd; /* the socket for which the pipe holds `held` bytes */
    size_t held;
};

static struct splicer *splicer_open(void) {
    struct splicer splicer = {0};
    if (pipe2(splicer.ends, O_CLOEXEC | O_NONBLOCK) != 0)
        return NULL;
    if (job.host_size <= MOST_RANKS_WITH_LARGE_PIPES)
        fcntl(splicer.ends[1], F_SETPIPE_SZ, LARGE_PIPE_BYTES);
    return memory_copy(&splicer, sizeof splicer);
}

static bool fill_pipe(struct splicer *splicer, int fd, char *data, size_t bytes) {
    if (splicer->held)
        return splicer->fd == fd;
    ssize_t taken =
        syscall(SYS_vmsplice, splicer->ends[1], &(struct iovec){data, bytes}, 1, SPLICE_F_NONBLOCK);
    splicer->held = taken > 0 ? (size_t)taken : 0;
    splicer->fd = fd;
    return taken > 0;
}

static ssize_t drain_pipe(struct splicer *splicer, int fd, char *data, size_t bytes) {
    size_t sent = 0;
    do {
        unsigned flags = SPLICE_F_NONBLOCK | (sent + splicer->held < bytes ? SPLICE_F_MORE : 0);
        ssize_t moved = /* a signal interrupts it, although it never blocks */
            TEMP_FAILURE_RETRY(syscall(SYS_splice, splicer->ends[0], NULL, fd, NULL, splicer->held, flags));
        if (moved < 0)
            return sent && errno == EAGAIN ? (ssize_t)sent : -1;
        sent += (size_t)moved;
        splicer->held -= (size_t)moved;
    } while (!splicer->held && sent < bytes && fill_pipe(splicer, fd, data + sent, bytes - sent));
    return (ssize_t)sent;
}

/* splice has no MSG_NOSIGNAL, so the signal of a closed connection is blocked, and taken if it came. */
ssize_t zerocopy_send(struct splicer **shared, int fd, char *data, size_t bytes) {
    struct splicer *splicer = *shared = *shared ? *shared : splicer_open();
    if (!splicer || !fill_pipe(splicer, fd, data, bytes))
        return socket_send(fd, &(struct iovec){data, bytes}, 1, 0);
    sigset_t broken_pipe, before;
    sigemptyset(&broken_pipe);
    sigaddset(&broken_pipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &broken_pipe, &before);
    ssize_t sent = drain_pipe(splicer, fd, data, bytes);
    int failure = errno;
    if (!sigismember(&before, SIGPIPE)) {
        if (splicer->held && (sent >= 0 || failure != EAGAIN))
            sigtimedwait(&broken_pipe, NULL, &(struct timespec){0, 0});
        pthread_sigmask(SIG_SETMASK, &before, NULL);
    }
    errno = failure;
    return sent;
}

void zerocopy_forget(struct splicer **shared, int fd) {
    struct splicer *splicer = *shared;
    if (!splicer || !splicer->held || splicer->fd != fd)
        return;
    close(splicer->ends[0]);
    close(splicer->ends[1]);
    free(splicer);
    *shared = NULL;
}
