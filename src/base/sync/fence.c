#include "base/sync/fence.h"

#include "base/log.h"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#if defined(__SANITIZE_THREAD__) && !defined(__clang__)
#pragma GCC diagnostic ignored "-Wtsan" /* these fences order wake-ups, not data */
#endif

enum { FULL_FENCES_BEFORE_REGISTERING = 256 };

_Atomic bool fence_is_registered;

static long membarrier(int command) {
    return syscall(SYS_membarrier, command, 0, 0);
}

bool fence_heavy_works(void) {
    static _Atomic enum { UNKNOWN, WORKS, MISSING } known;
    if (load_relaxed(&known) == UNKNOWN) {
        long commands = membarrier(MEMBARRIER_CMD_QUERY);
        store_relaxed(&known, commands > 0 && commands & MEMBARRIER_CMD_GLOBAL_EXPEDITED ? WORKS : MISSING);
    }
    return load_relaxed(&known) == WORKS;
}

bool fence_register(void) {
    static atomic_flag tried = ATOMIC_FLAG_INIT;
    if (!atomic_flag_test_and_set(&tried) && fence_heavy_works() &&
        membarrier(MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED) == 0 &&
        membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) == 0)
        atomic_store(&fence_is_registered, true);
    return atomic_load(&fence_is_registered);
}

void fence_full(void) {
    static _Atomic int count;
    atomic_thread_fence(memory_order_seq_cst);
    if (load_relaxed(&count) < FULL_FENCES_BEFORE_REGISTERING &&
        atomic_fetch_add(&count, 1) == FULL_FENCES_BEFORE_REGISTERING - 1)
        fence_register();
}

void fence_heavy(void) {
    atomic_thread_fence(memory_order_seq_cst);
    if (fence_heavy_works() && membarrier(MEMBARRIER_CMD_GLOBAL_EXPEDITED) != 0)
        log_fatal("membarrier failed although the system offers it: %m");
}

void fence_heavy_in_process(void) {
    if (membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED) != 0)
        log_fatal("membarrier failed although the system offers it: %m");
}
