#include "comm/stream.h"

#include "base/memory.h"
#include "device/device.h"
#include "engine/progress/wait.h"
#include "object/error.h"
#include "transport/shm/segment.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static void stream_destroy(struct object *object) {
    struct stream *stream = container_of(object, struct stream, object);
    object_retire(object);
    lane_return_private(stream->lane);
    free(stream->queue);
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

/* Any other type is a hint that means nothing here. */
static int find_device_stream(struct info *info, struct stream *model) {
    const char *type = info_find(info, "type");
    if (!type || strcmp(type, "cudaStream_t") != 0)
        return MPI_SUCCESS;
    if (!info_find_hex(info, "value", &model->device_stream, sizeof model->device_stream))
        return error_new(MPI_ERR_INFO_VALUE,
                         "the info's type is cudaStream_t, but its key \"value\" does not "
                         "hold one; set it with MPIX_Info_set_hex");
    if (!device_is_supported(MPIX_GPU_SUPPORT_CUDA))
        return error_new(MPIX_ERR_STREAM,
                         "the info's type is cudaStream_t, but there is no CUDA driver with a "
                         "device, or TERN_GPU is off");
    return device_of_stream(model->device_stream, &model->device);
}

int stream_create(struct info *info, struct stream **stream) {
    struct stream model = {0};
    TRY(find_device_stream(info, &model));
    struct lane *lane = lane_take_private();
    if (!lane && errno != EBUSY)
        return error_new(MPI_ERR_NO_MEM, "there is no shared memory for the stream's lane: %s",
                         segment_failure_text(errno));
    if (!lane)
        return error_new(MPIX_ERR_STREAM, "every lane for streams is taken; free a stream, with its "
                                          "communicators, or let several communicators share one");
    *stream = memory_copy(&model, sizeof model);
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
