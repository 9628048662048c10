/* Memory that the processes of a node can map, so that they copy it with no system call: this process's heap
 * (base/heap/heap.h), and blocks of the node's segment that a window has registered. Nothing here needs a
 * lock.
 *
 * A buffer's locator names a file and an offset in it, never an allocation. So a mapping of the file stays
 * right whatever is freed and reused in it, and nobody has to be told. */
#pragma once

#include "engine/peer/memory.h"

/* The locator of these bytes, or 0 unless all are mappable. Adding n to it gives that of the nth byte. */
uint64_t mappable_locate(const void *memory, int64_t bytes);

/* Where this process can load and store the bytes that a local peer, or itself, has located. NULL if it
 * cannot, which may differ between any two. The address holds while the peer's job is in use and MPI runs. */
void *mappable_reach(int peer, uint64_t locator, int64_t bytes);

/* Which of its owner's files a locator names. Whoever has reached some byte of a file reaches all before it.
 */
enum { MAPPABLE_FILES = 2 };
int mappable_file_of(uint64_t locator);

/* A short form, for a block of the heap: 0 if it lies too far in. */
uint32_t mappable_locate_line(const void *block);
uint64_t mappable_locator_of_line(uint32_t line);

/* For MPI_T: counts bytes that have come to this process through such addresses. */
void mappable_count(int64_t bytes);
int64_t mappable_bytes_moved(void);

/* A block of the heap, or NULL if the caller should take private memory. */
void *mappable_alloc(size_t bytes, size_t alignment);

/* A mapped block of a segment that holds users' memory. The caller fills in all but `snapshot`. */
struct mappable_block {
    char *memory;
    int owner;
    struct shared_block block;
    int64_t own_offset, own_bytes; /* the pages of which a forked child gets a copy */
    void *snapshot;
};

/* Unregistering one that is not registered does nothing. */
void mappable_register(struct mappable_block *block);
void mappable_unregister(struct mappable_block *block);
