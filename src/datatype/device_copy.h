/* Copying to, from and between devices, in any layout. Every copy is complete when its function returns. */
#pragma once

#include "datatype/device_type.h"

/* A cursor with no device datatype, and where its bytes are. */
struct device_cursor {
    struct cursor cursor;
    struct device *device; /* NULL for the host */
};

/* Asks the driver only if the cursor has a device datatype. */
struct device_cursor cursor_locate(struct cursor cursor);

/* Asks it in any case. */
struct device_cursor cursor_locate_any(struct cursor cursor);

static inline char *device_cursor_address(const struct device_cursor *run) {
    return address_add(run->cursor.base, run->cursor.position);
}

int device_cursor_copy(struct device_cursor to, struct device_cursor from, int64_t bytes);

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
struct device_pipeline;

struct device_pipeline *device_pipeline_open(struct device_cursor buffer, int64_t bytes, bool writes);
void device_pipeline_move(struct device_pipeline *pipeline, struct cursor *host, int64_t bytes);
int device_pipeline_close(struct device_pipeline *pipeline);
