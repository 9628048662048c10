#include "datatype/device_copy.h"

#include "base/memory.h"
#include "object/error.h"

#include <stdlib.h>

enum { PIPELINE_CHUNK_BYTES = 512 * 1024, REPACKING_BYTES = 16 * 1024 * 1024 };

struct device_cursor cursor_locate_any(struct cursor cursor) {
    struct datatype *type = cursor.type = cursor.type ? datatype_original(cursor.type) : NULL;
    if (type && datatype_is_contiguous(type, (cursor.bytes + type->size - 1) / type->size)) {
        cursor.base = address_add(cursor.base, type->true_lb);
        cursor.type = NULL;
    }
    struct cursor copy = cursor;
    struct iovec first = {0};
    cursor_runs(&copy, cursor_left(&cursor) > 0, &first, 1);
    return (struct device_cursor){cursor, first.iov_base ? device_holding(first.iov_base) : NULL};
}

struct device_cursor cursor_locate(struct cursor cursor) {
    return cursor_has_device_type(&cursor) ? cursor_locate_any(cursor) : (struct device_cursor){cursor, NULL};
}

struct mover {
    struct device_work *work;
    uint64_t base, other;
    unsigned move;
};

static bool add_runs(void *context, char *first, int64_t count, int64_t stride, int64_t block) {
    struct mover *mover = context;
    bool keeps_layout = mover->move & MOVE_KEEP_LAYOUT;
    uint64_t here = (uintptr_t)first, there = mover->other + (keeps_layout ? here - mover->base : 0);
    int64_t other_stride = keeps_layout ? stride : block;
    device_work_add_runs(mover->work,
                         mover->move & MOVE_UNPACK
                             ? (struct device_runs){here, there, stride, other_stride, block, count}
                             : (struct device_runs){there, here, other_stride, stride, block, count});
    mover->other += keeps_layout ? 0 : (uint64_t)(count * block);
    return !mover->work->error;
}

void device_work_move(struct device_work *work, const struct cursor *cursor, char *other, int64_t bytes,
                      unsigned move) {
    char *run = address_add(cursor->base, cursor->position);
    if (cursor->type) {
        cursor_visit(cursor, bytes, add_runs,
                     &(struct mover){work, (uintptr_t)cursor->base, (uintptr_t)other, move});
        device_work_launch_runs(work);
    } else if (move & MOVE_UNPACK) {
        device_work_copy(work, run, other, bytes);
    } else {
        device_work_copy(work, other, run, bytes);
    }
}

struct staging_chunk {
    struct device_work work; /* has no device until it is first needed */
    char *chunk;
};

struct device_pipeline {
    struct device_cursor buffer; /* at what the device has not been asked for yet */
    bool writes;
    int current;
    int64_t chunk_bytes, used; /* of the current half */
    struct staging_chunk halves[2];
};

static struct staging_chunk *current_half(struct device_pipeline *pipeline) {
    struct staging_chunk *half = &pipeline->halves[pipeline->current];
    if (!half->work.device) {
        device_work_begin(&half->work, pipeline->buffer.device);
        half->chunk = device_work_memory(&half->work, MEMORY_PINNED, pipeline->chunk_bytes);
    }
    return half;
}

/* Gives the current half to the device, and goes on to the other. */
static void swap_chunks(struct device_pipeline *pipeline) {
    struct cursor *cursor = &pipeline->buffer.cursor;
    int64_t bytes = min64(pipeline->used, cursor_left(cursor));
    if (bytes) {
        struct staging_chunk *half = current_half(pipeline);
        device_work_move(&half->work, cursor, half->chunk, bytes, pipeline->writes ? MOVE_UNPACK : MOVE_PACK);
        cursor->position += bytes;
    }
    pipeline->current = !pipeline->current;
}

struct device_pipeline *device_pipeline_open(struct device_cursor buffer, int64_t bytes, bool writes) {
    struct device_pipeline *pipeline = memory_zeroed(1, sizeof *pipeline);
    pipeline->buffer = buffer;
    pipeline->buffer.cursor.bytes = buffer.cursor.position + bytes;
    pipeline->writes = writes;
    pipeline->chunk_bytes = min64(bytes, PIPELINE_CHUNK_BYTES);
    if (!writes && buffer.device) {
        pipeline->used = pipeline->chunk_bytes;
        swap_chunks(pipeline);
    }
    return pipeline;
}

