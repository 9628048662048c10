/* Tern's mpiexec hands the segment down. Under another launcher, the first rank to bind the job's abstract
 * socket makes it. Until all have come, each rank that has it serves it, and the socket, from a thread, so
 * that it matters neither what that rank is doing nor whether the first one has left.
 *
 * Such a socket exists in one network namespace only, so the first rank in each looks through /proc for a
 * segment in another. */
#include "transport/shm/handover.h"

#include "base/log.h"
#include "base/settings.h"
#include "base/threads.h"
#include "boot/boot.h"
#include "boot/site.h"
#include "transport/shm/search.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

struct descriptors {
    int segment, listener;
};

struct descriptor_message {
    struct msghdr header;
    struct iovec part;
    char byte;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct descriptors))];
};

static struct descriptors held = {-1, -1};
static bool is_apart_from_launcher;

static void message_prepare(struct descriptor_message *message) {
    *message = (struct descriptor_message){.part = {&message->byte, 1}};
    message->header = (struct msghdr){.msg_iov = &message->part,
                                      .msg_iovlen = 1,
                                      .msg_control = message->control,
                                      .msg_controllen = sizeof message->control};
}

bool handover_is_same_user(int connection) {
    struct ucred other;
    socklen_t length = sizeof other;
    return getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &other, &length) == 0 && other.uid == geteuid();
}

static void send_descriptors(int connection) {
    struct descriptor_message message;
    message_prepare(&message);
    struct cmsghdr *rights = CMSG_FIRSTHDR(&message.header);
    *rights = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof held), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(rights), &held, sizeof held);
    sendmsg(connection, &message.header, MSG_NOSIGNAL);
}

/* False if the server went away first. */
static bool receive_descriptors(int connection) {
    struct descriptor_message message;
    ssize_t received;
    if (!handover_is_same_user(connection))
        log_fatal("another user holds the socket through which this job's ranks share memory");
    message_prepare(&message);
    while ((received = recvmsg(connection, &message.header, MSG_CMSG_CLOEXEC)) < 0 && errno == EINTR) {
    }
    if (received <= 0)
        return false;
    struct cmsghdr *rights = CMSG_FIRSTHDR(&message.header);
    if (!rights || rights->cmsg_len != CMSG_LEN(sizeof held))
        log_fatal("cannot take the job's shared memory: too many files are open");
    memcpy(&held, CMSG_DATA(rights), sizeof held);
    return true;
}

/* A rank cannot tell one that is late from one that it has no way to meet. But then one of the two is outside
 * its launcher's network namespace, so only such a rank sets a limit. Returns false once all have come. */
static bool await_caller(const struct segment *segment) {
    int limit = is_apart_from_launcher ? (int)settings.network_timeout * 1000 : -1;
    struct pollfd listener = {held.listener, POLLIN, 0};
    if (poll(&listener, 1, limit) != 0)
        return !(listener.revents & POLLHUP);
    int present = atomic_load(&segment->header->attached);
    if (present < job.local_size)
        log_fatal(
            "only %d of this node's %d ranks have met within TERN_NETWORK_TIMEOUT, and this one is not in "
            "its launcher's network namespace. Let the ranks share that namespace or see each other in "
            "/proc, or start them with Tern's mpiexec, or connect them by TCP with TERN_NO_LOCAL=1 and "
            "TERN_INTERFACE",
            present, job.local_size);
    return false;
}

static void *serve(void *segment) {
    while (await_caller(segment)) {
        int connection = accept4(held.listener, NULL, NULL, SOCK_CLOEXEC);
        if (connection < 0 && errno != EAGAIN && errno != ECONNABORTED && errno != EINTR)
            break;
        if (connection < 0)
            continue;
        if (handover_is_same_user(connection))
            send_descriptors(connection);
        close(connection);
    }
    close(held.listener);
    return NULL;
}

static int make_memory(const char *name) {
    int fd = memfd_create(name, MFD_CLOEXEC);
    if (fd < 0)
        log_fatal("cannot make shared memory: memfd_create: %m");
    return fd;
}

static int find_or_make_memory(const char *name) {
    int turn = search_take_turn(job.launcher_pid), fd = search_other_networks(name);
    if (fd < 0)
        fd = make_memory(name);
    search_end_turn(turn);
    return fd;
}

static void meet_other_ranks(void) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "tern-%" PRIx64 "-%d", job.id, job.node);
    /* It goes round again only while the first rank is between bind and listen, or as a server exits. */
    for (bool met = false; !met; sched_yield()) {
        int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (bind(fd, (struct sockaddr *)&address, sizeof address) == 0 && listen(fd, SOMAXCONN) == 0) {
            fcntl(fd, F_SETFL, O_NONBLOCK); /* several ranks wake for one caller */
            held = (struct descriptors){find_or_make_memory(address.sun_path + 1), fd};
            return;
        }
        if (fd < 0 || errno != EADDRINUSE)
            log_fatal("cannot open the socket through which this job's ranks share memory: %m");
        if (connect(fd, (struct sockaddr *)&address, sizeof address) == 0)
            met = receive_descriptors(fd);
        else if (errno != ECONNREFUSED && errno != EINTR)
            log_fatal("cannot reach the socket through which this job's ranks share memory: %m");
        close(fd);
    }
}

static void serve_until_all_have_come(struct segment *segment) {
    pthread_t server;
    is_apart_from_launcher = site_is_apart_from_launcher();
    if (atomic_fetch_add(&segment->header->attached, 1) + 1 == job.local_size) {
        shutdown(held.listener, SHUT_RDWR); /* ends every rank's serving */
        close(held.listener);
    } else if ((errno = threads_start_outsider(&server, "tern-handover", serve, segment)) == 0) {
        pthread_detach(server);
    } else {
        log_fatal("cannot start the thread that shares memory with the other ranks: %m");
    }
}

struct segment *handover_obtain_segment(void) {
    if (job.segment_fd >= 0)
        held.segment = job.segment_fd;
    else if (job.local_size == 1)
        held.segment = make_memory("tern");
    else
        meet_other_ranks();
    struct segment *segment = segment_open(held.segment, job.local_size);
    if (!segment)
        log_fatal("cannot map the job's shared memory: %m%s", errno == EFBIG ? "; raise `ulimit -f`" : "");
    if (held.listener >= 0)
        serve_until_all_have_come(segment);
    return segment;
}
