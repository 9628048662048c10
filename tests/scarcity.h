/* Makes large allocations and new threads fail at will, in Tern too. Limits of the system would do neither
 * under a sanitizer. These functions take the place of the C library's, so only one file of a program may
 * include this. */
#pragma once

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

static _Atomic size_t scarcity_most_bytes; /* that malloc gives at once; 0 for no limit */
static _Atomic bool scarcity_of_threads;

/* A sanitizer allocates before it is ready to check. */
#define SCARCITY_REPLACEMENT __attribute__((visibility("default"), no_sanitize("address", "thread")))

/* NOLINTBEGIN: the names are the C library's and the sanitizers' */
void *__libc_malloc(size_t);
void *__interceptor_malloc(size_t) __attribute__((weak));
__typeof__(pthread_create) __interceptor_pthread_create __attribute__((weak));

SCARCITY_REPLACEMENT void *malloc(size_t bytes) {
    if (scarcity_most_bytes && bytes > scarcity_most_bytes) {
        errno = ENOMEM;
        return NULL;
    }
    return __interceptor_malloc ? __interceptor_malloc(bytes) : __libc_malloc(bytes);
}

SCARCITY_REPLACEMENT int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                                        void *(*run)(void *), void *argument) {
    __typeof__(pthread_create) *real = __interceptor_pthread_create;
    if (!real)
        *(void **)&real = dlsym(RTLD_NEXT, "pthread_create");
    return scarcity_of_threads ? EAGAIN : real(thread, attributes, run, argument);
}
/* NOLINTEND */
