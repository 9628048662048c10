#include "boot/helper.h"

#include "base/memory.h"
#include "base/settings.h"
#include "base/text.h"
#include "boot/pmi_channel.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static _Atomic int channel = -1;

/* The library is in PREFIX/lib, or in a folder below that. */
static char *find_mpiexec(void) {
    static const char *const ways[] = {"../bin/mpiexec", "../../bin/mpiexec"};
    Dl_info own;
    if (settings.mpiexec)
        return memory_copy_text(settings.mpiexec);
    char *folder = dladdr((void *)&channel, &own) ? realpath(own.dli_fname, NULL) : NULL, *path = NULL;
    if (folder)
        *strrchr(folder, '/') = '\0';
    for (size_t i = 0; folder && !path && i < count_of(ways); i++) {
        path = text_format("%s/%s", folder, ways[i]);
        if (access(path, X_OK) != 0) {
            free(path);
            path = NULL;
        }
    }
    free(folder);
    return path;
}

/* The process that starts here forks the helper and ends, so the program has no child that it knows nothing
 * of. Returns an errno. */
static int run(char *path, int fd) {
    /* Under another launcher the allocation's other hosts are that launcher's to use. */
    char *arguments[] = {path, HELPER_FLAG, strcmp(job.launcher, "none") ? "localhost" : NULL, NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, fd, HELPER_CHANNEL_FD);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    pid_t pid;
    int error = posix_spawn(&pid, path, &actions, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    while (!error && waitpid(pid, NULL, 0) < 0 && errno == EINTR) {
    }
    return error;
}

static bool is_ready(int fd) {
    char byte;
    ssize_t result;
    while ((result = read(fd, &byte, 1)) < 0 && errno == EINTR) {
    }
    return result == 1;
}

static char *start_at(char *path) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return text_format("cannot make a socket for mpiexec: %m");
    int error = run(path, ends[1]);
    close(ends[1]);
    if (error || !is_ready(ends[0])) {
        close(ends[0]);
        return text_format("cannot start %s: %s; TERN_MPIEXEC can name Tern's mpiexec", path,
                           error ? strerror(error) : "it ended without serving");
    }
    pmi_channel_open(ends[0]);
    int earlier = atomic_exchange(&channel, ends[0]);
    if (earlier >= 0)
        close(earlier);
    return NULL;
}

char *helper_start(void) {
    char *path = find_mpiexec();
    if (!path)
        return memory_copy_text("Tern's mpiexec is not beside the library; TERN_MPIEXEC can name it");
    char *failure = start_at(path);
    free(path);
    return failure;
}

/* Ctrl-C ends it, and this process may go on. */
bool helper_is_running(void) {
    struct pollfd hangup = {.fd = atomic_load(&channel)};
    return hangup.fd >= 0 && poll(&hangup, 1, 0) <= 0;
}
