/* Copying to, from and between devices, in any layout. Every copy is complete when its function returns. */
#pragma once

#include "datatype/twin.h"

/* A cursor with no twin, and where its bytes are. */
struct located {
    struct cursor cursor;
    struct device *device; /* NULL for the host */
};

/* Asks the driver only if the cursor has a twin. */
struct located locate(struct cursor cursor);

/* Asks it in any case. */
struct located locate_unknown(struct cursor cursor);

static inline char *located_address(const struct located *run) {
    return address_add(run->cursor.base, run->cursor.position);
}

int located_copy(struct located to, struct located from, int64_t bytes);

enum device_move {
    MOVE_PACK = 0,
    MOVE_UNPACK = 1,
    MOVE_KEEP_LAYOUT = 2, /* the other side is not packed, but a buffer of the same type */
};

/* Adds to a work the copy between the cursor's next `bytes` and other memory that its device reaches. */
void device_work_move(struct device_work *work, const struct cursor *cursor, char *other, int64_t bytes,
                      unsigned move);

/* Takes the next `bytes` of a buffer out of a device, or puts them in, in pieces of any size. The device
 * fills or empties one pinned buffer while the host is busy with another. */
struct pipe;

struct pipe *pipe_open(struct located buffer, int64_t bytes, bool writes);
void pipe_move(struct pipe *pipe, struct cursor *host, int64_t bytes);
int pipe_close(struct pipe *pipe);
