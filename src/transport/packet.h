/* The unit that every transport carries, in order: this header, and a payload of `bytes`. */
#pragma once

#include "base/basics.h"

enum { PACKET_LARGEST_PAYLOAD = 32 * 1024 };

struct wire_envelope {
    uint32_t context; /* the receiver's */
    int32_t source;   /* what its status will show */
    int32_t tag;
};

/* Data has all that it needs in its header, so that its payload keeps its alignment. */
struct data_header {
    uint32_t receive;
    uint32_t method;
    uint32_t has_failed; /* the sender could not read its buffer, or write the receiver's */
};

struct packet {
    uint16_t kind; /* which says what else is there; see engine/conn/packets.h */
    uint16_t bytes;
    union {
        struct wire_envelope envelope;
        struct data_header data;
        uint32_t words[3]; /* of a transport's own frames */
    };
};

_Static_assert(sizeof(struct packet) == 16, "a packet shares one cache line with a small payload");

static inline struct packet packet_make(unsigned kind, int64_t bytes, uint32_t first, uint32_t second,
                                        uint32_t third) {
    return (struct packet){(uint16_t)kind, (uint16_t)bytes, .words = {first, second, third}};
}
