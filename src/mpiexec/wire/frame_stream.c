#include "mpiexec/wire/frame_stream.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#define GREETING_START "\001Tern's mpiexec "
static const char greeting[] = GREETING_START TERN_RELEASE "\n";

enum { LARGEST_PAYLOAD = 1 << 30 };

/* Returns why the link is of no use, or NULL. */
static const char *take_greeting(struct link *link) {
    for (char *end; !link->greeted && (end = memchr(link->input.bytes, '\n', link->input.length));) {
        const char *line = link->input.bytes;
        size_t length = (size_t)(end + 1 - line);
        const char *start = memmem(line, length, GREETING_START, strlen(GREETING_START));
        size_t noise = start ? (size_t)(start - line) : length;
        fwrite(line, 1, noise, stderr);
        if (start && strncmp(start, greeting, strlen(greeting)) != 0)
            return "it runs another version of mpiexec";
        link->greeted = start != NULL;
        buffer_drop(&link->input, length);
    }
    return !link->greeted && link->input.length > MIB ? "what it sent is not from mpiexec" : NULL;
}

static const char *take_frames(struct link *link) {
    struct frame frame;
    while (link_is_open(link) && link->input.length >= sizeof frame) {
        memcpy(&frame, link->input.bytes, sizeof frame);
        if (frame.kind < 0 || frame.kind >= FRAME_KIND_COUNT || frame.length > LARGEST_PAYLOAD)
            return "what it sent is garbled";
        size_t length = sizeof frame + frame.length + 1;
        if (link->input.length < length)
            break;
        if (link->input.bytes[length - 1] != '\n')
            return "what it sent is garbled";
        link->received(link, &frame, link->input.bytes + sizeof frame);
        buffer_drop(&link->input, length);
    }
    return NULL;
}

static void link_read(struct watch *watch) {
    struct link *link = container_of(watch, struct link, reader);
    ssize_t length = buffer_read(&link->input, watch->fd, 256 * KIB);
    if (length < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    const char *cause = length <= 0 ? "the connection closed" : take_greeting(link);
    if (!cause && link->greeted) {
        link->silent_pulses = 0;
        cause = take_frames(link);
    }
    if (cause) {
        link_close(link);
        link->broken(link, cause);
    }
}

void link_open(struct link *link, int read_fd, int write_fd) {
    fcntl(read_fd, F_SETFL, O_NONBLOCK);
    fcntl(write_fd, F_SETFL, O_NONBLOCK);
    link->reader = (struct watch){.fd = read_fd, .events = POLLIN, .ready = link_read};
    watch_start(&link->reader);
    outbox_open(&link->outbox, write_fd);
    outbox_send(&link->outbox, greeting, strlen(greeting));
}

/* A frame ends in a newline, because srun passes on only whole lines. */
void link_send(struct link *link, const struct frame *frame, const void *payload) {
    if (!link_is_open(link))
        return;
    buffer_add(&link->outbox.pending, frame, sizeof *frame);
    buffer_add(&link->outbox.pending, payload, frame->length);
    outbox_send(&link->outbox, "\n", 1);
}

void link_close(struct link *link) {
    outbox_discard(&link->outbox);
    watch_close(&link->reader);
}
