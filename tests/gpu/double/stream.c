/* Streams. Work runs only when somebody waits for it, or a callback stands behind it. One thread runs the
 * callbacks of all streams, so one that waits holds up the others. */
#include "double.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { NAP_MICROSECONDS = 50 };

struct work {
    struct work *next;
    enum { COPY, LAUNCH, HOLD, CALLBACK } kind;
    uint64_t to, from, bytes; /* a hold waits until the word at `from` is `to` */
    struct launch launch;
    void (*run)(void *, int, void *);
    void *argument;
};

struct stream {
    struct stream *next;
    struct context *context;
    uint64_t context_id;
    struct work *first, *last;
    struct {
        char *to, *staged;
        size_t bytes;
    } late; /* a copy of cuMemcpy that has returned but not finished */
    int callbacks;
};

struct module {
    struct module *next;
    struct kernel *kernel;
    uint64_t context_id;
};

static struct stream *streams;
static struct module *modules;
static pthread_cond_t callback_added = PTHREAD_COND_INITIALIZER;

static void nap(void) {
    pthread_mutex_unlock(&lock);
    usleep(NAP_MICROSECONDS);
    pthread_mutex_lock(&lock);
}

static void copy(const struct stream *stream, const struct work *work) {
    bool to_host, from_host;
    memcpy(memory_reach(stream->context, work->to, work->bytes, false, &to_host),
           memory_reach(stream->context, work->from, work->bytes, false, &from_host), work->bytes);
    double_controls.host_bytes += to_host || from_host ? (int64_t)work->bytes : 0;
}

static bool may_pass(const struct stream *stream, const struct work *hold) {
    void *word = memory_reach(stream->context, hold->from, sizeof(uint32_t), true, &(bool){false});
    return atomic_load((_Atomic uint32_t *)word) == hold->to;
}

static void call_back(struct stream *stream, const struct work *work) {
    pthread_mutex_unlock(&lock);
    work->run(stream, double_controls.has_faulted ? ILLEGAL_ADDRESS : 0, work->argument);
    pthread_mutex_lock(&lock);
    stream->callbacks--;
}

static void finish_late_copy(struct stream *stream) {
    if (stream->late.staged)
        memcpy(stream->late.to, stream->late.staged, stream->late.bytes);
    free(stream->late.staged);
    stream->late.staged = NULL;
}

void streams_finish_late_copies(const struct context *context) {
    for (struct stream *stream = streams; stream; stream = stream->next)
        if (!context || stream->context == context)
            finish_late_copy(stream);
}

/* Returns false if the first work has to wait. */
static bool run_first(struct stream *stream) {
    struct work *work = stream->first;
    finish_late_copy(stream);
    if (work->kind == CALLBACK && !is_in_callback)
        return false;
    if (work->kind == CALLBACK)
        call_back(stream, work);
    else if (double_controls.has_faulted)
        work->bytes = 0;
    else if (work->kind == COPY)
        copy(stream, work);
    else if (work->kind == LAUNCH)
        kernel_run(&work->launch);
    else if (!may_pass(stream, work))
        return false;
    stream->first = work->next;
    free(work);
    return true;
}

static void *run_callbacks(void *unused) {
    is_in_callback = true;
    for (pthread_mutex_lock(&lock);;) {
        bool is_needed = false;
        for (struct stream *stream = streams; stream; stream = stream->next)
            while (stream->callbacks && run_first(stream)) {
            }
        for (const struct stream *stream = streams; stream; stream = stream->next)
            is_needed |= stream->callbacks > 0;
        if (is_needed)
            nap();
        else
            pthread_cond_wait(&callback_added, &lock);
    }
    return unused;
}

static void wait_for(struct stream *stream) {
    finish_late_copy(stream);
    while (stream->first)
        if (!run_first(stream))
            nap();
}

void streams_wait_for_all(const struct context *context) {
    for (struct stream *stream = streams; stream; stream = stream->next)
        if (stream->context == context)
            wait_for(stream);
}

static struct stream *stream_new(void) {
    struct stream *stream = malloc(sizeof *stream);
    *stream = (struct stream){streams, current_context(), .context_id = current_context()->id};
    return streams = stream;
}

static struct stream *stream_in_context(void *handle) {
    static struct stream *defaults[DEVICE_COUNT];
    struct stream **own = &defaults[current_context()->ordinal];
    if (handle == CUDA_STREAM_PER_THREAD)
        handle = NULL;
    if (!handle && (!*own || (*own)->context_id != current_context()->id))
        *own = stream_new();
    struct stream *stream = handle ? handle : *own;
    if (stream->context_id != current_context()->id)
        misuse("a stream is used that is destroyed, or not of the current context");
    return stream;
}

