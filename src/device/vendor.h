/* The interface to one vendor's GPU driver, private to this folder. Another kind of GPU needs another `struct
 * vendor`.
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

struct vendor {
    const char *kind, *restrictors;
    const char *library;             /* its file name, up to the version */
    const char *const *driver_files; /* files that a machine with the driver has; NULL ends them */
    const char *variable;            /* of the environment, by which a scheduler hands out the devices */

    /* Neither starts the driver. `inspect` returns false for memory that it does not know. */
    bool (*load)(void);
    bool (*inspect)(const void *address, struct allocation *allocation);
    bool (*start)(void); /* returns whether there is a device */

    int (*allocate)(void *context, enum device_memory kind, int64_t bytes, void **memory);
    void (*release)(void *context, enum device_memory kind, void *memory);

    int (*stream_new)(void *context, void **stream);
    int (*stream_wait)(void *context, void *stream);
    int (*stream_context)(void *stream, struct allocation *context_only);
    int (*stream_check)(void *context, void *stream); /* that what is put on it runs, and runs once */
    int (*stream_call)(void *context, void *stream, struct device_callback *callback);
    int (*stream_hold)(void *context, void *stream, const _Atomic uint32_t *until_one);
    int (*copy)(void *context, void *stream, void *to, const void *from, int64_t bytes);

    int (*kernel_load)(void *context, struct device_kernel kernel, void **function);
    /* With `rows` times `threads` threads, or fewer of the latter. Each argument has 64 bits. */
    int (*launch)(void *context, void *stream, void *function, int64_t threads, int rows, void **arguments);

    int (*export)(void *context, uint64_t start, struct device_handle *handle);
    int (*import)(void *context, const struct device_handle *handle, void **start);
    void (*import_close)(void *context, void *start);
};

extern const struct vendor vendor_cuda;

static const struct vendor *const vendor = &vendor_cuda;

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
