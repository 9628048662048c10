/* The unit that every transport carries, in order: this header, and a payload of `bytes`. The engine gives
 * the fields their meaning. */
#pragma once

#include "base/basics.h"

struct packet {
    uint32_t kind : 8;
    uint32_t bytes : 24;
    uint32_t target; /* a context, or a request */
    int32_t source;
    int32_t tag;
};

_Static_assert(sizeof(struct packet) == 16, "a packet shares one cache line with a small payload");

static inline struct packet packet_make(unsigned kind, int64_t bytes, uint32_t target, int source, int tag) {
    return (struct packet){kind & 0xff, (uint32_t)bytes & 0xffffff, target, source, tag};
}
