/* Allocations and IPC handles. A device's memory is a memfd that is mapped elsewhere than at its address. */
#include "double.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum kind { FREED, DEVICE, POOL, MAPPED, IMPORTED, MANAGED, PINNED };

struct handle {
    uint64_t address, bytes, inode;
    int process, descriptor, ordinal;
};

struct allocation {
    struct allocation *next;
    enum kind kind, was;
    const struct context *context;
    uint64_t address, bytes, id;
    char *backing;
    struct handle handle;
    unsigned is_synchronous;
};

static struct allocation *allocations;
static uint64_t allocations_made;

static bool holds(const struct allocation *allocation, uint64_t address) {
    return allocation && allocation->kind != FREED && address - allocation->address < allocation->bytes;
}

static struct allocation *allocation_at(uint64_t address) {
    static struct allocation *recent[4];
    static unsigned turn;
    for (int i = 0; i < 4; i++)
        if (holds(recent[i], address))
            return recent[i];
    struct allocation *allocation = allocations;
    while (allocation && !holds(allocation, address))
        allocation = allocation->next;
    return recent[turn++ % 4] = allocation;
}

char *memory_reach(const struct context *context, uint64_t address, uint64_t bytes, bool by_kernel,
                   bool *is_host) {
    const struct allocation *allocation = allocation_at(address);
    if (!allocation)
        misuse("work on a stream touches %#lx, which is pageable or freed", address);
    if (bytes > allocation->address + allocation->bytes - address)
        misuse("%lu bytes at %#lx pass the end of their allocation", bytes, address);
    if (by_kernel && allocation->kind < MANAGED && allocation->context != context)
        misuse("a kernel touches memory of another device");
    *is_host = allocation->kind == PINNED;
    return allocation->backing + (address - allocation->address);
}

