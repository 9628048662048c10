/* The copy policy: how data goes from one process to another on a node. Messages and collectives share it.
 *
 * Small copies go through shared memory with cached stores, or non-temporal ones between NUMA nodes. From
 * 8 KiB no rule holds. Where the cores share a cache, copying twice beats the kernel's single copy,
 * and between caches it loses to non-temporal stores or to that copy. A virtual machine does not say which
 * cores it runs on, and moves. So the three methods are timed, for each doubling of size, and a sender times
 * the stores for its eager data. docs/performance.md has the gains. */
#pragma once

#include "base/cpu/copy.h"
#include "datatype/cursor.h"
#include "engine/copy/autotuner.h"

enum copy_method {
    COPY_CACHED,
    COPY_NON_TEMPORAL,
    COPY_CMA,
};

enum { COPY_SMALLEST_PIECE = 4 * 1024, COPY_SIZE_CLASSES = 12 };

/* For one kind of copy between the same processes. Valid as zeros. */
struct copy_policy {
    struct autotuner by_size[COPY_SIZE_CLASSES];
};

struct autotuner *copy_autotuner(struct copy_policy *policy, int64_t bytes);

enum copy_method copy_choose(struct copy_policy *policy, int64_t bytes, bool cma_is_usable);
void copy_record(struct copy_policy *policy, int64_t bytes, enum copy_method method,
                 float nanoseconds_per_byte);

/* The stores for copies to a local peer, as far as the topology tells. */
enum copy_method copy_stores_for(int peer);

/* For a writer that hears nothing from its reader, and so times only its own stores. */
struct store_turn {
    enum copy_method stores;
    int64_t began; /* 0 unless the turn is timed, and wants copy_end_stores */
};

struct store_turn copy_begin_stores(struct autotuner *tuner, int64_t bytes);
void copy_end_stores(struct autotuner *tuner, struct store_turn turn, int64_t bytes);

/* How much of a message to copy at a time, so that both sides copy at once for most of it. */
int64_t copy_piece_bytes(int64_t whole, enum copy_method stores);

/* Packs `bytes` into shared memory, and advances the cursor. For non-temporal stores `to` starts a line. */
void copy_in(void *to, struct cursor *data, int64_t bytes, enum copy_method stores);

/* Unpacks `bytes` from shared memory, and advances the cursor. They are part of a copy of `whole` bytes. */
void copy_out(struct cursor *data, const void *from, int64_t bytes, int64_t whole);

/* For contiguous bytes that another core has just written, or is about to read. */
ALWAYS_INLINE void copy_shared(void *to, const void *from, int64_t bytes) {
    if (likely(bytes <= 4 * (int64_t)CACHE_LINE))
        copy_bytes(to, from, (size_t)bytes);
    else
        copy_between_cores(to, from, (size_t)bytes);
}
