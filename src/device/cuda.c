/* NVIDIA's driver, of CUDA 12 or later. */
#include "base/log.h"
#include "device/cuda_api.h"
#include "device/ptx.h"
#include "device/vendor.h"
#include "object/error.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { BLOCK_THREADS = 256, MOST_BLOCKS = 4096, MOST_DEVICES = 64 };

#define MEMBER(name, ...) int (*name)(__VA_ARGS__);
#define SYMBOL(name, ...) {#name, &cuda.name},

static struct { CUDA_FUNCTIONS(MEMBER) CUDA_LATER_FUNCTIONS(MEMBER) } cuda;

_Static_assert(sizeof(struct cuda_handle) == sizeof(struct device_handle), "one holds the other");

/* A scheduler hands out devices by that variable. */
bool vendor_may_be_installed(void) {
    static const char *const files[] = {"/dev/nvidiactl", "/proc/driver/nvidia", "/dev/dxg", "/dev/nvmap"};
    for (size_t i = 0; i < count_of(files); i++)
        if (access(files[i], F_OK) == 0)
            return true;
    return getenv("CUDA_VISIBLE_DEVICES") != NULL;
}

bool vendor_load(void) {
    const struct {
        const char *name;
        void *member;
    } symbols[] = {CUDA_FUNCTIONS(SYMBOL)};
    void *library = dlopen(VENDOR_LIBRARY ".1", RTLD_NOW);
    for (size_t i = 0; library && i < count_of(symbols); i++) {
        void *function = dlsym(library, symbols[i].name);
        if (!function) {
            log_warning("GPU buffers cannot be used: the driver lacks %s; that of CUDA 12 or later has it",
                        symbols[i].name);
            return false;
        }
        memcpy(symbols[i].member, &function, sizeof function);
    }
    if (library)
        *(void **)&cuda.cuCtxSetFlags = dlsym(library, "cuCtxSetFlags");
    return library != NULL;
}

bool vendor_start(void) {
    int count = 0;
    return cuda.cuInit(0) == 0 && cuda.cuDeviceGetCount(&count) == 0 && count > 0;
}

static int error_of(const char *call, int result) {
    if (likely(!result))
        return MPI_SUCCESS;
    const char *name = NULL, *text = NULL;
    cuda.cuGetErrorName(result, &name);
    cuda.cuGetErrorString(result, &text);
    return error_new(result == CUDA_ERROR_OUT_OF_MEMORY ? MPI_ERR_NO_MEM : MPI_ERR_OTHER,
                     "the CUDA driver's %s failed with error %d, %s: %s", call, result,
                     name ? name : "which has no name", text ? text : "no text");
}

static int leave_context(int result) {
    void *context;
    cuda.cuCtxPopCurrent_v2(&context);
    return result;
}

#define CALL(name, ...) error_of(#name, cuda.name(__VA_ARGS__))

#define CALL_IN(context, name, ...)                                   \
    ({                                                                \
        int entering = CALL(cuCtxPushCurrent_v2, context);            \
        entering ? entering : leave_context(CALL(name, __VA_ARGS__)); \
    })

static cuda_address address_of(const void *memory) {
    return (uintptr_t)memory;
}

static int name_context(void *context, struct allocation *allocation) {
    unsigned long long id = 0;
    int error = CALL(cuCtxGetId, context, &id);
    allocation->context = context;
    allocation->context_id = id;
    return error;
}

/* Memory of a pool, or mapped by cuMemMap, belongs to a device and to no context. The primary one is retained
 * once, and again after a reset. */
static int name_primary_context(int ordinal, struct allocation *allocation) {
    static void *_Atomic retained[MOST_DEVICES];
    void *context = ordinal >= 0 && ordinal < MOST_DEVICES ? atomic_load(&retained[ordinal]) : NULL;
    if (context && name_context(context, allocation) == MPI_SUCCESS)
        return MPI_SUCCESS;
    int device;
    TRY(CALL(cuDeviceGet, &device, ordinal));
    TRY(CALL(cuDevicePrimaryCtxRetain, &context, device));
    if (ordinal < MOST_DEVICES)
        atomic_store(&retained[ordinal], context);
    return name_context(context, allocation);
}