/* Takes the address of a freed allocation whenever it can, as the real one likes to. */
static struct allocation *allocation_new(enum kind kind, size_t bytes, int descriptor) {
    struct allocation *made = allocations;
    while (made && (made->kind != FREED || made->bytes != bytes || made->was != kind || kind >= MANAGED))
        made = made->next;
    char *backing = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (backing == MAP_FAILED)
        misuse("%zu bytes cannot be allocated", bytes);
    if (!made) {
        made = calloc(1, sizeof *made);
        made->next = allocations;
        made->address =
            (uintptr_t)(kind >= MANAGED ? backing
                                        : mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
        allocations = made;
    }
    *made = (struct allocation){
        made->next,        kind, kind, current_context(), made->address, bytes, ++allocations_made,
        .backing = backing};
    made->handle.descriptor = descriptor;
    return made;
}

static uint64_t inode_of(int descriptor) {
    struct stat status;
    return fstat(descriptor, &status) == 0 ? status.st_ino : 0;
}

static int allocate(enum kind kind, cuda_address *address, size_t bytes) {
    int descriptor = memfd_create("device", MFD_CLOEXEC);
    if (!bytes || ftruncate(descriptor, (off_t)bytes))
        misuse("%zu bytes cannot be allocated", bytes);
    struct allocation *made = allocation_new(kind, bytes, descriptor);
    made->handle = (struct handle){made->address, bytes,      inode_of(descriptor),
                                   getpid(),      descriptor, made->context->ordinal};
    memset(made->backing, 0xA5, bytes < 4096 ? bytes : 4096);
    *address = made->address;
    return 0;
}

static void release(struct allocation *allocation) {
    streams_finish_late_copies(NULL);
    if (allocation->kind >= MANAGED)
        mprotect(allocation->backing, allocation->bytes, PROT_NONE);
    else
        munmap(allocation->backing, allocation->bytes);
    if (allocation->kind != IMPORTED)
        close(allocation->handle.descriptor);
    allocation->kind = FREED;
}

/* The real ones also wait for the whole context. */
static int release_at(uint64_t address, unsigned kinds) {
    streams_wait_for_all(current_context());
    struct allocation *allocation = allocation_at(address);
    if (!allocation || allocation->address != address || !(kinds & 1U << allocation->kind))
        misuse("%#lx is freed, but no allocation of that kind starts there", address);
    release(allocation);
    return 0;
}

void memory_reset(const struct context *context) {
    for (struct allocation *allocation = allocations; allocation; allocation = allocation->next)
        if (allocation->kind != FREED && allocation->context == context)
            release(allocation);
}

int cuMemAlloc_v2(cuda_address *address, size_t bytes) {
    BEGIN_CALL();
    return allocate(DEVICE, address, bytes);
}

int cuMemAllocAsync(cuda_address *address, size_t bytes, void *stream) {
    BEGIN_CALL();
    (void)stream;
    return allocate(POOL, address, bytes);
}

/* The address stands for the memory from the start, so the other steps of a mapping have nothing to do. */
int cuMemAddressReserve(cuda_address *address, size_t bytes, size_t alignment, cuda_address hint,
                        unsigned long long flags) {
    BEGIN_CALL();
    return alignment || hint || flags ? INVALID_VALUE : allocate(MAPPED, address, bytes);
}

int cuMemCreate(unsigned long long *handle, size_t bytes, const struct cuda_properties *properties,
                unsigned long long flags) {
    BEGIN_CALL();
    *handle = bytes;
    return flags || properties->location.id != current_context()->ordinal ? INVALID_VALUE : 0;
}

int cuMemMap(cuda_address address, size_t bytes, size_t offset, unsigned long long handle,
             unsigned long long flags) {
    BEGIN_CALL();
    return !allocation_at(address) || handle != bytes || offset || flags ? INVALID_VALUE : 0;
}

int cuMemSetAccess(cuda_address address, size_t bytes, const struct cuda_access *access, size_t count) {
    BEGIN_CALL();
    return !allocation_at(address + bytes - 1) || count != 1 || !access->flags ? INVALID_VALUE : 0;
}

int cuMemAllocManaged(cuda_address *address, size_t bytes, unsigned flags) {
    BEGIN_CALL();
    return flags == CU_MEM_ATTACH_GLOBAL ? allocate(MANAGED, address, bytes) : INVALID_VALUE;
}

int cuMemHostAlloc(void **memory, size_t bytes, unsigned flags) {
    BEGIN_CALL();
    cuda_address address = 0;
    int result = flags & CU_MEMHOSTALLOC_PORTABLE ? allocate(PINNED, &address, bytes) : INVALID_VALUE;
    *memory = (void *)(uintptr_t)address;
    return result;
}

int cuMemFree_v2(cuda_address address) {
    BEGIN_CALL();
    return release_at(address, 1 << DEVICE | 1 << POOL | 1 << MANAGED);
}

int cuMemFreeHost(void *memory) {
    BEGIN_CALL();
    return release_at((uintptr_t)memory, 1 << PINNED);
}

/* As the reference allows, a copy to a device from there or from pageable memory only starts. */
static bool may_finish_late(const struct allocation *to, const struct allocation *from) {
    return to && to->kind != PINNED && !to->is_synchronous &&
           !(from && (from->kind == PINNED || from->is_synchronous)) &&
           !(current_context()->flags & CU_CTX_SYNC_MEMOPS);
}

int cuMemcpy(cuda_address to, cuda_address from, size_t bytes) {
    BEGIN_CALL();
    char *ends[] = {(char *)(uintptr_t)to, (char *)(uintptr_t)from};
    for (int i = 0; i < 2; i++)
        if (allocation_at((uintptr_t)ends[i]))
            ends[i] = memory_reach(current_context(), (uintptr_t)ends[i], bytes, false, &(bool){false});
    streams_finish_late_copies(current_context());
    if (may_finish_late(allocation_at(to), allocation_at(from)))
        stream_copy_late(ends[0], ends[1], bytes);
    else
        memcpy(ends[0], ends[1], bytes);
    return 0;
}

static void answer(const struct allocation *allocation, int attribute, void *value) {
    enum kind kind = allocation->kind;
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
        *(const void **)value = kind == POOL || kind == MAPPED ? NULL : allocation->context;
        break;
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        *(unsigned *)value = kind == FREED ? 0 : kind == PINNED ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
        break;
    case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
        *(unsigned *)value = allocation->is_synchronous;
        break;
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
        *(uint64_t *)value = allocation->id;
        break;
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
        *(unsigned *)value = kind == MANAGED;
        break;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        *(int *)value = kind == FREED ? -2 : allocation->context->ordinal;
        break;
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
        *(bool *)value = kind == DEVICE;
        break;
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
        *(uint64_t *)value = allocation->address;
        break;
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
        *(size_t *)value = allocation->bytes;
        break;
    default:
        misuse("the double has no pointer attribute %d", attribute);
    }
}

