/* What this process holds, as the kernel counts it. */
#pragma once

#include <dirent.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

static inline void footprint_need(bool is_there, const char *what) {
    if (is_there)
        return;
    (void)fprintf(stderr, "cannot read %s\n", what);
    _Exit(EXIT_FAILURE);
}

/* A line of that file in /proc, such as "Anonymous:", in bytes. */
static inline int64_t footprint_bytes(const char *path, const char *field) {
    char line[256];
    int64_t kibibytes = -1;
    FILE *file = fopen(path, "r");
    footprint_need(file, path);
    while (fgets(line, sizeof line, file))
        if (strncmp(line, field, strlen(field)) == 0)
            kibibytes = strtoll(line + strlen(field), NULL, 10);
    (void)fclose(file);
    footprint_need(kibibytes >= 0, field);
    return 1024 * kibibytes;
}

/* All but shared memory: private pages, page tables, and its share of the files that it maps. */
static inline int64_t footprint_own_bytes(void) {
    return footprint_bytes("/proc/self/status", "RssAnon:") + footprint_bytes("/proc/self/status", "VmPTE:") +
           footprint_bytes("/proc/self/smaps_rollup", "Pss_File:");
}

static inline int footprint_mappings(void) {
    int count = 0;
    const char *path = "/proc/self/maps";
    FILE *file = fopen(path, "r");
    footprint_need(file, path);
    for (int character; (character = getc(file)) != EOF;)
        count += character == '\n';
    (void)fclose(file);
    return count;
}

struct descriptors {
    int count, connections;
    int64_t memory_file_bytes; /* all that files with no name hold, mapped here or not: the node's shared
                                  memory */
};

/* When both sides dial at once, a spare is there until its greeting is answered. It never gets keepalive. */
static inline bool footprint_is_connection(int fd) {
    struct sockaddr_storage peer = {0};
    int is_kept = 0;
    return getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){sizeof peer}) == 0 &&
           peer.ss_family != AF_UNIX &&
           getsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &is_kept, &(socklen_t){sizeof is_kept}) == 0 && is_kept;
}

static inline struct descriptors footprint_descriptors(void) {
    struct descriptors found = {0};
    DIR *folder = opendir("/proc/self/fd");
    footprint_need(folder, "/proc/self/fd");
    for (const struct dirent *entry; (entry = readdir(folder));) {
        struct stat status;
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (fd <= 2 || fd == dirfd(folder) || fstat(fd, &status) != 0)
            continue;
        found.count++;
        found.connections += footprint_is_connection(fd);
        found.memory_file_bytes +=
            S_ISREG(status.st_mode) && status.st_nlink == 0 ? 512 * status.st_blocks : 0;
    }
    closedir(folder);
    return found;
}
