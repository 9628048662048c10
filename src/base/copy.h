/* memcpy for paths where the call would cost more than the copy. */
#pragma once

#include "base/basics.h"

#include <string.h>

/* With no bytes, the pointers may be null. */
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
