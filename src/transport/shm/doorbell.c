#include "transport/shm/doorbell.h"

#include "base/clock.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

void doorbell_open(struct doorbell *own) {
    if (fence_heavy_works())
        atomic_fetch_or(&own->armed, DOORBELL_FENCES_HEAVILY);
}

NOINLINE void doorbell_signal_slowly(struct doorbell *doorbell, uint64_t events) {
    fence_full();
    /* Disarming spares later signallers the system call; every listener wakes and arms again. */
    if (load_relaxed(&doorbell->armed) & events &&
        atomic_fetch_and(&doorbell->armed, ~DOORBELL_ANY) & DOORBELL_ANY)
        doorbell_ring(doorbell, DOORBELL_LISTENERS);
}

void doorbell_ring(struct doorbell *doorbell, uint32_t sleepers) {
    atomic_fetch_add(&doorbell->rings, 1);
    doorbell_nudge(doorbell, sleepers);
}

void doorbell_nudge(struct doorbell *doorbell, uint32_t sleepers) {
    syscall(SYS_futex, &doorbell->rings, FUTEX_WAKE_BITSET, INT32_MAX, NULL, NULL, sleepers);
}

void doorbell_sleep(struct doorbell *own, uint32_t rings, uint32_t sleeper, int64_t nanoseconds) {
    int64_t end = nanoseconds ? clock_nanoseconds() + nanoseconds : 0;
    struct timespec deadline = {end / 1000000000, end % 1000000000};
    syscall(SYS_futex, &own->rings, FUTEX_WAIT_BITSET, rings, end ? &deadline : NULL, NULL, sleeper);
}
