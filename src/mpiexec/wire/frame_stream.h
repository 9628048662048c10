/* Frames over a byte stream: the standard input and output of ssh or srun. That channel is already
 * authenticated, so mpiexec listens on no port. */
#pragma once

#include "mpiexec/wire/frame.h"
#include "mpiexec/util/loop.h"

struct link {
    void (*received)(struct link *link, const struct frame *frame, const char *payload);
    void (*broken)(struct link *link, const char *cause); /* it is closed by then */
    struct watch reader;
    struct outbox outbox;
    struct buffer input;
    bool greeted;
    int silent_pulses; /* anything that arrives resets it */
};

/* Each side greets first. Whatever comes before the greeting, such as a login script's output, goes to
 * stderr. */
void link_open(struct link *link, int read_fd, int write_fd);
void link_send(struct link *link, const struct frame *frame, const void *payload);
void link_close(struct link *link);

static inline bool link_is_open(const struct link *link) {
    return link->reader.fd >= 0;
}
