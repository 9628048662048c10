/* A place in the packed bytes of a user's buffer. User memory is touched only through these functions. */
#pragma once

#include "datatype/datatype.h"

#include <string.h>
#include <sys/uio.h>

/* A plain value, with no reference on the type: it may be copied, and `position` set to any byte. */
struct cursor {
    char *base;
    struct datatype *type; /* NULL when the bytes are one run, from `base` */
    int64_t position, bytes;
};

static inline struct cursor cursor_of_bytes(const void *memory, int64_t bytes) {
    return (struct cursor){(char *)memory, NULL, 0, bytes};
}

static inline struct cursor cursor_of(const void *buffer, int64_t count, struct datatype *type) {
    if (likely(datatype_is_contiguous(type, count)))
        return cursor_of_bytes(address_add(buffer, type->true_lb), count * type->size);
    return (struct cursor){(char *)buffer, type, 0, count * type->size};
}

static inline int64_t cursor_left(const struct cursor *cursor) {
    return cursor->bytes - cursor->position;
}

void cursor_pack_scattered(const struct cursor *cursor, void *packed, int64_t bytes);
void cursor_unpack_scattered(const struct cursor *cursor, const void *packed, int64_t bytes);

/* Each of these moves `bytes`, at most cursor_left, and advances. Pieces may split an element. */
static inline void cursor_pack(struct cursor *cursor, void *packed, int64_t bytes) {
    if (unlikely(cursor->type))
        cursor_pack_scattered(cursor, packed, bytes);
    else if (bytes)
        memcpy(packed, cursor->base + cursor->position, (size_t)bytes);
    cursor->position += bytes;
}

static inline void cursor_unpack(struct cursor *cursor, const void *packed, int64_t bytes) {
    if (unlikely(cursor->type))
        cursor_unpack_scattered(cursor, packed, bytes);
    else if (bytes)
        memcpy(cursor->base + cursor->position, packed, (size_t)bytes);
    cursor->position += bytes;
}

/* From one layout to another, with no full-size temporary. */
void cursor_copy(struct cursor *to, struct cursor *from, int64_t bytes);

/* Lists the runs of memory that hold the next `bytes`, in order, neighbours joined, and advances over them.
 * Stops early when `most` are listed. Returns how many. It touches no data, so the base may be any number: an
 * offset in a file, or an address in another process. */
int64_t cursor_runs(struct cursor *cursor, int64_t bytes, struct iovec *runs, int64_t most);

/* Is given `count` runs of `block` bytes, `stride` apart. Returns false to stop the walk. */
typedef bool cursor_visitor(void *context, char *first, int64_t count, int64_t stride, int64_t block);

/* Like cursor_runs, but keeps strided runs together, and does not advance. False if it was stopped. */
bool cursor_visit(const struct cursor *cursor, int64_t bytes, cursor_visitor *visit, void *context);
