/* Out-of-band sockets: the stream socket over which the leaders of two groups talk until they have an
 * intercommunicator. While a thread waits for a socket here, MPI's messages keep moving. */
#pragma once

#include "derive/bootstrap.h"

#include <poll.h>
#include <sys/un.h>

/* In place of a number of seconds. */
#define NO_TIME_LIMIT INT64_MAX

/* Waits a little for the descriptors, for longer each time, and makes progress. `interval` starts at 0. */
void oob_poll(struct pollfd *watched, int count, int64_t *interval);

/* Sends one block and receives one, at once. Returns an errno: ECONNRESET at the end of the stream. */
int oob_sendrecv(int fd, const void *mine, int64_t my_bytes, void *theirs, int64_t their_bytes,
                 int64_t seconds);

/* Makes an intercommunicator over the root's socket, which stays open. If the root has an error instead, all
 * fail with `error_class`, as they do if the socket breaks. */
int oob_intercomm(const struct bootstrap_group *bootstrap, int root, int fd, int error, int error_class,
                  struct comm **result);

/* Abstract, so it vanishes with its socket. */
struct sockaddr_un oob_local_address(const char *kind, uint64_t number);

/* Both give a socket, or -1 with errno set. The listener has `flags`, and the other does not block. */
int oob_listen_locally(struct sockaddr_un address, int flags);
int oob_connect_locally(struct sockaddr_un address);
