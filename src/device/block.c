/* Pools of pinned and device memory. Blocks come in powers of two, and go back to the driver only when it
 * runs out, and at finalization. */
#include "base/memory.h"
#include "device/vendor.h"
#include "object/error.h"

#include <stdlib.h>

enum { SMALLEST_BLOCK = 4096 };

static struct device_block *take_idle(struct device *device, enum device_memory kind, int64_t bytes) {
    pthread_mutex_lock(&device->lock);
    struct device_block **place = &device->idle_blocks;
    while (*place && ((*place)->kind != kind || (*place)->bytes != bytes))
        place = &(*place)->next;
    struct device_block *block = *place;
    if (block)
        *place = block->next;
    pthread_mutex_unlock(&device->lock);
    return block;
}

int device_block_take(struct device *device, enum device_memory kind, int64_t bytes,
                      struct device_block **chain) {
    int64_t size = SMALLEST_BLOCK;
    while (size < bytes && size <= INT64_MAX / 2)
        size *= 2;
    struct device_block *block = take_idle(device, kind, size);
    if (!block) {
        void *memory;
        if (vendor_allocate(device->context, kind, size, &memory)) {
            device_free_idle_blocks(device);
            TRY(vendor_allocate(device->context, kind, size, &memory));
        }
        block = memory_alloc(sizeof *block);
        *block = (struct device_block){NULL, device, kind, memory, size, allocation_id(memory)};
        devices_free_pools_at_finalize();
    }
    block->next = *chain;
    *chain = block;
    return MPI_SUCCESS;
}

void device_blocks_give(struct device_block *chain) {
    for (struct device_block *block = chain, *next; block; block = next) {
        struct device *device = block->device;
        next = block->next;
        pthread_mutex_lock(&device->lock);
        block->next = device->idle_blocks;
        device->idle_blocks = block;
        pthread_mutex_unlock(&device->lock);
    }
}

void device_free_idle_blocks(struct device *device) {
    pthread_mutex_lock(&device->lock);
    struct device_block *idle = device->idle_blocks;
    device->idle_blocks = NULL;
    pthread_mutex_unlock(&device->lock);
    for (struct device_block *block = idle, *next; block; block = next) {
        next = block->next;
        if (block->id && allocation_id(block->memory) == block->id)
            vendor_release(device->context, block->kind, block->memory);
        free(block);
    }
}