/* Makes the context's later copies complete when they return. The flag is not documented to cover copies
 * under way, so this waits once for the default streams, where they run. If the driver lacks the flag, it
 * waits in every call from one of the program's threads. */
static void complete_copies_in(void *context) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    if (!context || cuda.cuCtxPushCurrent_v2(context))
        return;
    pthread_mutex_lock(&lock);
    unsigned flags = 0;
    cuda.cuCtxGetFlags(&flags);
    flags &= ~(unsigned)CU_CTX_MAP_HOST; /* reported, but not for setting */
    bool had_flag = flags & CU_CTX_SYNC_MEMOPS;
    bool has_flag = had_flag || (cuda.cuCtxSetFlags && !cuda.cuCtxSetFlags(flags | CU_CTX_SYNC_MEMOPS));
    if (!has_flag)
        atomic_store(&device_needs_programs_threads, true);
    if (!had_flag && (has_flag || !threads_own_is_librarys())) {
        cuda.cuStreamSynchronize(NULL);
        cuda.cuStreamSynchronize(CUDA_STREAM_PER_THREAD);
    }
    pthread_mutex_unlock(&lock);
    leave_context(0);
}

/* cudaMemcpy may return before its data is on the device, which few programs expect. Setting the attribute
 * ends that, and waits for copies under way. Memory of cuMemMap refuses it, and any context may be copying
 * there. */
static void complete_copies_to(const void *address, void *context) {
    if (!context || cuda.cuCtxPushCurrent_v2(context) ||
        !leave_context(cuda.cuPointerSetAttribute(&(unsigned){1}, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS,
                                                  address_of(address))))
        return;
    void *current = NULL;
    cuda.cuCtxGetCurrent(&current);
    complete_copies_in(context);
    if (current != context)
        complete_copies_in(current);
}

/* This query needs no current context, and fails before the program has started the driver. Flags get a
 * zeroed word each, since the reference does not say how wide they are. */
bool vendor_inspect(const void *address, struct allocation *allocation) {
    int attributes[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                        CU_POINTER_ATTRIBUTE_CONTEXT,     CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                        CU_POINTER_ATTRIBUTE_BUFFER_ID,   CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                        CU_POINTER_ATTRIBUTE_RANGE_SIZE,  CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE,
                        CU_POINTER_ATTRIBUTE_SYNC_MEMOPS};
    unsigned type = 0;
    int ordinal = 0;
    uint64_t is_managed = 0, has_ipc = 0, is_synchronous = 0;
    void *context = NULL;
    *allocation = (struct allocation){0};
    void *values[] = {&type,           &is_managed,        &context,           &ordinal,
                      &allocation->id, &allocation->start, &allocation->bytes, &has_ipc,
                      &is_synchronous};
    if (cuda.cuPointerGetAttributes(count_of(attributes), attributes, values, address_of(address)) ||
        !(type || is_managed))
        return false;
    allocation->is_pinned = type == CU_MEMORYTYPE_HOST && !is_managed;
    allocation->is_shareable = type == CU_MEMORYTYPE_DEVICE && !is_managed && has_ipc && context;
    if (allocation->is_pinned)
        return true;
    /* If that fails, so does all work in the null context, with the driver's reason. */
    if (context ? name_context(context, allocation) : name_primary_context(ordinal, allocation))
        allocation->context_id = UINT64_MAX;
    else if (!is_synchronous)
        complete_copies_to(address, allocation->context);
    return true;
}

