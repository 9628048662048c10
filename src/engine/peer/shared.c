#include "boot/boot.h"
#include "engine/peer/memory.h"
#include "engine/peer/table.h"

#include <errno.h>
#include <sys/mman.h>

void *shared_alloc(int64_t bytes, struct shared_block *block) {
    block->bytes = max64(bytes, 1);
    block->offset = segment_allocate(own_segment, block->bytes);
    void *memory = block->offset < 0 ? NULL : shared_map(job.rank, *block);
    if (!memory && block->offset >= 0) {
        int failure = errno;
        shared_free(job.rank, *block);
        errno = failure;
    }
    return memory;
}

void *shared_map(int owner, struct shared_block block) {
    return segment_map(peer_place(owner).segment, block.offset, block.bytes);
}

void shared_unmap(void *memory, struct shared_block block) {
    munmap(memory, (size_t)block.bytes);
}

void shared_free(int owner, struct shared_block block) {
    segment_deallocate(peer_place(owner).segment, block.offset, block.bytes);
}