static int add(void *handle, struct work model) {
    struct stream *stream = stream_in_context(handle);
    struct work *work = memcpy(malloc(sizeof model), &model, sizeof model);
    *(stream->first ? &stream->last->next : &stream->first) = work;
    stream->last = work;
    stream->callbacks += work->kind == CALLBACK;
    return 0;
}

void stream_copy_late(char *to, const char *from, size_t bytes) {
    struct stream *stream = stream_in_context(NULL);
    stream->late.to = to;
    stream->late.staged = memcpy(malloc(bytes + 1), from, bytes);
    stream->late.bytes = bytes;
}

int cuStreamCreate(void **stream, unsigned flags) {
    BEGIN_CALL();
    if (flags != CU_STREAM_NON_BLOCKING)
        misuse("the double has no streams that wait for the default one");
    *stream = stream_new();
    return 0;
}

int cuStreamDestroy_v2(void *stream) {
    BEGIN_CALL();
    stream_in_context(stream)->context_id = 0;
    return 0;
}

int cuStreamSynchronize(void *stream) {
    BEGIN_CALL();
    wait_for(stream_in_context(stream));
    return double_controls.has_faulted ? ILLEGAL_ADDRESS : 0;
}

int cuStreamGetCtx(void *stream, void **context) {
    BEGIN_CALL();
    if (!stream && !has_context())
        return CUDA_ERROR_INVALID_CONTEXT;
    *context = stream ? ((struct stream *)stream)->context : current_context();
    return 0;
}

int cuStreamIsCapturing(void *stream, int *status) {
    BEGIN_CALL();
    stream_in_context(stream);
    *status = double_controls.is_capturing;
    return 0;
}

int cuMemcpyAsync(cuda_address to, cuda_address from, size_t bytes, void *stream) {
    BEGIN_CALL();
    double_controls.copies++;
    for (const struct stream *other = streams; other; other = other->next)
        double_controls.overlaps += other->first && other->first->kind == COPY;
    return add(stream, (struct work){.kind = COPY, .to = to, .from = from, .bytes = bytes});
}

int cuStreamWaitValue32_v2(void *stream, cuda_address address, unsigned value, unsigned flags) {
    BEGIN_CALL();
    return flags == CU_STREAM_WAIT_VALUE_EQ
               ? add(stream, (struct work){.kind = HOLD, .to = value, .from = address})
               : INVALID_VALUE;
}

int cuStreamAddCallback(void *stream, void (*run)(void *, int, void *), void *argument, unsigned flags) {
    BEGIN_CALL();
    static pthread_t thread;
    if (!thread && !pthread_create(&thread, NULL, run_callbacks, NULL))
        pthread_detach(thread);
    pthread_cond_signal(&callback_added);
    return flags ? INVALID_VALUE
                 : add(stream, (struct work){.kind = CALLBACK, .run = run, .argument = argument});
}

/* The real one may wait for the whole context too. */
int cuModuleLoadData(void **module, const void *image) {
    BEGIN_CALL();
    streams_wait_for_all(current_context());
    struct module *made = *module = malloc(sizeof *made);
    *made = (struct module){modules, kernel_parse(image), current_context()->id};
    modules = made;
    return 0;
}

int cuModuleGetFunction(void **function, void *module, const char *name) {
    BEGIN_CALL();
    *function = module;
    return strcmp(kernel_name(((struct module *)module)->kernel), name) == 0 ? 0 : INVALID_VALUE;
}

int cuLaunchKernel(void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                   unsigned block_y, unsigned block_z, unsigned shared_bytes, void *stream, void **arguments,
                   void **extra) {
    BEGIN_CALL();
    const struct module *module = function;
    if (module->context_id != current_context()->id)
        misuse("a kernel is launched outside the context that loaded it");
    if (!grid_x || !grid_y || grid_y > 65535 || !block_x || block_x > 1024 ||
        grid_z * block_y * block_z != 1 || shared_bytes || extra)
        misuse("a kernel is launched in a shape that is wrong, or that the double lacks");
    struct launch launch = {module->kernel, current_context(), grid_x, grid_y, block_x, {0}};
    int count = kernel_parameter_count(module->kernel);
    for (int i = 0; i < count; i++)
        memcpy(&launch.parameters[i], arguments[i], sizeof(uint64_t));
    ++*(count == 1 ? &double_controls.copy_kernels : &double_controls.reduction_kernels);
    return add(stream, (struct work){.kind = LAUNCH, .launch = launch});
}
