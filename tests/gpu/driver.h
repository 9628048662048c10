/* The driver's functions that the tests use, and what the test double adds to them. */
#pragma once

#include "../../src/device/cuda_api.h"

#include <stdbool.h>
#include <stdint.h>

enum {
    CU_MEM_ATTACH_GLOBAL = 1,
    CU_MEM_ALLOCATION_TYPE_PINNED = 1,
    CU_MEM_LOCATION_TYPE_DEVICE = 1,
    CU_MEM_ACCESS_FLAGS_PROT_READWRITE = 3,
};

struct cuda_location {
    int type, id;
};

struct cuda_properties {
    int type, handle_types;
    struct cuda_location location;
    uint64_t unused[2];
};

struct cuda_access {
    struct cuda_location location;
    int flags;
};

#define TEST_FUNCTIONS(F)                                                                                 \
    CUDA_FUNCTIONS(F)                                                                                     \
    CUDA_LATER_FUNCTIONS(F)                                                                               \
    F(cuCtxSetCurrent, void *context)                                                                     \
    F(cuMemCreate, unsigned long long *handle, size_t bytes, const struct cuda_properties *properties,    \
      unsigned long long flags)                                                                           \
    F(cuMemAddressReserve, cuda_address *address, size_t bytes, size_t alignment, cuda_address hint,      \
      unsigned long long flags)                                                                           \
    F(cuMemMap, cuda_address address, size_t bytes, size_t offset, unsigned long long handle,             \
      unsigned long long flags)                                                                           \
    F(cuMemSetAccess, cuda_address address, size_t bytes, const struct cuda_access *access, size_t count) \
    F(cuDevicePrimaryCtxReset_v2, int device)                                                             \
    F(cuMemAllocManaged, cuda_address *address, size_t bytes, unsigned flags)                             \
    F(cuMemAllocAsync, cuda_address *address, size_t bytes, void *stream)                                 \
    F(cuMemcpy, cuda_address to, cuda_address from, size_t bytes)                                         \
    F(cuStreamDestroy_v2, void *stream)

/* The symbol `double_controls`. */
struct double_controls {
    _Atomic int64_t queries, copies, copy_kernels, reduction_kernels, handles_opened, handles_closed;
    _Atomic int64_t host_bytes;  /* moved to or from the host by work on a stream */
    _Atomic int64_t overlaps;    /* copies that were started while another had not finished */
    const char *_Atomic failing; /* the function that fails */
    _Atomic bool is_capturing, has_faulted;
};
