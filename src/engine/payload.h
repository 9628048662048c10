/* Moving a message's data into and out of a ring, or other shared memory. */
#pragma once

#include "base/contest.h"
#include "base/copy.h"
#include "datatype/cursor.h"

enum { PAYLOAD_SMALLEST_PIECE = 4 * 1024 };

/* Where two cores share no cache, data crosses faster through memory than from one cache to the other. */
enum store_policy {
    STORES_CACHED,
    STORES_MEASURED,     /* whichever is faster: chiplets and virtual machines hide what they share */
    STORES_NON_TEMPORAL, /* between NUMA nodes */
};

struct payload_writer {
    enum store_policy policy;
    uint32_t bypasses;               /* since the last piece */
    struct contest contests[2];      /* for contiguous and for scattered data */
    const _Atomic float *read_costs; /* the reader's share, by stopwatch number less one */
};

/* How much to put, at most, in each packet of a message, so that both sides copy at once for most of it. */
int64_t payload_piece(const struct payload_writer *writer, const struct cursor *data);

/* Returns 0, or the number of a stopwatch on which the reader should time its own copy. */
int payload_write(struct payload_writer *writer, struct cursor *data, void *payload, int64_t bytes);

void payload_write_cached(struct cursor *data, void *payload, int64_t bytes);

/* A message went past the ring. Stores that were picked long ago would make the ring lose its next trial. */
void payload_note_bypass(struct payload_writer *writer);

/* Reads one of the pieces of `whole` bytes. Stores the nanoseconds that a byte took, unless `cost` is
 * NULL. */
void payload_read_piece(struct cursor *data, const void *payload, int64_t bytes, int64_t whole,
                        _Atomic float *cost);

ALWAYS_INLINE void payload_copy(void *to, const void *from, int64_t bytes) {
    if (likely(bytes <= 4 * (int64_t)CACHE_LINE))
        copy_bytes(to, from, (size_t)bytes);
    else
        copy_between_cores(to, from, (size_t)bytes);
}

static inline void payload_read(struct cursor *data, const void *payload, int64_t bytes) {
    if (data->type) {
        cursor_unpack(data, payload, bytes);
    } else {
        payload_copy(address_add(data->base, data->position), payload, bytes);
        data->position += bytes;
    }
}
