#include "comm/stream.h"

#include "base/memory.h"
#include "engine/wait.h"
#include "object/error.h"

#include <stdlib.h>

static void stream_destroy(struct object *object) {
    struct stream *stream = container_of(object, struct stream, object);
    object_retire(object);
    lane_return_private(stream->lane);
    free(stream);
}

static const struct object_class stream_class = {.kind = KIND_STREAM, .destroy = stream_destroy};

struct stream *stream_retain(struct stream *stream) {
    if (stream)
        object_retain(&stream->object);
    return stream;
}

void stream_release(struct stream *stream) {
    if (stream)
        object_release(&stream->object);
}

int stream_create(struct stream **stream) {
    struct lane *lane = lane_take_private();
    if (!lane)
        return error_new(MPIX_ERR_STREAM, "every lane for streams is taken; free a stream, with its "
                                          "communicators, or let several communicators share one");
    *stream = memory_zeroed(1, sizeof **stream);
    (*stream)->lane = lane;
    object_init(&(*stream)->object, &stream_class);
    return MPI_SUCCESS;
}

int stream_free(struct stream *stream) {
    stream_release(stream);
    return MPI_SUCCESS;
}

int stream_progress(struct stream *stream) {
    progress_poll(stream_lane(stream));
    return MPI_SUCCESS;
}
