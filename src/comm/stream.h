/* Streams: each owns a lane, which makes progress only in calls that name the stream or one of its
 * communicators. NULL stands for MPIX_STREAM_NULL. */
#pragma once

#include "engine/engine.h"
#include "object/info.h"

struct stream {
    struct object object;
    struct lane *lane;
    struct device *device; /* if it was made from a CUDA stream */
    void *device_stream;
    struct stream_queue *queue; /* see stream/queue.h; it goes to free() */
};

static inline struct lane *stream_lane(const struct stream *stream) {
    return stream ? stream->lane : lane_first();
}

/* Returns `stream`. */
struct stream *stream_retain(struct stream *stream);
void stream_release(struct stream *stream);

int stream_create(struct info *info, struct stream **stream);

/* The lane stays taken until the stream's communicators, hooks and progress thread are gone too. */
int stream_free(struct stream *stream);

int stream_progress(struct stream *stream);
