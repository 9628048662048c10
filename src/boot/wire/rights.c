#include "boot/wire/rights.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { PAIR_BYTES = 2 * sizeof(int) };

struct rights_message {
    struct msghdr header;
    struct iovec part;
    int number;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(PAIR_BYTES)];
};

static void prepare(struct rights_message *message, int number) {
    *message = (struct rights_message){.part = {&message->number, sizeof number}, .number = number};
    message->header = (struct msghdr){.msg_iov = &message->part,
                                      .msg_iovlen = 1,
                                      .msg_control = message->control,
                                      .msg_controllen = sizeof message->control};
}

void rights_send(int connection, int number, const int fds[2]) {
    struct rights_message message;
    prepare(&message, number);
    struct cmsghdr *rights = CMSG_FIRSTHDR(&message.header);
    *rights =
        (struct cmsghdr){.cmsg_len = CMSG_LEN(PAIR_BYTES), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    if (fds)
        memcpy(CMSG_DATA(rights), fds, PAIR_BYTES);
    else
        message.header.msg_controllen = 0;
    sendmsg(connection, &message.header, MSG_NOSIGNAL | MSG_DONTWAIT);
}

bool rights_receive(int connection, int *number, int fds[2]) {
    struct rights_message message;
    ssize_t received;
    prepare(&message, 0);
    while ((received = recvmsg(connection, &message.header, MSG_CMSG_CLOEXEC)) < 0 && errno == EINTR) {
    }
    if (received != sizeof message.number)
        return false;
    struct cmsghdr *rights = CMSG_FIRSTHDR(&message.header);
    *number = message.number;
    fds[0] = fds[1] = -1;
    if (rights && rights->cmsg_len == CMSG_LEN(PAIR_BYTES))
        memcpy(fds, CMSG_DATA(rights), PAIR_BYTES);
    return true;
}

bool rights_is_same_user(int connection) {
    struct ucred other;
    socklen_t length = sizeof other;
    return getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &other, &length) == 0 && other.uid == geteuid();
}
