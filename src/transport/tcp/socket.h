/* Sockets and their addresses. */
#pragma once

#include "base/basics.h"

#include <netinet/in.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { SOCKET_NAME_BYTES = 56, MOST_ADDRESSES = 8 };

union socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* As 10.0.0.1:4000 or [fd00::1]:4000. */
void socket_format(const union socket_address *address, char name[SOCKET_NAME_BYTES]);
void socket_name_peer(int fd, char name[SOCKET_NAME_BYTES]);

/* Reads names with commas between. Returns how many, or 0 if the text is anything else. */
int socket_parse_list(const char *text, union socket_address addresses[MOST_ADDRESSES]);

/* Listens on the addresses that the settings allow, as many as fit in `names`, and returns how many. For
 * none, errno says why, or is 0 if there is no interface. */
int socket_listen(int fds[MOST_ADDRESSES], char *names, size_t capacity, bool for_other_machines);

/* Sorts addresses on a subnet of this host first, and this host's own last. */
void socket_sort_by_proximity(union socket_address *addresses, int count);

/* Both return a descriptor that never blocks, or -1 with errno set. */
int socket_connect(const union socket_address *address);
int socket_accept(int listener);

/* Whether the socket is a local one, or its peer has a loopback address or the socket's own. */
bool socket_stays_on_host(int fd);

/* For an authenticated connection. */
void socket_tune(int fd);

/* For a connection that large payloads come by. */
void socket_widen_window(int fd);

/* Whether the peer's host has acknowledged nothing for most of TERN_NETWORK_TIMEOUT. */
bool socket_has_timed_out(int fd);

int socket_unread_bytes(int fd);
int socket_unacknowledged_bytes(int fd);
bool socket_peer_is_full(int fd);
void socket_acknowledge_now(int fd);

/* The C library's forms of these calls are cancellation points, which costs time, and a thread that was
 * cancelled in one would keep its locks. */

static inline ssize_t socket_send(int fd, struct iovec *parts, size_t count, int flags) {
    if (count == 1)
        return syscall(SYS_sendto, fd, parts->iov_base, parts->iov_len, MSG_NOSIGNAL | flags, NULL, 0);
    return syscall(SYS_sendmsg, fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = count},
                   MSG_NOSIGNAL | flags);
}

static inline ssize_t socket_receive(int fd, struct iovec *parts, size_t count) {
    if (count == 1)
        return syscall(SYS_recvfrom, fd, parts->iov_base, parts->iov_len, 0, NULL, NULL);
    return syscall(SYS_recvmsg, fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = count}, 0);
}

static inline int socket_poll(int epoll, struct epoll_event *events, int most) {
    return (int)syscall(SYS_epoll_pwait, epoll, events, most, 0, NULL, 0);
}
