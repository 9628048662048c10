/* A link: the ordered stream of packets between a lane here and a lane of a peer, and what waits to enter it.
 * Private to the engine; the lane's lock is held. */
#pragma once

#include "engine/lane.h"
#include "engine/payload.h"
#include "transport/network.h"

enum { LARGE_SIZE_CLASSES = 8 };

/* An answer to a sender has the send's id in `target`, and its message's number in `source`. */
enum packet_kind {
    PACKET_MESSAGE, /* an envelope and all of its data */
    PACKET_OFFER,   /* an envelope and a `struct offer` */
    PACKET_FOLLOW,  /* data of the link's latest offer, which did not wait to be asked */
    PACKET_ASK,     /* the receiver wants an offer's data in packets: `struct ask` */
    PACKET_DATA,  /* data that was asked for; in both, `tag` is a stopwatch (payload.h), and `source` is 1 if
                     the sender could not read its buffer */
    PACKET_SHARE, /* the receiver is reading an offer's data, and the sender may write some: `struct share` */
    PACKET_WRITTEN, /* the sender has written its part: an errno in `tag` */
    PACKET_TAKEN,   /* the receiver needs nothing more of an offer */
    PACKET_CANCEL,  /* an envelope and a `struct cancel` */
    PACKET_VERDICT, /* ends a cancel, which has succeeded if PACKET_DROPPED came before */
    PACKET_PAUSE,   /* too much waits unreceived: send no data until it is asked for */
    PACKET_RESUME,
    PACKET_BUFFER,   /* the sender is to buffer a send that was held back, since the job would deadlock */
    PACKET_DROPPED,  /* nobody will receive the message whose number is in `source` */
    PACKET_GOODBYE,  /* the peer has read `source` envelopes, and will receive no more; `tag` is 1 if it has
                        also  closed the link */
    PACKET_HELLO,    /* the first in an inbox: a `struct hello`, and the writer's lane in `source` */
    PACKET_RING,     /* the last in an inbox: the offset of the ring that takes over */
    PACKET_ASK_BULK, /* like PACKET_ASK, for the data as the network's bulk payload */
    PACKET_HANDLE, /* in place of data: where it is on a device, for an ask whose `tag` is 1 (on_device.c) */
    PACKET_NOTICE, /* see notice.h */
};

/* A packet that is not part of a message's stream, and overtakes those that wait. */
struct control {
    struct list in_queue;
    struct packet packet;
    char payload[RING_INLINE_BYTES];
};

struct UNPADDED hello {
    struct process_name name;
    uint32_t serial; /* under which the reader knows the writer's job; see foreign.h */
};

/* A writer of a lane's inbox. */
struct origin {
    struct match_entry entry;
    struct link *link;
    struct origin *earlier; /* of the same link */
};

struct link {
    struct ring_writer writer;
    struct doorbell *doorbell;
    uint64_t event; /* the remote lane's, for the doorbell */
    /* What may be sent with no further thought. Negative while the link is blocked or paused, and from time
     * to time, so that a process that only sends still reads its packets. */
    int64_t allowance;
    uint32_t envelopes_sent, envelopes_received; /* number the messages, for cancelling */
    int peer;
    struct lane *lane;

    struct list sends, controls; /* waiting for room */
    struct list in_blocked;      /* linked to itself when nothing waits */
    struct list in_paused;       /* linked to itself unless the peer was told to pause */
    bool is_paused;              /* by the peer */

    struct list copies; /* offered in place of sends that have ended early; see abandon.c */

    /* Which messages the peer will never receive; see cancel.c. */
    void *dropped; /* a tsearch tree of numbers */
    int dropped_count;
    uint32_t envelopes_read;      /* by the peer, when it said goodbye */
    uint32_t envelopes_confirmed; /* to the peer, in this side's goodbye */
    bool has_heard_goodbye, is_closed_there, is_closed_here;

    uint64_t packets_sent, packets_received; /* on a channel; a deadlock needs both sides to agree */

    struct payload_writer payloads;
    struct contest direct_or_packets[LARGE_SIZE_CLASSES]; /* for what it receives; see direct.c */

