#include "process/oob.h"

#include "base/deadline.h"
#include "diagnose/diagnose.h"
#include "engine/engine.h"
#include "engine/progress/wait.h"
#include "object/error.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { SHORTEST_INTERVAL_NS = 50000, LONGEST_INTERVAL_NS = 10000000 };

_Static_assert(LONGEST_INTERVAL_NS <= DEADLINE_STEP_NS, "an interval counts in full toward a deadline");

/* The engine sleeps on a futex, which cannot be waited for together with a socket. */
void oob_poll(struct pollfd *watched, int count, int64_t *interval) {
    deadlock_hold_back(1);
    if (ppoll(watched, (nfds_t)count, &(struct timespec){0, *interval}, NULL) <= 0) {
        bool moved = progress_lane(lane_first());
        progress_everywhere();
        *interval = moved ? 0 : min64(2 * *interval + SHORTEST_INTERVAL_NS, LONGEST_INTERVAL_NS);
    }
    deadlock_hold_back(-1);
}

/* Adds the result of a send or a receive to `done`, and returns an errno. */
static int count_bytes(ssize_t result, int64_t *done) {
    if (result > 0)
        *done += result;
    return result > 0 ? 0 : result == 0 ? ECONNRESET : errno == EAGAIN || errno == EINTR ? 0 : errno;
}

int oob_sendrecv(int fd, const void *mine, int64_t my_bytes, void *theirs, int64_t their_bytes,
                 int64_t seconds) {
    struct deadline deadline = deadline_after_seconds(seconds);
    for (int64_t sent = 0, received = 0, interval = SHORTEST_INTERVAL_NS;;) {
        if (sent < my_bytes)
            TRY(count_bytes(
                send(fd, address_add(mine, sent), (size_t)(my_bytes - sent), MSG_DONTWAIT | MSG_NOSIGNAL),
                &sent));
        if (received < their_bytes)
            TRY(count_bytes(
                recv(fd, address_add(theirs, received), (size_t)(their_bytes - received), MSG_DONTWAIT),
                &received));
        short events = (short)((sent < my_bytes ? POLLOUT : 0) | (received < their_bytes ? POLLIN : 0));
        if (!events)
            return 0;
        if (deadline_has_passed(&deadline))
            return ETIMEDOUT;
        oob_poll(&(struct pollfd){.fd = fd, .events = events}, 1, &interval);
    }
}

struct socket_conn {
    struct leader_conn conn;
    int fd, error_class;
};

static int sendrecv(const struct leader_conn *conn, const void *mine, int64_t my_bytes, void *theirs,
                    int64_t their_bytes) {
    const struct socket_conn *socket = (const struct socket_conn *)conn;
    int failure = oob_sendrecv(socket->fd, mine, my_bytes, theirs, their_bytes, NO_TIME_LIMIT);
    if (failure)
        return error_new(socket->error_class, "the other group went away while connecting: %s",
                         strerror(failure));
    return MPI_SUCCESS;
}

int oob_intercomm(const struct bootstrap_group *bootstrap, int root, int fd, int error, int error_class,
                  struct comm **result) {
    struct socket_conn socket = {{sendrecv}, fd, error_class};
    TRY(bootstrap_bcast_error(bootstrap, root, error, error_class));
    return intercomm_from_bootstrap(bootstrap, root, &socket.conn, MPI_SUCCESS, result);
}

struct sockaddr_un oob_local_address(const char *kind, uint64_t number) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "tern-%s-%016" PRIx64, kind, number);
    return address;
}

static int close_after_failure(int fd) {
    int failure = errno;
    close(fd);
    errno = failure;
    return -1;
}

int oob_listen_locally(struct sockaddr_un address, int flags) {
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0);
    if (fd >= 0 && (bind(fd, (struct sockaddr *)&address, sizeof address) != 0 || listen(fd, SOMAXCONN) != 0))
        return close_after_failure(fd);
    return fd;
}

int oob_connect_locally(struct sockaddr_un address) {
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    return fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof address) != 0 ? close_after_failure(fd)
                                                                                    : fd;
}
