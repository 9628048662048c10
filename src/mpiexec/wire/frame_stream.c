#include "mpiexec/wire/frame_stream.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#define GREETING_START "\001Tern's mpiexec "
static const char greeting[] = GREETING_START TERN_RELEASE "\n";

enum { LARGEST_PAYLOAD = 1 << 30 };

/* Returns why the stream is of no use, or NULL. */
static const char *take_greeting(struct frame_stream *stream) {
    for (char *end; !stream->greeted && (end = memchr(stream->input.bytes, '\n', stream->input.length));) {
        const char *line = stream->input.bytes;
        size_t length = (size_t)(end + 1 - line);
        const char *start = memmem(line, length, GREETING_START, strlen(GREETING_START));
        size_t noise = start ? (size_t)(start - line) : length;
        fwrite(line, 1, noise, stderr);
        if (start && strncmp(start, greeting, strlen(greeting)) != 0)
            return "it runs another version of mpiexec";
        stream->greeted = start != NULL;
        buffer_drop(&stream->input, length);
    }
    return !stream->greeted && stream->input.length > MIB ? "what it sent is not from mpiexec" : NULL;
}

static const char *take_frames(struct frame_stream *stream) {
    struct tree_frame frame;
    while (frame_stream_is_open(stream) && stream->input.length >= sizeof frame) {
        memcpy(&frame, stream->input.bytes, sizeof frame);
        if (frame.kind >= FRAME_KIND_COUNT || frame.length > LARGEST_PAYLOAD)
            return "what it sent is garbled";
        size_t length = sizeof frame + frame.length + 1;
        if (stream->input.length < length)
            break;
        if (stream->input.bytes[length - 1] != '\n')
            return "what it sent is garbled";
        stream->received(stream, &frame, stream->input.bytes + sizeof frame);
        buffer_drop(&stream->input, length);
    }
    return NULL;
}

static void read_frames(struct watch *watch) {
    struct frame_stream *stream = container_of(watch, struct frame_stream, reader);
    ssize_t length = buffer_read(&stream->input, watch->fd, 256 * KIB);
    if (length < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    const char *cause = length <= 0 ? "the connection closed" : take_greeting(stream);
    if (!cause && stream->greeted) {
        stream->missed_heartbeats = 0;
        cause = take_frames(stream);
    }
    if (cause) {
        frame_stream_close(stream);
        if (stream->broken)
            stream->broken(stream, cause);
    }
}

void frame_stream_open(struct frame_stream *stream, int read_fd, int write_fd) {
    fcntl(read_fd, F_SETFL, O_NONBLOCK);
    fcntl(write_fd, F_SETFL, O_NONBLOCK);
    stream->reader = (struct watch){.fd = read_fd, .events = POLLIN, .ready = read_frames};
    watch_start(&stream->reader);
    outbox_open(&stream->outbox, write_fd);
    outbox_send(&stream->outbox, greeting, strlen(greeting));
}

/* A frame ends in a newline, because srun passes on only whole lines. */
void frame_stream_send(struct frame_stream *stream, const struct tree_frame *frame, const void *payload) {
    if (!frame_stream_is_open(stream))
        return;
    buffer_add(&stream->outbox.pending, frame, sizeof *frame);
    buffer_add(&stream->outbox.pending, payload, frame->length);
    outbox_send(&stream->outbox, "\n", 1);
}

void frame_stream_close(struct frame_stream *stream) {
    outbox_discard(&stream->outbox);
    watch_close(&stream->reader);
}
