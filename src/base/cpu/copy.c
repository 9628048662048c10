#include "base/cpu/copy.h"

#if defined(__x86_64__)
#include <immintrin.h>

/* The empty asm statements keep the compiler from turning the loops back into memcpy. */

__attribute__((target("avx"))) static void copy_lines_avx(char *to, const char *from, size_t bytes) {
    for (size_t i = 0; i < bytes; i += CACHE_LINE) {
        __m256i low = _mm256_loadu_si256((const void *)(from + i)),
                high = _mm256_loadu_si256((const void *)(from + i + 32));
        _mm256_storeu_si256((void *)(to + i), low);
        _mm256_storeu_si256((void *)(to + i + 32), high);
        __asm__ volatile("");
    }
}

__attribute__((target("avx512f"))) static void copy_lines_avx512(char *to, const char *from, size_t bytes) {
    for (size_t i = 0; i < bytes; i += CACHE_LINE) {
        _mm512_storeu_si512(to + i, _mm512_loadu_si512(from + i));
        __asm__ volatile("");
    }
}

__attribute__((target("avx"))) static void stream_lines_avx(char *to, const char *from, size_t bytes) {
    for (size_t i = 0; i < bytes; i += CACHE_LINE) {
        __m256i low = _mm256_loadu_si256((const void *)(from + i)),
                high = _mm256_loadu_si256((const void *)(from + i + 32));
        _mm256_stream_si256((void *)(to + i), low);
        _mm256_stream_si256((void *)(to + i + 32), high);
    }
}

__attribute__((target("avx512f"))) static void stream_lines_avx512(char *to, const char *from, size_t bytes) {
    for (size_t i = 0; i < bytes; i += CACHE_LINE)
        _mm512_stream_si512((void *)(to + i), _mm512_loadu_si512(from + i));
}

/* Processors from before VBMI2 lower their clock for 512-bit instructions. */
static bool has_fast_avx512(void) {
    return __builtin_cpu_supports("avx512vbmi2");
}

/* AMD's string instructions, which memcpy uses, are up to twice as slow on lines that are not in its cache.
 */
static bool copy_lines(char *to, const char *from, size_t bytes) {
    if (!__builtin_cpu_is("amd") || !__builtin_cpu_supports("avx"))
        return false;
    (has_fast_avx512() ? copy_lines_avx512 : copy_lines_avx)(to, from, bytes);
    return true;
}

static bool stream_lines(char *to, const char *from, size_t bytes) {
    if (!__builtin_cpu_supports("avx"))
        return false;
    (has_fast_avx512() ? stream_lines_avx512 : stream_lines_avx)(to, from, bytes);
    return true;
}

void copy_non_temporal_end(void) {
    _mm_sfence();
}

#else

/* glibc's memcpy is a loop of NEON pairs already. */
static bool copy_lines(char *to, const char *from, size_t bytes) {
    (void)to, (void)from, (void)bytes;
    return false;
}

#if defined(__aarch64__)
#include <arm_neon.h>

static bool stream_lines(char *to, const char *from, size_t bytes) {
    for (size_t i = 0; i < bytes; i += 32) {
        uint8x16_t low = vld1q_u8((const uint8_t *)from + i), high = vld1q_u8((const uint8_t *)from + i + 16);
        __asm__ volatile("stnp %q0, %q1, [%2]" : : "w"(low), "w"(high), "r"(to + i) : "memory");
    }
    return true;
}
#else
#define stream_lines copy_lines
#endif

void copy_non_temporal_end(void) {} /* a store-release orders these stores too */

#endif

void copy_between_cores(void *to, const void *from, size_t bytes) {
    size_t lines = bytes / CACHE_LINE * CACHE_LINE, done = copy_lines(to, from, lines) ? lines : 0;
    copy_bytes((char *)to + done, (const char *)from + done, bytes - done);
}

void copy_non_temporal(void *to, const void *from, size_t bytes) {
    size_t lines = bytes / CACHE_LINE * CACHE_LINE, done = stream_lines(to, from, lines) ? lines : 0;
    copy_bytes((char *)to + done, (const char *)from + done, bytes - done);
}

void copy_past_caches(void *to, const void *from, size_t bytes) {
    size_t head = (size_t)min64((int64_t)(-(uintptr_t)to % CACHE_LINE), (int64_t)bytes);
    copy_bytes(to, from, head);
    copy_non_temporal((char *)to + head, (const char *)from + head, bytes - head);
    copy_non_temporal_end();
}
