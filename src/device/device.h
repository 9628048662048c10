/* GPUs: whether the program uses one, which memory is theirs, and work on it. This folder knows no datatypes.
 *
 * A device is one context of the driver. Tern works in the context that owns the memory, on streams of its
 * own that wait for no other, and leaves each thread's current context as it was. */
#pragma once

#include "base/thread_local.h"
#include "base/threads.h"

struct device;

/* watch.c */

/* Points to NULL until the process loads another library. Once the driver is loaded it never does. */
extern void *const *_Atomic device_watch __attribute__((visibility("hidden")));

/* The only cost for a program without a GPU. If it is true, ask devices_are_loaded. */
static inline bool devices_may_be_loaded(void) {
    return __atomic_load_n(load_relaxed(&device_watch), __ATOMIC_RELAXED) != NULL;
}

/* Whether the process has a driver. It may call the dynamic loader, so no lock may be held. */
bool devices_are_loaded(void);

/* The restrictors of a memory allocation kind, if it is a GPU's and works; else NULL. Loads and starts the
 * driver of that kind. */
const char *device_kind_restrictors(const char *kind, size_t length);

int device_query_support(int gpu_type, int *is_supported);
int device_is_supported(int gpu_type);

/* Set for good once a driver has been met on which only the program's own threads can wait for its copies. */
extern _Atomic bool device_needs_programs_threads;

/* device.c. All that follows needs devices_are_loaded. */

/* Whether the driver allocated or pinned that memory. Such memory is not given to CMA or to a network. */
bool device_knows(const void *address);

/* NULL for memory of the host, pinned or not. Managed memory counts as a device's. */
struct device *device_holding(const void *address);

/* Functions that cannot return a driver's error leave it here, for whoever called on this thread. Returns
 * what was there: a caller swaps in MPI_SUCCESS before them, and the earlier value afterwards. */
extern _Thread_local int device_failure;

static inline int device_swap_failure(int error) {
    int *failure = &thread_local_fast(device_failure), before = *failure;
    *failure = error;
    return before;
}

void device_note_failure(int error);

/* block.c */

enum device_memory { MEMORY_PINNED, MEMORY_ON_DEVICE };

/* Memory from a pool, since the driver's allocations are slow and freeing one waits for the whole device. */
struct device_block {
    struct device_block *next;
    struct device *device;
    enum device_memory kind;
    char *memory;
    int64_t bytes;
    uint64_t id;
};

/* Puts a block at the front of the chain. */
int device_block_take(struct device *device, enum device_memory kind, int64_t bytes,
                      struct device_block **chain);

/* Calls no function of the driver. */
void device_blocks_give(struct device_block *chain);

/* work.c */

/* `count` runs of `block` bytes. The copying kernel reads a table of these. */
struct device_runs {
    uint64_t to, from;
    int64_t to_stride, from_stride, block, count;
};

/* The reductions are in the order of enum op_code. */
enum kernel_job {
    KERNEL_SUM,
    KERNEL_PROD,
    KERNEL_MIN,
    KERNEL_MAX,
    KERNEL_LAND,
    KERNEL_LOR,
    KERNEL_LXOR,
    KERNEL_BAND,
    KERNEL_BOR,
    KERNEL_BXOR,
    KERNEL_COPY,
};

struct device_kernel {
    uint8_t job;
    char format; /* 's', 'u' or 'f' */
    uint8_t size;
};

/* Has the driver compile it, the first time. */
bool device_has_kernel(struct device *device, struct device_kernel kernel);

/* Copies and kernels that run in order on one stream. After an error the rest are dropped. They may touch
 * memory of the work's device, its blocks, and what was imported for it. */
struct device_work {
    struct device *device;
    void *stream;
    struct device_stream *own_stream; /* NULL on a user's */
    struct device_block *blocks;
    int error;
    bool is_busy;
    struct device_runs *table; /* its entries from `launched` up to `listed` wait to be launched together */
    int launched, listed;
};

void device_work_begin(struct device_work *work, struct device *device);

/* Waits for all of it, gives its blocks back, and returns the first error. */
int device_work_end(struct device_work *work);

/* Lasts as long as the work. NULL after an error. */
void *device_work_memory(struct device_work *work, enum device_memory kind, int64_t bytes);

/* Either side may also be on another device. */
void device_work_copy(struct device_work *work, void *to, const void *from, int64_t bytes);

/* Runs that are added one after another are copied in any order, up to device_work_launch_runs. */
void device_work_add_runs(struct device_work *work, struct device_runs runs);
void device_work_launch_runs(struct device_work *work);

/* out = left op right, after device_has_kernel. All are aligned to the kernel's size. */
void device_work_reduce(struct device_work *work, struct device_kernel kernel, const void *left,
                        const void *right, void *out, int64_t bytes);

void device_work_wait(struct device_work *work);

/* Finds the device of a user's stream, and prepares it. */
int device_of_stream(void *stream, struct device **device);

/* Nobody waits for work on a user's stream, so the caller gives the blocks back. */
void device_work_begin_on(struct device_work *work, struct device *device, void *stream);

/* Runs on a thread of the driver, even after a failure. It may neither call the driver nor wait. */
struct device_callback {
    void (*run)(struct device_callback *);
    bool has_failed;
};

void device_work_call(struct device_work *work, struct device_callback *callback);

/* Holds the stream back until the word, which is pinned, is 1. */
void device_work_hold(struct device_work *work, const _Atomic uint32_t *word);

/* sharing.c */

struct device_handle {
    char opaque[64];
};

/* A whole allocation, as another process on the node can open it. Plain data. */
struct device_export {
    struct device_handle handle;
    uint64_t id, start, bytes;
};

/* Of the allocation that holds all those bytes. False if there is none, or it cannot be shared. */
bool device_export(const void *address, int64_t bytes, struct device_export *export);

/* The allocation's start here, for device_import_end; or NULL if it cannot be opened. */
char *device_import(struct device *device, int peer, const struct device_export *export);
void device_import_end(struct device *device, const char *start);
