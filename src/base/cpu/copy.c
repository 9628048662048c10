#include "base/cpu/copy.h"

#if defined(__x86_64__)
#include <immintrin.h>

__attribute__((target("avx"))) static void copy_lines(char *to, const char *from, size_t bytes) {
    for (size_t i = 0; i < bytes; i += CACHE_LINE) {
        __m256i low = _mm256_loadu_si256((const void *)(from + i)),
                high = _mm256_loadu_si256((const void *)(from + i + 32));
        _mm256_storeu_si256((void *)(to + i), low);
        _mm256_storeu_si256((void *)(to + i + 32), high);
        __asm__ volatile(""); /* or the compiler turns the loop back into memcpy */
    }
}

void copy_between_cores(void *to, const void *from, size_t bytes) {
    /* AMD's string instructions, which memcpy uses, are up to twice as slow on lines that are not in its
     * cache. */
    size_t lines =
        __builtin_cpu_is("amd") && __builtin_cpu_supports("avx") ? bytes / CACHE_LINE * CACHE_LINE : 0;
    if (lines)
        copy_lines(to, from, lines);
    copy_bytes((char *)to + lines, (const char *)from + lines, bytes - lines);
}

__attribute__((target("avx"))) static void stream_lines(char *to, const char *from, size_t bytes) {
    for (size_t i = 0; i < bytes; i += CACHE_LINE) {
        __m256i low = _mm256_loadu_si256((const void *)(from + i)),
                high = _mm256_loadu_si256((const void *)(from + i + 32));
        _mm256_stream_si256((void *)(to + i), low);
        _mm256_stream_si256((void *)(to + i + 32), high);
    }
}

void copy_non_temporal(void *to, const void *from, size_t bytes) {
    size_t lines = __builtin_cpu_supports("avx") ? bytes / CACHE_LINE * CACHE_LINE : 0;
    if (lines)
        stream_lines(to, from, lines);
    copy_bytes((char *)to + lines, (const char *)from + lines, bytes - lines);
}

void copy_non_temporal_end(void) {
    _mm_sfence();
}

#else

void copy_between_cores(void *to, const void *from, size_t bytes) {
    copy_bytes(to, from, bytes);
}

void copy_non_temporal(void *to, const void *from, size_t bytes) {
    copy_bytes(to, from, bytes);
}

void copy_non_temporal_end(void) {}

#endif

void copy_past_caches(void *to, const void *from, size_t bytes) {
    size_t head = (size_t)min64((int64_t)(-(uintptr_t)to % CACHE_LINE), (int64_t)bytes);
    copy_bytes(to, from, head);
    copy_non_temporal((char *)to + head, (const char *)from + head, bytes - head);
    copy_non_temporal_end();
}
