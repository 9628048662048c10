/* The driver contexts in which the program's memory has been found. They are never freed. */
#include "base/memory.h"
#include "device/vendor.h"
#include "object/finalize.h"

static struct device *_Atomic devices;
static pthread_mutex_t adding = PTHREAD_MUTEX_INITIALIZER;
_Thread_local int device_failure;

static struct device *device_numbered(uint64_t context_id) {
    struct device *device = load_acquire(&devices);
    while (device && device->context_id != context_id)
        device = device->next;
    return device;
}

struct device *device_of_allocation(const struct allocation *allocation) {
    struct device *device = device_numbered(allocation->context_id);
    if (likely(device))
        return device;
    pthread_mutex_lock(&adding);
    if (!(device = device_numbered(allocation->context_id))) {
        device = memory_zeroed(1, sizeof *device);
        device->next = load_relaxed(&devices);
        device->context = allocation->context;
        device->context_id = allocation->context_id;
        pthread_mutex_init(&device->lock, NULL);
        store_release(&devices, device);
    }
    pthread_mutex_unlock(&adding);
    return device;
}

static void free_pools(void) {
    for (struct device *device = load_acquire(&devices); device; device = device->next)
        device_free_idle_blocks(device);
}

void devices_free_pools_at_finalize(void) {
    static struct finalize_hook hook = {.stage = FINALIZE_RELEASE, .run = free_pools};
    finalize_hook_add(&hook);
}

bool device_knows(const void *address) {
    struct allocation allocation;
    return vendor_inspect(address, &allocation);
}

struct device *device_holding(const void *address) {
    struct allocation allocation;
    return vendor_inspect(address, &allocation) && !allocation.is_pinned ? device_of_allocation(&allocation)
                                                                         : NULL;
}

uint64_t allocation_id(const void *address) {
    struct allocation allocation;
    return vendor_inspect(address, &allocation) ? allocation.id : 0;
}

_Atomic bool device_needs_programs_threads;

void device_note_failure(int error) {
    if (!device_failure)
        device_failure = error;
}