/* With unified addressing, a device reaches what cuMemHostAlloc gave at the host's own address. */
int vendor_allocate(void *context, enum device_memory kind, int64_t bytes, void **memory) {
    if (kind == MEMORY_PINNED)
        return CALL_IN(context, cuMemHostAlloc, memory, (size_t)bytes,
                       CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
    cuda_address address = 0;
    int error = CALL_IN(context, cuMemAlloc_v2, &address, (size_t)bytes);
    *memory = (void *)(uintptr_t)address;
    return error;
}

void vendor_release(void *context, enum device_memory kind, void *memory) {
    if (kind == MEMORY_PINNED)
        CALL_IN(context, cuMemFreeHost, memory);
    else
        CALL_IN(context, cuMemFree_v2, address_of(memory));
}

int vendor_stream_new(void *context, void **stream) {
    return CALL_IN(context, cuStreamCreate, stream, CU_STREAM_NON_BLOCKING);
}

int vendor_stream_wait(void *context, void *stream) {
    return CALL_IN(context, cuStreamSynchronize, stream);
}

/* A default stream is that of the current context. With none, the runtime would take the first device. */
static int name_context_of_stream(void *stream, struct allocation *context_only) {
    void *context = NULL;
    int result = cuda.cuStreamGetCtx(stream, &context);
    if (result == CUDA_ERROR_INVALID_CONTEXT && address_of(stream) <= 2)
        return name_primary_context(0, context_only);
    TRY(error_of("cuStreamGetCtx", result));
    return name_context(context, context_only);
}

/* Once Tern holds up a stream of the program, a wait for the default streams might never end. */
int vendor_stream_context(void *stream, struct allocation *context_only) {
    TRY(name_context_of_stream(stream, context_only));
    int status = 0;
    if (cuda.cuCtxSetFlags && !CALL_IN(context_only->context, cuStreamIsCapturing, stream, &status) &&
        !status)
        complete_copies_in(context_only->context);
    return MPI_SUCCESS;
}

static void run_callback(void *stream, int result, void *argument) {
    (void)stream;
    struct device_callback *callback = argument;
    callback->has_failed = result != 0;
    callback->run(callback);
}

/* Not cuLaunchHostFunc, whose function never runs after an error, so that whoever waits for it would hang. */
int vendor_stream_call(void *context, void *stream, struct device_callback *callback) {
    return CALL_IN(context, cuStreamAddCallback, stream, run_callback, callback, 0);
}

int vendor_stream_check(void *context, void *stream) {
    int status = 0;
    TRY(CALL_IN(context, cuStreamIsCapturing, stream, &status));
    return status ? error_new(MPI_ERR_OTHER,
                              "the CUDA stream is being captured, and a graph cannot hold MPI calls")
                  : MPI_SUCCESS;
}

int vendor_stream_hold(void *context, void *stream, const _Atomic uint32_t *until_one) {
    return CALL_IN(context, cuStreamWaitValue32_v2, stream, (uintptr_t)until_one, 1, CU_STREAM_WAIT_VALUE_EQ);
}

int vendor_copy(void *context, void *stream, void *to, const void *from, int64_t bytes) {
    return CALL_IN(context, cuMemcpyAsync, address_of(to), address_of(from), (size_t)bytes, stream);
}

int vendor_kernel_load(void *context, struct device_kernel kernel, void **function) {
    char *text = ptx_of(kernel);
    void *module = NULL;
    int error = CALL_IN(context, cuModuleLoadData, &module, text);
    free(text);
    return error ? error : CALL_IN(context, cuModuleGetFunction, function, module, PTX_ENTRY);
}

int vendor_launch(void *context, void *stream, void *function, int64_t threads, int rows, void **arguments) {
    int64_t blocks = min64((threads + BLOCK_THREADS - 1) / BLOCK_THREADS, MOST_BLOCKS / rows);
    return CALL_IN(context, cuLaunchKernel, function, (unsigned)max64(blocks, 1), (unsigned)rows, 1,
                   BLOCK_THREADS, 1, 1, 0, stream, arguments, NULL);
}

int vendor_export(void *context, uint64_t start, struct device_handle *handle) {
    struct cuda_handle own = {{0}};
    int error = CALL_IN(context, cuIpcGetMemHandle, &own, start);
    memcpy(handle, &own, sizeof own);
    return error;
}

int vendor_import(void *context, const struct device_handle *handle, void **start) {
    struct cuda_handle own;
    cuda_address address = 0;
    memcpy(&own, handle, sizeof own);
    int error = CALL_IN(context, cuIpcOpenMemHandle_v2, &address, own, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
    *start = (void *)(uintptr_t)address;
    return error;
}

void vendor_import_close(void *context, void *start) {
    CALL_IN(context, cuIpcCloseMemHandle, address_of(start));
}