int cuPointerGetAttributes(unsigned count, int *attributes, void **values, cuda_address address) {
    double_controls.queries++;
    BEGIN_CALL();
    const struct allocation *allocation = allocation_at(address), none = {0};
    for (unsigned i = 0; i < count; i++)
        answer(allocation ? allocation : &none, attributes[i], values[i]);
    return 0;
}

int cuPointerSetAttribute(const void *value, int attribute, cuda_address address) {
    BEGIN_CALL();
    struct allocation *allocation = allocation_at(address);
    if (!allocation || attribute != CU_POINTER_ATTRIBUTE_SYNC_MEMOPS || allocation->kind == PINNED)
        misuse("that attribute cannot be set on %#llx", address);
    if (allocation->kind == MAPPED)
        return NOT_SUPPORTED;
    streams_finish_late_copies(NULL);
    allocation->is_synchronous = *(const unsigned *)value;
    return 0;
}

int cuIpcGetMemHandle(struct cuda_handle *handle, cuda_address start) {
    BEGIN_CALL();
    const struct allocation *allocation = allocation_at(start);
    if (!allocation || allocation->address != start || allocation->kind != DEVICE ||
        allocation->context != current_context())
        misuse("%#llx is not the start of what cuMemAlloc gave in the current context", start);
    *handle = (struct cuda_handle){{0}};
    memcpy(handle, &allocation->handle, sizeof allocation->handle);
    return 0;
}

int cuIpcOpenMemHandle_v2(cuda_address *start, struct cuda_handle opaque, unsigned flags) {
    BEGIN_CALL();
    struct handle handle;
    memcpy(&handle, &opaque, sizeof handle);
    if (flags != CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS || handle.process == getpid())
        misuse("a handle is opened with the wrong flags, or by its own process");
    for (const struct allocation *open = allocations; open; open = open->next)
        if (open->kind == IMPORTED && open->handle.process == handle.process &&
            open->context == current_context() && open->handle.address == handle.address)
            misuse("a handle is opened while one for the same address is open");
    if (handle.ordinal != current_context()->ordinal)
        return PEER_ACCESS_UNSUPPORTED;
    char path[64];
    (void)snprintf(path, sizeof path, "/proc/%d/fd/%d", handle.process, handle.descriptor);
    int descriptor = open(path, O_RDWR | O_CLOEXEC);
    if (inode_of(descriptor) != handle.inode)
        misuse("a handle is opened whose memory has been freed");
    struct allocation *made = allocation_new(IMPORTED, handle.bytes, descriptor);
    close(descriptor);
    made->handle = handle;
    *start = made->address;
    double_controls.handles_opened++;
    return 0;
}

int cuIpcCloseMemHandle(cuda_address start) {
    BEGIN_CALL();
    double_controls.handles_closed++;
    return release_at(start, 1 << IMPORTED);
}
