/* Joining Tern's mpiexec, which says everything in the environment, so that starting needs no round trip.
 * src/mpiexec/environment.c is the other side. */
#include "base/log.h"
#include "base/memory.h"
#include "boot/layout.h"
#include "boot/pmi_channel.h"
#include "boot/secret.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* A wrapper may have closed a descriptor, whose number then names something else. So the variable is
 * "NUMBER:INODE". Returns the number if it still names that file, else -1. */
static int inherited_fd(const char *name) {
    const char *text = getenv(name);
    if (!text)
        return -1;
    char *end;
    int fd = (int)strtol(text, &end, 10);
    struct stat status;
    return *end == ':' && fstat(fd, &status) == 0 && status.st_ino == strtoull(end + 1, NULL, 10) ? fd : -1;
}

bool own_is_launcher(int fd) {
    return inherited_fd("TERN_JOB_CHANNEL") == fd;
}

/* The kernel kills the ranks' process group when mpiexec's end of this pipe closes. A wrapper such as
 * timeout(1) has left that group, so a process behind a wrapper asks for the same by itself. */
static void hold_lifeline(void) {
    int shared = inherited_fd("TERN_JOB_LIFELINE");
    if (shared < 0)
        return;
    fcntl(shared, F_SETFD, FD_CLOEXEC);
    if (getppid() == job.launcher_pid)
        return;
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", shared);
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return;
    fcntl(fd, F_SETOWN, getpid());
    fcntl(fd, F_SETSIG, SIGKILL);
    fcntl(fd, F_SETFL, O_ASYNC | O_NONBLOCK);
}

/* mpiexec started this rank on a CPU of its own, but exec may have moved it next to another. */
static void return_to_first_cpu(void) {
    int cpu = environment_number("TERN_JOB_CPU", 0, -1);
    cpu_set_t allowed, only;
    if (cpu < 0 || cpu >= CPU_SETSIZE || cpu == sched_getcpu() ||
        sched_getaffinity(0, sizeof allowed, &allowed) != 0 || !CPU_ISSET((size_t)cpu, &allowed))
        return;
    CPU_ZERO(&only);
    CPU_SET((size_t)cpu, &only);
    if (sched_setaffinity(0, sizeof only, &only) == 0)
        sched_setaffinity(0, sizeof allowed, &allowed);
}

static int *read_hosts(void) {
    const char *mapping = getenv("TERN_JOB_HOSTS");
    if (!mapping)
        return NULL;
    int *host_of = memory_zeroed((size_t)job.size, sizeof *host_of);
    if (!layout_parse(mapping, job.size, host_of))
        log_fatal("TERN_JOB_HOSTS is not as mpiexec set it");
    return host_of;
}

const struct launcher *own_join(int fd, int **host_of) {
    const char *id = getenv("TERN_JOB_ID");
    job.launcher = "Tern's mpiexec";
    job.own_launcher = true;
    job.rank = environment_number("PMI_RANK", 0, -1);
    job.size = environment_number("PMI_SIZE", 1, 0);
    if (!id || job.rank < 0 || job.rank >= job.size || !secret_parse(getenv("TERN_JOB_SECRET"), job.secret))
        log_fatal(
            "the PMI_ and TERN_JOB_ variables are not as mpiexec set them; a wrapper must pass them on");
    job.id = strtoull(id, NULL, 16);
    job.appnum = environment_number("TERN_JOB_APPNUM", 0, -1);
    job.universe_size = environment_number("TERN_JOB_UNIVERSE_SIZE", 1, -1);
    job.launcher_pid = environment_number("TERN_JOB_AGENT", 1, 0);
    job.spawned = environment_number("PMI_SPAWNED", 0, 0);
    job.memory_kinds = getenv("TERN_JOB_MEMORY_KINDS");
    job.initial_errhandler = getenv("TERN_JOB_ERRHANDLER");
    job.segment_fd = inherited_fd("TERN_JOB_SEGMENT");
    *host_of = read_hosts();
    pmi_channel_open(fd);
    return pmi_store(id);
}

void own_settle(void) {
    hold_lifeline();
    return_to_first_cpu();
    if (job.segment_fd < 0)
        return;
    fcntl(job.segment_fd, F_SETFD, FD_CLOEXEC);
    /* A setting that mpiexec did not see has divided the nodes in another way than it made segments for. */
    if (job.node_count != environment_number("TERN_JOB_NODES", 1, 1)) {
        close(job.segment_fd);
        job.segment_fd = -1;
    }
}
