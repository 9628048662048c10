/* How `compare` drives a job. Each rank connects to it and sleeps until it gets a line, so that the jobs of
 * several libraries can stay alive and take turns within milliseconds. */
#pragma once

#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* Returns -1 for a job that was started by hand. */
static inline int link_open(void) {
    const char *path = getenv("BENCH_SOCKET");
    if (!path)
        return -1;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    (void)snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    int link = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    MPI_Barrier(MPI_COMM_WORLD);
    if (link < 0 || connect(link, (struct sockaddr *)&address, sizeof address)) {
        perror(path);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    return link;
}

/* Returns false when there are no more. */
static inline bool link_next(int link, char *line, size_t capacity) {
    ssize_t length = read(link, line, capacity - 1);
    line[length > 0 ? length : 0] = 0;
    return length > 0;
}

static inline void link_answer(int link, double seconds) {
    (void)dprintf(link, "%.1f", seconds * 1e9);
}
