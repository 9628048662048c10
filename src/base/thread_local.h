/* Thread-local variables on fast paths.
 *
 * The library must load when static TLS is used up, so it cannot have the initial-exec model. On x86-64 an
 * access then calls __tls_get_addr. TLS descriptors would be quick, but before glibc 2.40 their slow path
 * destroys vector registers. So a fast path asks once whether the loader did give the library static TLS, and
 * from then on adds the variable's offset, the same in all threads, to the thread pointer. */
#pragma once

#include "base/basics.h"

/* Differs among all living threads. */
ALWAYS_INLINE char *thread_pointer(void) {
#ifdef __x86_64__
    char *pointer;
    __asm__("mov %%fs:0, %0" : "=r"(pointer));
    return pointer;
#else
    return __builtin_thread_pointer();
#endif
}

#ifdef __x86_64__

/* Returns `address`, and stores its offset if that holds for all threads. */
COLD void *thread_local_learn(_Atomic intptr_t *offset, void *address);

ALWAYS_INLINE void *thread_local_at(intptr_t offset) {
    void *address;
    __asm__("add %%fs:0, %0" : "=r"(address) : "0"(offset) : "cc");
    return address;
}

/* Stands for the _Thread_local `variable`, which may also be used directly. */
#define thread_local_fast(variable)                                                             \
    (*(__typeof__(variable) *)({                                                                \
        static _Atomic intptr_t learned;                                                        \
        intptr_t offset_ = load_relaxed(&learned);                                              \
        likely(offset_) ? thread_local_at(offset_) : thread_local_learn(&learned, &(variable)); \
    }))

#else
#define thread_local_fast(variable) (variable) /* AArch64 has sound descriptors, and uses them by default */
#endif
