#include "mpiexec/io/orphan_pipes.h"

#include "base/memory.h"
#include "mpiexec/util/child.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

static struct {
    struct pollfd *pipes;
    int *streams;
    int count;
} orphans;

void orphan_pipes_add(int fd, int stream) {
    if (fd < 0)
        return;
    struct pollfd pipe = {.fd = fd, .events = POLLIN};
    if (poll(&pipe, 1, 0) > 0 && pipe.revents == POLLHUP) {
        close(fd);
        return;
    }
    size_t count = (size_t)++orphans.count;
    orphans.pipes = memory_resize(orphans.pipes, count, sizeof pipe);
    orphans.streams = memory_resize(orphans.streams, count, sizeof stream);
    orphans.pipes[count - 1] = pipe;
    orphans.streams[count - 1] = stream;
}

static bool is_kept(int fd) {
    for (int i = 0; i < orphans.count; i++)
        if (orphans.pipes[i].fd == fd)
            return true;
    return fd == STDOUT_FILENO || fd == STDERR_FILENO;
}

/* Returns false at the pipe's end. What cannot be written is dropped. */
static bool forward(int fd, int stream) {
    static char bytes[64 * KIB];
    ssize_t length = read(fd, bytes, sizeof bytes);
    for (ssize_t done = 0, written = 1; done < length && written > 0; done += written)
        written = write(stream, bytes + done, (size_t)(length - done));
    return length > 0 || (length < 0 && errno == EAGAIN);
}

static void read_to_the_end(void) {
    for (int left = orphans.count; left > 0 && poll(orphans.pipes, (nfds_t)orphans.count, -1) > 0;) {
        for (int i = 0; i < orphans.count; i++) {
            if (orphans.pipes[i].revents && !forward(orphans.pipes[i].fd, orphans.streams[i])) {
                orphans.pipes[i].fd = -1;
                left--;
            }
        }
    }
}

void orphan_pipes_detach(const bool forwards[2]) {
    if (orphans.count == 0 || fork() != 0)
        return;
    setsid();
    child_close_descriptors(is_kept);
    for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++) {
        struct stat status;
        if (!forwards[stream - 1] || fstat(stream, &status) != 0 || S_ISFIFO(status.st_mode) ||
            S_ISSOCK(status.st_mode))
            close(stream);
    }
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    read_to_the_end();
    _exit(0);
}
