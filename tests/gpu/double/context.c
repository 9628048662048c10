/* Starting, devices and contexts. */
#include "double.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { DEEPEST_STACK = 8 };

__attribute__((visibility("default"))) struct double_controls double_controls;
pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
_Thread_local bool is_in_callback;

static bool is_started;
static struct context primaries[DEVICE_COUNT];
static uint64_t contexts_made;
static _Thread_local struct context *stack[DEEPEST_STACK];
static _Thread_local int depth;

void misuse(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    (void)fputs("the CUDA driver was misused: ", stderr);
    (void)vfprintf(stderr, format, arguments);
    (void)fputc('\n', stderr);
    va_end(arguments);
    abort();
}

int call_begin(const char *name) {
    if (is_in_callback)
        misuse("%s was called inside a callback", name);
    pthread_mutex_lock(&lock);
    const char *failing = double_controls.failing;
    if (failing && strcmp(failing, name) == 0)
        return strstr(name, "Alloc") ? CUDA_ERROR_OUT_OF_MEMORY : ILLEGAL_ADDRESS;
    return is_started || strcmp(name, "cuInit") == 0 ? 0 : NOT_INITIALIZED;
}

bool has_context(void) {
    return depth > 0;
}

struct context *current_context(void) {
    if (!depth || !stack[depth - 1]->id)
        misuse("the thread has no current context");
    return stack[depth - 1];
}

int cuInit(unsigned flags) {
    BEGIN_CALL();
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (flags)
        return INVALID_VALUE;
    is_started = !visible || *visible;
    return is_started ? 0 : NO_DEVICE;
}

int cuGetErrorName(int result, const char **name) {
    *name = result == CUDA_ERROR_OUT_OF_MEMORY ? "CUDA_ERROR_OUT_OF_MEMORY"
            : result == ILLEGAL_ADDRESS        ? "CUDA_ERROR_ILLEGAL_ADDRESS"
                                               : NULL;
    return *name ? 0 : INVALID_VALUE;
}

int cuGetErrorString(int result, const char **text) {
    *text = result == ILLEGAL_ADDRESS ? "the double was told to fail" : NULL;
    return *text ? 0 : INVALID_VALUE;
}

int cuDeviceGetCount(int *count) {
    BEGIN_CALL();
    *count = DEVICE_COUNT;
    return 0;
}

/* Not the ordinal, so that mixing up the two shows. */
enum { FIRST_DEVICE = 40 };

int cuDeviceGet(int *device, int ordinal) {
    BEGIN_CALL();
    *device = FIRST_DEVICE + ordinal;
    return ordinal >= 0 && ordinal < DEVICE_COUNT ? 0 : INVALID_VALUE;
}

static struct context *primary_of(int device) {
    if (device < FIRST_DEVICE || device >= FIRST_DEVICE + DEVICE_COUNT)
        misuse("%d is no device", device);
    return &primaries[device - FIRST_DEVICE];
}

int cuDevicePrimaryCtxRetain(void **context, int device) {
    BEGIN_CALL();
    struct context *primary = *context = primary_of(device);
    if (!primary->id)
        *primary = (struct context){device - FIRST_DEVICE, ++contexts_made, CU_CTX_MAP_HOST};
    return 0;
}

int cuDevicePrimaryCtxReset_v2(int device) {
    BEGIN_CALL();
    memory_reset(primary_of(device));
    primary_of(device)->id = 0;
    return 0;
}

int cuCtxPushCurrent_v2(void *context) {
    BEGIN_CALL();
    if (!context || !((struct context *)context)->id || depth == DEEPEST_STACK)
        misuse("a context was pushed that is dead, or earlier ones were not popped");
    stack[depth++] = context;
    return 0;
}

int cuCtxPopCurrent_v2(void **context) {
    BEGIN_CALL();
    *context = current_context();
    depth--;
    return 0;
}

int cuCtxSetCurrent(void *context) {
    BEGIN_CALL();
    depth -= depth > 0;
    if (context)
        stack[depth++] = context;
    return 0;
}

int cuCtxGetCurrent(void **context) {
    BEGIN_CALL();
    *context = depth ? stack[depth - 1] : NULL;
    return 0;
}

int cuCtxGetFlags(unsigned *flags) {
    BEGIN_CALL();
    *flags = current_context()->flags;
    return 0;
}

/* Copies that are under way stay so. */
int cuCtxSetFlags(unsigned flags) {
    BEGIN_CALL();
    if (flags & CU_CTX_MAP_HOST)
        return INVALID_VALUE;
    current_context()->flags = flags | CU_CTX_MAP_HOST;
    return 0;
}

int cuCtxGetId(void *context, unsigned long long *id) {
    BEGIN_CALL();
    *id = (context ? (struct context *)context : current_context())->id;
    return *id ? 0 : CONTEXT_IS_DESTROYED;
}
