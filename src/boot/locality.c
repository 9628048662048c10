#include "boot/locality.h"

#include "base/settings.h"
#include "base/text.h"
#include "boot/pmi_channel.h"

#include <ctype.h>
#include <errno.h>
#include <netinet/in.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

static uint64_t machine, node;
static pthread_once_t once = PTHREAD_ONCE_INIT;

bool locality_is_named(const char *name, const char *own_name) {
    size_t length = (size_t)min64((int64_t)strlen(name), (int64_t)strlen(own_name));
    const char *rest = name[length] ? name + length : own_name + length;
    bool is_short = strcspn(name, ".") >= length && !isdigit((unsigned char)name[0]);
    return text_is_among(name, "localhost localhost.localdomain 127.0.0.1 ::1") ||
           (strncasecmp(name, own_name, length) == 0 && (*rest == '\0' || (*rest == '.' && is_short)));
}

static uint64_t combine(uint64_t hash, uint64_t value) {
    hash = (hash ^ value) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 29;
}

static uint64_t inode_of(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 ? status.st_ino : 0;
}

/* 0 without /proc. */
static uint64_t hash_of_boot(void) {
    char id[64];
    return text_read_file("/proc/sys/kernel/random/boot_id", id, sizeof id) ? text_hash(id) : 0;
}

/* A launcher may put several hosts on one machine, and then only its names tell them apart. */
static uint64_t hash_of_alias(const char *own_name) {
    static const char *const variables[] = {"TERN_JOB_HOST", "PMI_HOSTNAME",
                                            "MPIR_CVAR_CH3_INTERFACE_HOSTNAME", "SLURMD_NODENAME"};
    for (size_t i = 0; i < count_of(variables); i++) {
        const char *name = getenv(variables[i]);
        if (name)
            return locality_is_named(name, own_name) ? 0 : text_hash(name);
    }
    return 0;
}

/* Memory is opened through /proc/PID/fd, so all that the kernel checks there goes into the node's number. */
static void identify(void) {
    struct utsname system;
    uname(&system);
    uint64_t boot = hash_of_boot();
    machine = combine(boot ? boot : text_hash(system.nodename), inode_of("/proc/self/ns/net"));
    if (!boot || settings.no_local || settings.pretend_nodes > 1 || prctl(PR_GET_DUMPABLE) != 1) {
        node = combine(combine(0, job.id), (uint64_t)job.node);
        return;
    }
    const uint64_t parts[] = {inode_of("/proc/self/ns/pid"), inode_of("/proc/self/ns/user"), geteuid(),
                              getegid(), hash_of_alias(system.nodename)};
    node = machine;
    for (size_t i = 0; i < count_of(parts); i++)
        node = combine(node, parts[i]);
}

/* 0 before Linux 5.14. */
static uint64_t network_of_socket(int fd) {
    enum { NAMESPACE_COOKIE = 71 }; /* SO_NETNS_COOKIE, which older headers lack */
    uint64_t cookie = 0;
    getsockopt(fd, SOL_SOCKET, NAMESPACE_COOKIE, &cookie, &(socklen_t){sizeof cookie});
    return cookie;
}

static bool launcher_has_other_network(void) {
    char *path = text_format("/proc/%d/ns/net", job.launcher_pid);
    uint64_t network = inode_of(path);
    free(path);
    return network && network != inode_of("/proc/self/ns/net");
}

/* A socket that was inherited stays in the launcher's namespace, and one that was connected leads to an
 * address of that namespace. */
bool locality_is_apart_from_launcher(void) {
    struct sockaddr_in6 far = {0};
    int channel = pmi_channel_fd();
    if (getpeername(channel, (struct sockaddr *)&far, &(socklen_t){sizeof far}) != 0)
        return launcher_has_other_network();
    int own = socket(far.sin6_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    far.sin6_port = 0; /* in the same place for IPv4 */
    bool is_apart = far.sin6_family == AF_UNIX
                        ? network_of_socket(own) != network_of_socket(channel)
                        : bind(own, (struct sockaddr *)&far, sizeof far) != 0 && errno == EADDRNOTAVAIL;
    close(own);
    return is_apart || launcher_has_other_network();
}

uint64_t locality_machine(void) {
    pthread_once(&once, identify);
    return machine;
}

uint64_t locality_domain(void) {
    pthread_once(&once, identify);
    return node;
}
