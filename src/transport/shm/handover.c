/* Tern's mpiexec hands the segment down. Under another launcher, the first rank to bind the job's abstract
 * socket makes it. Until all have come, each rank that has it serves it, and the socket, from a thread, so
 * that it matters neither what that rank is doing nor whether the first one has left.
 *
 * Such a socket exists in one network namespace only, so the first rank in each looks through /proc for a
 * segment in another. */
#include "transport/shm/handover.h"

#include "base/deadline.h"
#include "base/log.h"
#include "base/settings.h"
#include "base/threads.h"
#include "boot/boot.h"
#include "boot/locality.h"
#include "boot/wire/rights.h"
#include "transport/shm/proc_search.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static struct { int segment, listener; } held = {-1, -1};

static bool is_apart_from_launcher;
static const struct segment *served; /* by the process `server_pid` */
static pid_t server_pid;

bool handover_is_same_user(int connection) {
    return rights_is_same_user(connection);
}

/* False if the server went away first. */
static bool receive_descriptors(int connection) {
    int fds[2];
    if (!rights_is_same_user(connection))
        log_fatal("another user holds the socket through which this job's ranks share memory");
    if (!rights_receive(connection, &(int){0}, fds))
        return false;
    if (fds[0] < 0)
        log_fatal("cannot take the job's shared memory: too many files are open");
    held.segment = fds[0];
    held.listener = fds[1];
    return true;
}

/* A rank cannot tell one that is late from one that it has no way to meet. But then one of the two is outside
 * its launcher's network namespace, so only such a rank sets a limit. Returns false once all have come. */
static bool await_caller(const struct segment *segment) {
    struct deadline deadline = deadline_after_seconds(settings.network_timeout);
    struct pollfd listener = {held.listener, POLLIN, 0};
    do {
        if (poll(&listener, 1, is_apart_from_launcher ? (int)(deadline_step(&deadline) / 1000000) + 1 : -1) >
            0)
            return !(listener.revents & POLLHUP);
    } while (!is_apart_from_launcher || !deadline_has_passed(&deadline));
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
        if (rights_is_same_user(connection))
            rights_send(connection, 0, (int[]){held.segment, held.listener});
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
    int turn = proc_search_take_turn(job.launcher_pid), fd = proc_search_other_networks(name);
    if (fd < 0)
        fd = make_memory(name);
    proc_search_end_turn(turn);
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
            held.segment = find_or_make_memory(address.sun_path + 1);
            held.listener = fd;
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
    is_apart_from_launcher = locality_is_apart_from_launcher();
    if (atomic_fetch_add(&segment->header->attached, 1) + 1 == job.local_size) {
        shutdown(held.listener, SHUT_RDWR); /* ends every rank's serving */
        close(held.listener);
    } else if ((errno = threads_start_outsider(&server, "tern-handover", serve, segment)) == 0) {
        pthread_detach(server);
        served = segment;
        server_pid = getpid();
    } else {
        log_fatal("cannot start the thread that shares memory with the other ranks: %m");
    }
}

/* Where a launcher lets a script's next program join too, it gives that the same id. So this one stays until
 * its node has met, or a late rank would meet the next one instead. A rank may never start MPI, hence the
 * limit. */
__attribute__((destructor)) static void outwait_late_ranks(void) {
    if (!served || !job.may_be_rejoined || getpid() != server_pid ||
        served->header->members[job.local_rank].state != MEMBER_STOPPED)
        return;
    struct deadline deadline = deadline_after_seconds(settings.network_timeout);
    while (atomic_load(&served->header->attached) < job.local_size && !deadline_has_passed(&deadline))
        poll(NULL, 0, 1);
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
    if (segment->header->members[job.local_rank].state != MEMBER_UNSTARTED && job.may_be_rejoined)
        log_fatal(
            "another MPI program has already joined as rank %d; start each with a launcher of its own, or "
            "use Tern's mpiexec",
            job.rank);
    if (held.listener >= 0)
        serve_until_all_have_come(segment);
    return segment;
}
