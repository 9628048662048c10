#include "base/thread_local.h"

#ifdef __x86_64__

static bool is_static;

/* A descriptor is a function, which gives a variable's offset in the calling thread, and its argument. For
 * static TLS the argument is that offset. In an executable the linker replaces it all by a constant.
 * Having a descriptor also makes dlopen use static TLS while some is spare. */
__attribute__((constructor)) static void find_whether_static(void) {
    const intptr_t *descriptor;
    intptr_t offset;
    __asm__ volatile(
        ".pushsection .tbss, \"awT\", @nobits; thread_local_anchor: .zero 1; .popsection\n"
        "mov %%rsp, %%rbx; sub $128, %%rsp; and $-16, %%rsp\n" /* past the red zone, and aligned */
        "lea thread_local_anchor@TLSDESC(%%rip), %%rax; mov %%rax, %1\n"
        "call *thread_local_anchor@TLSCALL(%%rax)\n"
        "mov %%rbx, %%rsp"
        : "=&a"(offset), "=&d"(descriptor)
        :
        : "rbx", "cc", "memory");
    is_static = offset == (intptr_t)descriptor || offset == descriptor[1];
}

void *thread_local_learn(_Atomic intptr_t *offset, void *address) {
    if (is_static)
        store_relaxed(offset, (intptr_t)address - (intptr_t)thread_pointer());
    return address;
}

#endif