    struct pipe *pipe; /* of the first of `sends`, while packets empty a twin */

    /* Where PACKET_FOLLOW goes: one of these, or nowhere. */
    struct transfer *filling_receive;
    struct message *filling_message;

    struct channel *channel; /* to another node, in place of the ring and all that follows */
    struct segment *segment;
    struct ring *remote_inbox;
    struct ring *incoming_ring; /* once the peer has one */
    int packets_until_ring;     /* 0 once it is settled whether the link gets one */

    uint32_t remote_lane;
    struct origin *origins;
    struct list in_foreign;
};

struct link *link_open(struct lane *lane, int peer, uint32_t remote_lane);

ALWAYS_INLINE struct link *link_to(struct lane *lane, int peer, uint32_t remote_lane) {
    const struct link_table *table = &lane->links[remote_lane];
    if (likely((uint32_t)peer < table->capacity && table->links[peer]))
        return table->links[peer];
    return link_open(lane, peer, remote_lane);
}

/* The most that one packet may carry. */
static inline int64_t link_largest_payload(const struct link *link) {
    return link->channel ? PACKET_LARGEST_PAYLOAD
                         : min64(link->writer.data_bytes / 4, PACKET_LARGEST_PAYLOAD);
}

/* Room for a packet, or none: no `payload`. Nothing else may be sent on the link before link_commit. */
struct ring_room link_reserve(struct link *link, uint32_t bytes);

ALWAYS_INLINE void link_publish(struct link *link, struct ring_room room, struct packet packet) {
    ring_publish(&link->writer, room.slot, packet);
    doorbell_signal(link->doorbell, link->event);
}

/* Like link_publish, for a link of either kind. With `more`, another packet follows at once. */
static inline void link_commit(struct link *link, struct ring_room room, struct packet packet, bool more) {
    if (unlikely(link->channel)) {
        link->packets_sent++;
        channel_commit(link->channel, packet, more);
    } else {
        link_publish(link, room, packet);
    }
}

void links_each(struct lane *lane, void (*visit)(struct link *, void *), void *argument);

/* Whether the peer has finalized, failed or closed its end, and so may never read a packet again. */
bool link_peer_has_stopped(const struct link *link);

/* Never blocks. The payload fits in a slot. */
void link_send_control(struct link *link, struct packet packet, const void *payload);

static inline bool link_is_blocked(const struct link *link) {
    return !list_is_empty(&link->in_blocked);
}

/* Notes that something waits on the link, for progress to send. */
void link_block(struct link *link);

/* Sends what waits, as far as there is room. Returns whether anything went. */
bool link_flush(struct link *link);

/* Forgets the control packets that wait for a peer that has failed. */
void link_abandon(struct link *link);

void link_handle_hello(struct lane *lane, uint32_t origin, const struct packet *packet, const void *payload);
void link_handle_ring(struct link *link, const void *payload);

static inline struct match_key origin_key(uint32_t origin) {
    return (struct match_key){.tag = (int)origin};
}

/* NULL for a writer that has been forgotten. */
static inline struct link *link_of_origin(const struct lane *lane, uint32_t origin) {
    struct match_entry *entry = *match_find(&lane->origins, origin_key(origin));
    return likely(entry) ? container_of(entry, struct origin, entry)->link : NULL;
}

/* parting.c: for a lane's links to some peers of another job. */

struct peer_range {
    int first, count;
};

/* Tells the peers that these links end. Further traffic gets new ones. */
bool links_say_goodbye(struct lane *lane, struct peer_range peers);

/* Whether closing them would lose nothing that a peer waits for. */
bool links_are_settled(struct lane *lane, struct peer_range peers);
bool links_close(struct lane *lane, struct peer_range peers);

/* The peers have closed their ends. What they sent stays receivable, and further traffic gets new links. */
bool links_retire(struct lane *lane, struct peer_range peers);

/* For a packet in the inbox whose writer has been forgotten. */
void lane_drop_packet(struct lane *lane, const struct packet *packet, const void *payload);
