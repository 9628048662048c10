/* A thread's rounding direction and its treatment of subnormal numbers. fenv.h would need libm. */
#pragma once

#include <stdint.h>

#if defined(__x86_64__)

/* SSE's control word, and above it x87's, which is for long double. */
static inline uint64_t float_mode_get(void) {
    uint32_t sse;
    uint16_t x87;
    __asm__ volatile("stmxcsr %0; fnstcw %1" : "=m"(sse), "=m"(x87));
    return (uint64_t)x87 << 32 | sse;
}

static inline void float_mode_set(uint64_t mode) {
    uint32_t sse = (uint32_t)mode;
    uint16_t x87 = (uint16_t)(mode >> 32);
    __asm__ volatile("ldmxcsr %0; fnclex; fldcw %1" : : "m"(sse), "m"(x87) : "memory");
}

#elif defined(__aarch64__)

static inline uint64_t float_mode_get(void) {
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}

static inline void float_mode_set(uint64_t mode) {
    __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
}

#else

/* A thread keeps the mode that it inherited. */
static inline uint64_t float_mode_get(void) {
    return 0;
}

static inline void float_mode_set(uint64_t mode) {
    (void)mode;
}

#endif
