/* A line: the stream socket on which the leaders of two groups meet. It is closed, or given back, once they
 * have an intercommunicator. While a thread waits for a socket here, MPI's messages keep moving. */
#pragma once

#include "derive/derive.h"

#include <poll.h>
#include <sys/un.h>

/* In place of a number of seconds. */
#define NO_TIME_LIMIT INT64_MAX

/* Waits a little for the descriptors, for longer each time, and makes progress. `interval` starts at 0. */
void oob_poll(struct pollfd *watched, int count, int64_t *interval);

/* Sends one block and receives one, at once. Returns an errno: ECONNRESET at the end of the stream. */
int oob_sendrecv(int fd, const void *mine, int64_t my_bytes, void *theirs, int64_t their_bytes,
                 int64_t seconds);

struct line {
    struct leader_conn bridge;
    int fd;
    int error_class; /* should it break */
};

struct line line_over(int fd, int error_class);

/* Abstract, so it vanishes with its socket. */
struct sockaddr_un oob_local_address(const char *kind, uint64_t number);