/* Where the host may read or write the next bytes, at most `*bytes` of them. NULL after an error. */
static char *next_pinned_bytes(struct device_pipeline *pipeline, int64_t *bytes) {
    if (pipeline->used == pipeline->chunk_bytes) {
        swap_chunks(pipeline);
        device_work_wait(&current_half(pipeline)->work);
        pipeline->used = 0;
    }
    struct staging_chunk *half = current_half(pipeline);
    *bytes = min64(*bytes, pipeline->chunk_bytes - pipeline->used);
    pipeline->used += *bytes;
    return half->work.error ? NULL : half->chunk + pipeline->used - *bytes;
}

void device_pipeline_move(struct device_pipeline *pipeline, struct cursor *host, int64_t bytes) {
    if (!pipeline->buffer.device) {
        cursor_copy(pipeline->writes ? &pipeline->buffer.cursor : host,
                    pipeline->writes ? host : &pipeline->buffer.cursor, bytes);
        return;
    }
    for (int64_t piece; (piece = bytes) > 0; bytes -= piece) {
        char *pinned = next_pinned_bytes(pipeline, &piece);
        if (!pinned)
            host->position += piece;
        else if (pipeline->writes)
            cursor_pack(host, pinned, piece);
        else
            cursor_unpack(host, pinned, piece);
    }
}

int device_pipeline_close(struct device_pipeline *pipeline) {
    int error = MPI_SUCCESS;
    if (pipeline->writes)
        swap_chunks(pipeline);
    for (int i = 0; i < 2; i++)
        if (pipeline->halves[i].work.device)
            error = first_error(error, device_work_end(&pipeline->halves[i].work));
    free(pipeline);
    return error;
}

/* A kernel on one device may not be able to reach the other. */
static int copy_through_host(struct device_cursor to, struct device_cursor from, int64_t bytes) {
    struct device_pipeline *out = device_pipeline_open(from, bytes, false),
                           *in = device_pipeline_open(to, bytes, true);
    for (int64_t piece; (piece = bytes) > 0; bytes -= piece) {
        char *pinned = next_pinned_bytes(out, &piece);
        if (!pinned)
            break;
        device_pipeline_move(in, &(struct cursor){pinned, NULL, 0, piece}, piece);
    }
    int error = device_pipeline_close(out);
    return first_error(error, device_pipeline_close(in));
}

static void repack(struct device_work *work, struct cursor to, struct cursor from, int64_t bytes) {
    char *packed = device_work_memory(work, MEMORY_ON_DEVICE, min64(bytes, REPACKING_BYTES));
    for (int64_t piece; packed && (piece = min64(bytes, REPACKING_BYTES)) > 0; bytes -= piece) {
        device_work_move(work, &from, packed, piece, MOVE_PACK);
        device_work_move(work, &to, packed, piece, MOVE_UNPACK);
        from.position += piece;
        to.position += piece;
    }
}

int device_cursor_copy(struct device_cursor to, struct device_cursor from, int64_t bytes) {
    if (!bytes)
        return MPI_SUCCESS;
    if (!from.device || !to.device) {
        struct device_pipeline *pipeline = device_pipeline_open(from.device ? from : to, bytes, !from.device);
        device_pipeline_move(pipeline, from.device ? &to.cursor : &from.cursor, bytes);
        return device_pipeline_close(pipeline);
    }
    if (to.device != from.device && (to.cursor.type || from.cursor.type))
        return copy_through_host(to, from, bytes);
    struct device_work work;
    device_work_begin(&work, to.device);
    if (!to.cursor.type)
        device_work_move(&work, &from.cursor, device_cursor_address(&to), bytes, MOVE_PACK);
    else if (!from.cursor.type)
        device_work_move(&work, &to.cursor, device_cursor_address(&from), bytes, MOVE_UNPACK);
    else
        repack(&work, to.cursor, from.cursor, bytes);
    return device_work_end(&work);
}
