/* What a channel's TCP connection carries beside the engine's packets. A frame has a packet's header, of
 * which it uses `kind` and `bytes`. dispatch/frames.c has the table of checks and handlers. */
#pragma once

#include "transport/network.h"

/* On the wire, NETWORK_PACKET_KINDS is added. */
enum net_frame_kind {
    FRAME_PAYLOAD,      /* a piece of a rendezvous payload follows it */
    FRAME_ZEROCOPY_ACK, /* zero-copy payloads have arrived, so their pages are free */
    FRAME_STOPPED,      /* see network_set_stopped */
    FRAME_RESTARTED,
    FRAME_ENDPOINT,    /* how to reach the sender on its fabric; the endpoint's address follows */
    FRAME_SWITCH,      /* the sender's further packets come over the fabric */
    FRAME_ACK_REQUEST, /* asks for FRAME_ACK once that many messages have come over the fabric */
    FRAME_ACK,         /* may also come unasked */
};

struct payload_frame {
    uint32_t receive, is_zerocopy;
    int64_t bytes;
};

struct zerocopy_ack_frame {
    uint32_t payloads; /* since the last such frame */
};

struct endpoint_frame {
    uint64_t transport; /* a hash of its name */
    uint64_t salt, largest_message;
    uint64_t path; /* for the headers of batches */
};

struct ack_frame {
    uint32_t messages; /* in all */
};

/* A frame that has been read. The payload is copied, since the stream does not align it. */
struct net_frame {
    union {
        struct payload_frame payload;
        struct zerocopy_ack_frame zerocopy_ack;
        struct endpoint_frame endpoint;
        struct ack_frame ack;
    };
    const char *rest; /* of the payload, after that */
    size_t rest_bytes;
};

/* Runs on the lane, with no lock. Returns false if the frame is malformed. */
typedef bool frame_handler(struct channel *channel, const struct net_frame *frame);
