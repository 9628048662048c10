/* A stand-in for libcuda.so.1 that is stricter than the real one. Device memory faults if the host touches
 * it. Work on a stream runs as late as it may. What the driver's reference forbids, or leaves undefined, ends
 * the process. It has two devices, which cannot reach each other's memory. One lock guards all of it. */
#pragma once

#include "../driver.h"

#include <pthread.h>

enum {
    DEVICE_COUNT = 2,
    INVALID_VALUE = 1,
    NOT_INITIALIZED = 3,
    NO_DEVICE = 100,
    PEER_ACCESS_UNSUPPORTED = 217,
    NOT_SUPPORTED = 801,
    ILLEGAL_ADDRESS = 700,
    CONTEXT_IS_DESTROYED = 709,
};

#define DECLARE(name, ...) __attribute__((visibility("default"))) int name(__VA_ARGS__);
TEST_FUNCTIONS(DECLARE)

struct context {
    int ordinal;
    uint64_t id; /* 0 while it is not retained */
    unsigned flags;
};

extern struct double_controls double_controls;
extern pthread_mutex_t lock;
extern _Thread_local bool is_in_callback;

_Noreturn void misuse(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Takes the lock, and returns the result that the call has to fail with, if any. */
int call_begin(const char *name);

static inline void call_end(const int *unused) {
    (void)unused;
    pthread_mutex_unlock(&lock);
}

#define BEGIN_CALL()                                                             \
    const int refusal __attribute__((cleanup(call_end))) = call_begin(__func__); \
    if (refusal)                                                                 \
    return refusal

struct context *current_context(void);
bool has_context(void);

/* Where the host finds those bytes. A kernel reaches less than a copy does. */
char *memory_reach(const struct context *context, uint64_t address, uint64_t bytes, bool by_kernel,
                   bool *is_host);
void memory_reset(const struct context *context);

void streams_wait_for_all(const struct context *context);

/* Puts a copy of cuMemcpy on the current default stream, after those before it have finished. */
void stream_copy_late(char *to, const char *from, size_t bytes);
void streams_finish_late_copies(const struct context *context); /* of all contexts, if NULL */

/* Ends the process if the text is not of the subset of PTX that the interpreter knows. */
struct kernel *kernel_parse(const char *text);
const char *kernel_name(const struct kernel *kernel);
int kernel_parameter_count(const struct kernel *kernel);

struct launch {
    const struct kernel *kernel;
    const struct context *context;
    unsigned groups, rows, threads;
    uint64_t parameters[4];
};

void kernel_run(const struct launch *launch);
