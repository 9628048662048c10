#include "transport/tcp/zerocopy.h"

#include "base/memory.h"
#include "boot/boot.h"
#include "transport/tcp/socket.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>

/* All of a user's pipes share one allowance, and past it every new pipe is tiny. */
enum { ROOMY_PIPE_BYTES = 256 * 1024, MOST_RANKS_WITH_ROOMY_PIPES = 32 };

struct lender {
    int ends[2];
    int borrower; /* the socket for which the pipe holds `held` bytes */
    size_t held;
};

static struct lender *lender_open(void) {
    struct lender lender = {0};
    if (pipe2(lender.ends, O_CLOEXEC | O_NONBLOCK) != 0)
        return NULL;
    if (job.host_size <= MOST_RANKS_WITH_ROOMY_PIPES)
        fcntl(lender.ends[1], F_SETPIPE_SZ, ROOMY_PIPE_BYTES);
    return memory_copy(&lender, sizeof lender);
}

static bool fill_pipe(struct lender *lender, int fd, char *data, size_t bytes) {
    if (lender->held)
        return lender->borrower == fd;
    ssize_t taken =
        syscall(SYS_vmsplice, lender->ends[1], &(struct iovec){data, bytes}, 1, SPLICE_F_NONBLOCK);
    lender->held = taken > 0 ? (size_t)taken : 0;
    lender->borrower = fd;
    return taken > 0;
}

static ssize_t pour(struct lender *lender, int fd, char *data, size_t bytes) {
    size_t sent = 0;
    do {
        unsigned flags = SPLICE_F_NONBLOCK | (sent + lender->held < bytes ? SPLICE_F_MORE : 0);
        ssize_t poured = /* a signal interrupts it, although it never blocks */
            TEMP_FAILURE_RETRY(syscall(SYS_splice, lender->ends[0], NULL, fd, NULL, lender->held, flags));
        if (poured < 0)
            return sent && errno == EAGAIN ? (ssize_t)sent : -1;
        sent += (size_t)poured;
        lender->held -= (size_t)poured;
    } while (!lender->held && sent < bytes && fill_pipe(lender, fd, data + sent, bytes - sent));
    return (ssize_t)sent;
}

/* splice has no MSG_NOSIGNAL, so the signal of a closed connection is blocked, and taken if it came. */
ssize_t lender_send(struct lender **shared, int fd, char *data, size_t bytes) {
    struct lender *lender = *shared = *shared ? *shared : lender_open();
    if (!lender || !fill_pipe(lender, fd, data, bytes))
        return socket_send(fd, &(struct iovec){data, bytes}, 1, 0);
    sigset_t broken_pipe, before;
    sigemptyset(&broken_pipe);
    sigaddset(&broken_pipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &broken_pipe, &before);
    ssize_t sent = pour(lender, fd, data, bytes);
    int failure = errno;
    if (!sigismember(&before, SIGPIPE)) {
        if (lender->held && (sent >= 0 || failure != EAGAIN))
            sigtimedwait(&broken_pipe, NULL, &(struct timespec){0, 0});
        pthread_sigmask(SIG_SETMASK, &before, NULL);
    }
    errno = failure;
    return sent;
}

void lender_forget(struct lender **shared, int fd) {
    struct lender *lender = *shared;
    if (!lender || !lender->held || lender->borrower != fd)
        return;
    close(lender->ends[0]);
    close(lender->ends[1]);
    free(lender);
    *shared = NULL;
}
