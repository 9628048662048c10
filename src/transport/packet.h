/* The unit that every transport carries, in order: this header, and a payload of `bytes`. The engine gives
 * the fields their meaning. */
#pragma once

#include "base/basics.h"

enum { PACKET_LARGEST_PAYLOAD = 32 * 1024 };

struct packet {
    uint16_t kind;
    uint16_t bytes;
    uint32_t target; /* a context, or a request */
    int32_t source;
    int32_t tag;
};

_Static_assert(sizeof(struct packet) == 16, "a packet shares one cache line with a small payload");

static inline struct packet packet_make(unsigned kind, int64_t bytes, uint32_t target, int source, int tag) {
    return (struct packet){(uint16_t)kind, (uint16_t)bytes, target, source, tag};
}
