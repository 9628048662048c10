#include "transport/shm/proc_search.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PATH_BYTES = NAME_MAX + 32 };

/* 0 for a process that this one may not look into. */
static ino_t network_of(const char *process) {
    char path[PATH_BYTES];
    struct stat status;
    snprintf(path, sizeof path, "/proc/%s/ns/net", process);
    return stat(path, &status) == 0 ? status.st_ino : 0;
}

static int open_if_named(DIR *folder, const char *entry, const char *wanted) {
    char target[PATH_BYTES] = "";
    struct stat status;
    if (readlinkat(dirfd(folder), entry, target, sizeof target - 1) < 0 || strcmp(target, wanted) != 0 ||
        fstatat(dirfd(folder), entry, &status, 0) != 0 || status.st_uid != geteuid())
        return -1;
    return openat(dirfd(folder), entry, O_RDWR | O_CLOEXEC);
}

static int search_process(const char *process, const char *wanted) {
    char path[PATH_BYTES];
    snprintf(path, sizeof path, "/proc/%s/fd", process);
    DIR *folder = opendir(path);
    if (!folder)
        return -1;
    int fd = -1;
    for (const struct dirent *entry; fd < 0 && (entry = readdir(folder));)
        fd = open_if_named(folder, entry->d_name, wanted);
    closedir(folder);
    return fd;
}

int proc_search_other_networks(const char *name) {
    char wanted[PATH_BYTES];
    snprintf(wanted, sizeof wanted, "/memfd:%s (deleted)", name);
    ino_t own = network_of("self");
    DIR *processes = opendir("/proc");
    if (!processes)
        return -1;
    int fd = -1;
    for (const struct dirent *entry; fd < 0 && (entry = readdir(processes));) {
        ino_t network = isdigit((unsigned char)entry->d_name[0]) ? network_of(entry->d_name) : 0;
        if (network && network != own)
            fd = search_process(entry->d_name, wanted);
    }
    closedir(processes);
    return fd;
}

int proc_search_take_turn(int pid) {
    char path[PATH_BYTES];
    snprintf(path, sizeof path, "/proc/%d", pid);
    int turn = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    while (turn >= 0 && flock(turn, LOCK_EX) != 0 && errno == EINTR) {
    }
    return turn;
}

/* Closing is not enough if another thread has forked meanwhile. */
void proc_search_end_turn(int turn) {
    if (turn < 0)
        return;
    flock(turn, LOCK_UN);
    close(turn);
}
