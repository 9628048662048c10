#include "base/log.h"
#include "base/memory.h"
#include "device/vendor.h"
#include "object/error.h"

enum { RUNS_PER_TABLE = 1365, WIDEST_COPY = 8 };

struct device_stream {
    struct device_stream *next;
    void *stream;
};

struct loaded_kernel {
    struct loaded_kernel *next;
    struct device_kernel kernel;
    void *function;
    int error; /* kept, since the driver would take as long to fail again */
};

static struct loaded_kernel *find_kernel(struct device *device, struct device_kernel kernel) {
    pthread_mutex_lock(&device->lock);
    struct loaded_kernel *loaded = device->kernels;
    while (loaded && (loaded->kernel.job != kernel.job || loaded->kernel.format != kernel.format ||
                      loaded->kernel.size != kernel.size))
        loaded = loaded->next;
    pthread_mutex_unlock(&device->lock);
    return loaded;
}

/* Loading may wait for the device, so it holds no lock. Two threads may both load a kernel, at no harm. */
static const struct loaded_kernel *kernel_for(struct device *device, struct device_kernel kernel) {
    struct loaded_kernel *loaded = find_kernel(device, kernel);
    if (loaded)
        return loaded;
    loaded = memory_zeroed(1, sizeof *loaded);
    loaded->kernel = kernel;
    loaded->error = vendor_kernel_load(device->context, kernel, &loaded->function);
    if (loaded->error) {
        char text[MPI_MAX_ERROR_STRING];
        error_text(loaded->error, text);
        log_warning("a GPU kernel is replaced by slower copies: %s", text);
    }
    pthread_mutex_lock(&device->lock);
    loaded->next = device->kernels;
    device->kernels = loaded;
    pthread_mutex_unlock(&device->lock);
    return loaded;
}

bool device_has_kernel(struct device *device, struct device_kernel kernel) {
    return !kernel_for(device, kernel)->error;
}

void device_work_begin(struct device_work *work, struct device *device) {
    pthread_mutex_lock(&device->lock);
    struct device_stream *own = device->idle_streams;
    if (own)
        device->idle_streams = own->next;
    pthread_mutex_unlock(&device->lock);
    *work = (struct device_work){.device = device, .stream = own ? own->stream : NULL, .own_stream = own};
    if (!own && !(work->error = vendor_stream_new(device->context, &work->stream)))
        work->own_stream = memory_copy(&(struct device_stream){NULL, work->stream}, sizeof *own);
}

/* Also after an error: what was started before it may still be using the buffers. */
void device_work_wait(struct device_work *work) {
    device_work_launch_runs(work);
    if (work->is_busy)
        work->error = first_error(work->error, vendor_stream_wait(work->device->context, work->stream));
    work->is_busy = false;
    work->launched = work->listed = 0;
}

int device_work_end(struct device_work *work) {
    struct device *device = work->device;
    device_work_wait(work);
    device_blocks_give(work->blocks);
    if (work->own_stream) {
        pthread_mutex_lock(&device->lock);
        work->own_stream->next = device->idle_streams;
        device->idle_streams = work->own_stream;
        pthread_mutex_unlock(&device->lock);
    }
    return work->error;
}

void *device_work_memory(struct device_work *work, enum device_memory kind, int64_t bytes) {
    if (!work->error)
        work->error = device_block_take(work->device, kind, bytes, &work->blocks);
    return work->error ? NULL : work->blocks->memory;
}

static bool work_goes_on(struct device_work *work) {
    work->is_busy |= !work->error;
    return !work->error;
}

void device_work_copy(struct device_work *work, void *to, const void *from, int64_t bytes) {
    if (work_goes_on(work))
        work->error = vendor_copy(work->device->context, work->stream, to, from, bytes);
}

static void copy_one_by_one(struct device_work *work, const struct device_runs *runs) {
    for (int64_t i = 0; i < runs->count; i++)
        device_work_copy(work, (void *)(uintptr_t)(runs->to + (uint64_t)(i * runs->to_stride)),
                         (void *)(uintptr_t)(runs->from + (uint64_t)(i * runs->from_stride)), runs->block);
}

static void launch_table(struct device_work *work, const struct device_runs *table, int count) {
    uint64_t bits = WIDEST_COPY;
    int64_t largest = 0;
    for (const struct device_runs *runs = table; runs < table + count; runs++) {
        bits |= runs->to | runs->from | (uint64_t)(runs->to_stride | runs->from_stride | runs->block);
        largest = max64(largest, runs->block * runs->count);
    }
    struct device_kernel kernel = {KERNEL_COPY, 'u', (uint8_t)(bits & -bits)};
    const struct loaded_kernel *loaded =
        count == 1 && table->count == 1 ? NULL : kernel_for(work->device, kernel);
    if (!loaded || loaded->error)
        for (int i = 0; i < count; i++)
            copy_one_by_one(work, &table[i]);
    else if (work_goes_on(work))
        work->error = vendor_launch(work->device->context, work->stream, loaded->function,
                                    largest / kernel.size, count, (void *[]){&table});
}

void device_work_launch_runs(struct device_work *work) {
    if (work->listed > work->launched)
        launch_table(work, work->table + work->launched, work->listed - work->launched);
    work->launched = work->listed;
}

/* A kernel reads its table when it runs, so a full one is waited for or, on a user's stream, replaced. */
void device_work_add_runs(struct device_work *work, struct device_runs runs) {
    if (work->listed == RUNS_PER_TABLE && work->own_stream)
        device_work_wait(work);
    if (work->listed == RUNS_PER_TABLE || !work->table) {
        device_work_launch_runs(work);
        work->table = device_work_memory(work, MEMORY_PINNED, RUNS_PER_TABLE * sizeof runs);
        work->launched = work->listed = 0;
    }
    if (work->table)
        work->table[work->listed++] = runs;
}

void device_work_reduce(struct device_work *work, struct device_kernel kernel, const void *left,
                        const void *right, void *out, int64_t bytes) {
    if (work_goes_on(work))
        work->error =
            vendor_launch(work->device->context, work->stream, kernel_for(work->device, kernel)->function,
                          bytes / kernel.size, 1, (void *[]){&left, &right, &out, &bytes});
}

/* Loading a kernel later could wait for a stream that is held back. */
int device_of_stream(void *stream, struct device **device) {
    struct allocation context;
    TRY(vendor_stream_context(stream, &context));
    *device = device_of_allocation(&context);
    for (int size = 1; size <= WIDEST_COPY; size *= 2)
        kernel_for(*device, (struct device_kernel){KERNEL_COPY, 'u', (uint8_t)size});
    return MPI_SUCCESS;
}

void device_work_begin_on(struct device_work *work, struct device *device, void *stream) {
    *work = (struct device_work){
        .device = device, .stream = stream, .error = vendor_stream_check(device->context, stream)};
}

void device_work_call(struct device_work *work, struct device_callback *callback) {
    if (work_goes_on(work))
        work->error = vendor_stream_call(work->device->context, work->stream, callback);
}

void device_work_hold(struct device_work *work, const _Atomic uint32_t *word) {
    if (work_goes_on(work))
        work->error = vendor_stream_hold(work->device->context, work->stream, word);
}
