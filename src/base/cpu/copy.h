/* Copies that beat memcpy where they are used. */
#pragma once

#include "base/basics.h"

#include <string.h>

/* For a few bytes, where the call would cost more than the copy. With none, the pointers may be null. */
ALWAYS_INLINE void copy_bytes(void *to, const void *from, size_t bytes) {
    /* Two fixed copies that overlap cover every length between one and two of them. */
    if (bytes >= 8 && bytes <= 16) {
        memcpy(to, from, 8);
        memcpy((char *)to + bytes - 8, (const char *)from + bytes - 8, 8);
    } else if (bytes >= 4 && bytes < 8) {
        memcpy(to, from, 4);
        memcpy((char *)to + bytes - 4, (const char *)from + bytes - 4, 4);
    } else if (bytes) {
        memcpy(to, from, bytes);
    }
}

/* For memory that another core has just written, or is about to read. */
void copy_between_cores(void *to, const void *from, size_t bytes);

/* Writes past the caches, to the start of a cache line. Call copy_non_temporal_end before publishing the
 * data. */
void copy_non_temporal(void *to, const void *from, size_t bytes);
void copy_non_temporal_end(void);

/* The two in one, to any address. It spares reading lines from memory only to overwrite them. */
void copy_past_caches(void *to, const void *from, size_t bytes);
