/* The driver's functions that the tests use, and what the test double adds to them. */
#pragma once

#include "../../src/device/cuda_api.h"

#include <stdbool.h>
#include <stdint.h>

enum { CU_MEM_ATTACH_GLOBAL = 1 };

#define TEST_FUNCTIONS(F)                                                     \
    CUDA_FUNCTIONS(F)                                                         \
    F(cuCtxSetCurrent, void *context)                                         \
    F(cuCtxGetCurrent, void **context)                                        \
    F(cuDevicePrimaryCtxReset_v2, int device)                                 \
    F(cuMemAllocManaged, cuda_address *address, size_t bytes, unsigned flags) \
    F(cuMemAllocAsync, cuda_address *address, size_t bytes, void *stream)     \
    F(cuMemcpy, cuda_address to, cuda_address from, size_t bytes)             \
    F(cuStreamDestroy_v2, void *stream)

/* The symbol `double_controls`. */
struct double_controls {
    _Atomic int64_t queries, copies, copy_kernels, reduction_kernels, handles_opened, handles_closed;
    _Atomic int64_t host_bytes;  /* moved to or from the host by work on a stream */
    _Atomic int64_t overlaps;    /* copies that were started while another had not finished */
    const char *_Atomic failing; /* the function that fails */
    _Atomic bool is_capturing, has_faulted;
};
