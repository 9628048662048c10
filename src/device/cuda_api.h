/* The part of the CUDA driver's interface that Tern uses, so that building needs no toolkit. Contexts,
 * streams, modules and functions are plain pointers here. Every function returns a CUresult. */
#pragma once

#include <stddef.h>

typedef unsigned long long cuda_address;

struct cuda_handle {
    char reserved[64];
};

enum {
    CUDA_ERROR_OUT_OF_MEMORY = 2,
    CUDA_ERROR_INVALID_CONTEXT = 201,

    CU_POINTER_ATTRIBUTE_CONTEXT = 1,
    CU_POINTER_ATTRIBUTE_MEMORY_TYPE = 2,
    CU_POINTER_ATTRIBUTE_SYNC_MEMOPS = 6,
    CU_POINTER_ATTRIBUTE_BUFFER_ID = 7,
    CU_POINTER_ATTRIBUTE_IS_MANAGED = 8,
    CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL = 9,
    CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE = 10,
    CU_POINTER_ATTRIBUTE_RANGE_START_ADDR = 11,
    CU_POINTER_ATTRIBUTE_RANGE_SIZE = 12,

    CU_MEMORYTYPE_HOST = 1,
    CU_MEMORYTYPE_DEVICE = 2,
    CU_MEMHOSTALLOC_PORTABLE = 1,
    CU_MEMHOSTALLOC_DEVICEMAP = 2,
    CU_CTX_MAP_HOST = 8,
    CU_CTX_SYNC_MEMOPS = 128,
    CU_STREAM_NON_BLOCKING = 1,
    CU_STREAM_WAIT_VALUE_EQ = 1,
    CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS = 1,
};

#define CUDA_STREAM_PER_THREAD ((void *)2)

/* Each by the name of its symbol, which has a version where cuda.h gives it one by a macro. */
#define CUDA_FUNCTIONS(F)                                                                                  \
    F(cuInit, unsigned flags)                                                                              \
    F(cuGetErrorName, int result, const char **name)                                                       \
    F(cuGetErrorString, int result, const char **text)                                                     \
    F(cuDeviceGetCount, int *count)                                                                        \
    F(cuDeviceGet, int *device, int ordinal)                                                               \
    F(cuDevicePrimaryCtxRetain, void **context, int device)                                                \
    F(cuCtxPushCurrent_v2, void *context)                                                                  \
    F(cuCtxPopCurrent_v2, void **context)                                                                  \
    F(cuCtxGetCurrent, void **context)                                                                     \
    F(cuCtxGetFlags, unsigned *flags)                                                                      \
    F(cuCtxGetId, void *context, unsigned long long *id)                                                   \
    F(cuPointerGetAttributes, unsigned count, int *attributes, void **values, cuda_address address)        \
    F(cuPointerSetAttribute, const void *value, int attribute, cuda_address address)                       \
    F(cuMemAlloc_v2, cuda_address *address, size_t bytes)                                                  \
    F(cuMemFree_v2, cuda_address address)                                                                  \
    F(cuMemHostAlloc, void **memory, size_t bytes, unsigned flags)                                         \
    F(cuMemFreeHost, void *memory)                                                                         \
    F(cuMemcpyAsync, cuda_address to, cuda_address from, size_t bytes, void *stream)                       \
    F(cuStreamCreate, void **stream, unsigned flags)                                                       \
    F(cuStreamSynchronize, void *stream)                                                                   \
    F(cuStreamGetCtx, void *stream, void **context)                                                        \
    F(cuStreamIsCapturing, void *stream, int *status)                                                      \
    F(cuStreamWaitValue32_v2, void *stream, cuda_address address, unsigned value, unsigned flags)          \
    F(cuStreamAddCallback, void *stream, void (*run)(void *, int, void *), void *argument, unsigned flags) \
    F(cuModuleLoadData, void **module, const void *image)                                                  \
    F(cuModuleGetFunction, void **function, void *module, const char *name)                                \
    F(cuLaunchKernel, void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, \
      unsigned block_y, unsigned block_z, unsigned shared_bytes, void *stream, void **arguments,           \
      void **extra)                                                                                        \
    F(cuIpcGetMemHandle, struct cuda_handle *handle, cuda_address start)                                   \
    F(cuIpcOpenMemHandle_v2, cuda_address *start, struct cuda_handle handle, unsigned flags)               \
    F(cuIpcCloseMemHandle, cuda_address start)

/* The driver of CUDA 12.0 lacks these. */
#define CUDA_LATER_FUNCTIONS(F) F(cuCtxSetFlags, unsigned flags)
