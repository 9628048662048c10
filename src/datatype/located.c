#include "datatype/located.h"

#include "base/memory.h"
#include "object/error.h"

#include <stdlib.h>

enum { PIPE_CHUNK_BYTES = 512 * 1024, REPACKING_BYTES = 16 * 1024 * 1024 };

struct located locate_unknown(struct cursor cursor) {
    struct datatype *type = cursor.type = cursor.type ? datatype_original(cursor.type) : NULL;
    if (type && datatype_is_contiguous(type, (cursor.bytes + type->size - 1) / type->size)) {
        cursor.base = address_add(cursor.base, type->true_lb);
        cursor.type = NULL;
    }
    struct cursor copy = cursor;
    struct iovec first = {0};
    cursor_runs(&copy, cursor_left(&cursor) > 0, &first, 1);
    return (struct located){cursor, first.iov_base ? device_holding(first.iov_base) : NULL};
}

struct located locate(struct cursor cursor) {
    return cursor_has_twin(&cursor) ? locate_unknown(cursor) : (struct located){cursor, NULL};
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

struct pipe {
    struct located buffer; /* at what the device has not been asked for yet */
    bool writes;
    int current;
    int64_t chunk_bytes, used; /* of the current half */
    struct staging_chunk halves[2];
};

static struct staging_chunk *current_half(struct pipe *pipe) {
    struct staging_chunk *half = &pipe->halves[pipe->current];
    if (!half->work.device) {
        device_work_begin(&half->work, pipe->buffer.device);
        half->chunk = device_work_memory(&half->work, MEMORY_PINNED, pipe->chunk_bytes);
    }
    return half;
}

/* Gives the current half to the device, and goes on to the other. */
static void pipe_turn(struct pipe *pipe) {
    struct cursor *cursor = &pipe->buffer.cursor;
    int64_t bytes = min64(pipe->used, cursor_left(cursor));
    if (bytes) {
        struct staging_chunk *half = current_half(pipe);
        device_work_move(&half->work, cursor, half->chunk, bytes, pipe->writes ? MOVE_UNPACK : MOVE_PACK);
        cursor->position += bytes;
    }
    pipe->current = !pipe->current;
}

struct pipe *pipe_open(struct located buffer, int64_t bytes, bool writes) {
    struct pipe *pipe = memory_zeroed(1, sizeof *pipe);
    pipe->buffer = buffer;
    pipe->buffer.cursor.bytes = buffer.cursor.position + bytes;
    pipe->writes = writes;
    pipe->chunk_bytes = min64(bytes, PIPE_CHUNK_BYTES);
    if (!writes && buffer.device) {
        pipe->used = pipe->chunk_bytes;
        pipe_turn(pipe);
    }
    return pipe;
}

/* Where the host may read or write the next bytes, at most `*bytes` of them. NULL after an error. */
static char *pipe_next(struct pipe *pipe, int64_t *bytes) {
    if (pipe->used == pipe->chunk_bytes) {
        pipe_turn(pipe);
        device_work_wait(&current_half(pipe)->work);
        pipe->used = 0;
    }
    struct staging_chunk *half = current_half(pipe);
    *bytes = min64(*bytes, pipe->chunk_bytes - pipe->used);
    pipe->used += *bytes;
    return half->work.error ? NULL : half->chunk + pipe->used - *bytes;
}

void pipe_move(struct pipe *pipe, struct cursor *host, int64_t bytes) {
    if (!pipe->buffer.device) {
        cursor_copy(pipe->writes ? &pipe->buffer.cursor : host, pipe->writes ? host : &pipe->buffer.cursor,
                    bytes);
        return;
    }
    for (int64_t piece; (piece = bytes) > 0; bytes -= piece) {
        char *pinned = pipe_next(pipe, &piece);
        if (!pinned)
            host->position += piece;
        else if (pipe->writes)
            cursor_pack(host, pinned, piece);
        else
            cursor_unpack(host, pinned, piece);
    }
}

int pipe_close(struct pipe *pipe) {
    int error = MPI_SUCCESS;
    if (pipe->writes)
        pipe_turn(pipe);
    for (int i = 0; i < 2; i++)
        if (pipe->halves[i].work.device)
            error = first_error(error, device_work_end(&pipe->halves[i].work));
    free(pipe);
    return error;
}

/* A kernel on one device may not be able to reach the other. */
static int copy_through_host(struct located to, struct located from, int64_t bytes) {
    struct pipe *out = pipe_open(from, bytes, false), *in = pipe_open(to, bytes, true);
    for (int64_t piece; (piece = bytes) > 0; bytes -= piece) {
        char *pinned = pipe_next(out, &piece);
        if (!pinned)
            break;
        pipe_move(in, &(struct cursor){pinned, NULL, 0, piece}, piece);
    }
    int error = pipe_close(out);
    return first_error(error, pipe_close(in));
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

int located_copy(struct located to, struct located from, int64_t bytes) {
    if (!bytes)
        return MPI_SUCCESS;
    if (!from.device || !to.device) {
        struct pipe *pipe = pipe_open(from.device ? from : to, bytes, !from.device);
        pipe_move(pipe, from.device ? &to.cursor : &from.cursor, bytes);
        return pipe_close(pipe);
    }
    if (to.device != from.device && (to.cursor.type || from.cursor.type))
        return copy_through_host(to, from, bytes);
    struct device_work work;
    device_work_begin(&work, to.device);
    if (!to.cursor.type)
        device_work_move(&work, &from.cursor, located_address(&to), bytes, MOVE_PACK);
    else if (!from.cursor.type)
        device_work_move(&work, &to.cursor, located_address(&from), bytes, MOVE_UNPACK);
    else
        repack(&work, to.cursor, from.cursor, bytes);
    return device_work_end(&work);
}
