/* The interface to the GPU's driver, which cuda.c implements, and the state that is private to this folder.
 *
 * A function that returns an int returns an error code with the driver's text. One that takes a context makes
 * it current for just that call, so any thread may call it. */
#pragma once

#include "device/device.h"

/* What the driver knows of the memory at an address. */
struct allocation {
    bool is_pinned; /* host memory */
    bool is_shareable;
    void *context;
    uint64_t context_id; /* a context that is reset keeps its address, but not this */
    uint64_t id, start, bytes;
};

#define VENDOR_KIND "cuda"
#define VENDOR_RESTRICTORS "host:device:managed"
#define VENDOR_LIBRARY "libcuda.so" /* up to the version */

/* Whether this machine shows any sign of the driver. */
bool vendor_may_be_installed(void);

/* Neither starts the driver. The second returns false for memory that it does not know. */
bool vendor_load(void);
bool vendor_inspect(const void *address, struct allocation *allocation);
bool vendor_start(void); /* returns whether there is a device */

int vendor_allocate(void *context, enum device_memory kind, int64_t bytes, void **memory);
void vendor_release(void *context, enum device_memory kind, void *memory);

int vendor_stream_new(void *context, void **stream);
int vendor_stream_wait(void *context, void *stream);
int vendor_stream_context(void *stream, struct allocation *context_only);
int vendor_stream_check(void *context, void *stream); /* that what is put on it runs, and runs once */
int vendor_stream_call(void *context, void *stream, struct device_callback *callback);
int vendor_stream_hold(void *context, void *stream, const _Atomic uint32_t *until_one);
int vendor_copy(void *context, void *stream, void *to, const void *from, int64_t bytes);

int vendor_kernel_load(void *context, struct device_kernel kernel, void **function);
/* With `rows` times `threads` threads, or fewer of the latter. Each argument has 64 bits. */
int vendor_launch(void *context, void *stream, void *function, int64_t threads, int rows, void **arguments);

int vendor_export(void *context, uint64_t start, struct device_handle *handle);
int vendor_import(void *context, const struct device_handle *handle, void **start);
void vendor_import_close(void *context, void *start);

/* Locks even while threads are not enabled, since the driver's own threads give blocks back. */
struct device {
    struct device *next;
    void *context;
    uint64_t context_id;
    pthread_mutex_t lock;
    struct device_block *idle_blocks;
    struct device_stream *idle_streams;
    struct loaded_kernel *kernels;
};

struct device *device_of_allocation(const struct allocation *allocation);

/* 0 if the driver does not know the address. A changed id shows that a device reset has destroyed the
 * allocation and its context. */
uint64_t allocation_id(const void *address);

void devices_free_pools_at_finalize(void);
void device_free_idle_blocks(struct device *device);
