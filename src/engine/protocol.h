/* The protocol that moves a message, and the state that it keeps. Private to the engine; the lane's lock is
 * held.
 *
 * A small message is one packet. A larger one is an offer, and its data follows at once if it is below the
 * threshold. Otherwise the receiver, once it has a buffer, either reads the data straight from the sender,
 * who may help (direct.c), or asks for it in packets. */
#pragma once

#include "base/copy.h"
#include "datatype/twin.h"
#include "engine/link.h"
#include "engine/transfer.h"
#include "engine/watch.h"

struct UNPADDED offer {
    int64_t bytes;
    uint64_t address; /* of the data in the sender, or 0 if it cannot be read there */
    uint32_t send;    /* the transfer to answer, or 0 if the sender expects no answer */
    bool data_follows;
    bool is_held_back; /* the data would have followed, but for a pause */
};

/* The payload of PACKET_OFFER, which ends before the note if there is none. */
struct UNPADDED noted_offer {
    struct offer offer;
    struct note note;
};

struct UNPADDED ask {
    int64_t bytes;
    uint32_t receive;
};

struct share {
    int64_t bytes;
    uint64_t address;
    uint32_t receive, ticket;
};

struct cancel {
    uint32_t number, canceller;
};

enum stage {
    STAGE_IDLE, /* spare, done, or not the engine's to move */
    /* In a link's queue: */
    STAGE_QUEUED_MESSAGE,
    STAGE_QUEUED_OFFER,
    STAGE_QUEUED_FOLLOW,
    STAGE_QUEUED_DATA,
    STAGE_QUEUED_CANCEL,
    /* Waiting for the receiver: */
    STAGE_OFFERED,
    STAGE_BULK_OUT,
    STAGE_CANCELLING,
    /* Waiting for a message: */
    STAGE_POSTED,
    STAGE_PROBING,
    /* Waiting for its data: */
    STAGE_FILLING,
    STAGE_SHARING,
    STAGE_BULK_IN,
};

/* Every request is one of these. */
struct transfer {
    _Alignas(CACHE_LINE) struct request request;
    uint8_t stage;
    bool is_send, holds_type;
    uint8_t parts;           /* its own stage, and children: it is done when none is left */
    uint32_t other_side;     /* the peer's transfer */
    struct transfer *parent; /* or the next spare */
    struct link *link;       /* a send's, and a receive's once it has matched */
    struct cursor data;
    struct list in_queue; /* a link's sends or copies, a context's probes, or the lane's orphans */
    union {
        struct {
            struct packet envelope;
            struct context *context; /* for a copy to keep open; NULL once the receiver has left */
            uint32_t number;         /* on its link */
            bool data_follows, awaits_answer, may_hand_over;
            bool is_held_back; /* see `struct offer` */
            bool is_dropped;   /* it is known that nobody will receive it */
            struct note note;
        } send;
        struct {
            struct match_entry entry;
            uint64_t order;
            bool claims_message; /* of a probe */
            struct message *message;
        } posted;
        struct {
            int64_t coming;      /* bytes still to arrive, which may be more than fit */
            int64_t nanoseconds; /* of a timed one: when its data began to come, or -1 before that; else 0 */
            struct pipe *pipe;   /* while packets fill a twin */
            struct sharing_times {
                int64_t began, read;
                uint32_t ticket;
            } sharing;       /* while both sides copy */
            uint32_t number; /* of the message */
            bool direct_failed;
        } matched;
    };
};

_Static_assert(sizeof(struct transfer) <= 4 * (size_t)CACHE_LINE,
               "a window of requests should stay in the first cache");

enum { TRANSFERS_PER_CHUNK = 64 };

struct transfer_chunk {
    struct transfer transfers[TRANSFERS_PER_CHUNK];
    struct transfer_chunk *next;
};

/* What is known of a message as it arrives. */
struct arrival {
    struct link *link;
    uint32_t number; /* on its link */
    int source, tag;
    struct offer offer;
    struct note note;
};

/* A message that arrived before its receive. */
struct message {
    struct object object; /* once it is claimed */
    struct match_entry entry;
    struct list in_arrivals;
    struct context *context;
    struct arrival arrival;
    struct match_entry by_number;
    bool is_numbered; /* `by_number` is in the lane's table */
    bool is_spoiled;  /* its sender could not read its buffer */
    int64_t stored;   /* bytes of `data` so far */
    char data[];
};

/* request.c */

void transfers_grow(struct lane *lane);

ALWAYS_INLINE struct transfer *transfer_of(const struct request *request) {
    return container_of(request, struct transfer, request);
}

/* With one part, and no stage. Spare transfers are kept clean but for what is set here. */
ALWAYS_INLINE struct transfer *transfer_new(struct lane *lane, struct context *context) {
    if (unlikely(!lane->spare_transfers))
        transfers_grow(lane);
    struct transfer *transfer = lane->spare_transfers;
    lane->spare_transfers = transfer->parent;
    transfer->parent = NULL;
    transfer->parts = 1;
    transfer->request.outcome = OUTCOME_EMPTY;
    transfer->request.context = context;
    if (context)
        context->users++;
    return transfer;
}

/* One that finishes a part of `parent`, and then frees itself. */
struct transfer *transfer_new_child(struct transfer *parent);

ALWAYS_INLINE void transfer_hold_type(struct transfer *transfer, const struct cursor *data) {
    if (unlikely(data->type)) {
        object_retain(&data->type->object);
        transfer->holds_type = true;
    }
}

static inline uint32_t transfer_id(const struct transfer *transfer) {
    return (uint32_t)object_handle(&transfer->request.object);
}

/* The transfer that a packet names, if it is at that stage with that link; else NULL. */
struct transfer *transfer_named(const struct link *link, uint32_t id, enum stage stage);

static inline bool transfer_awaits_message(const struct transfer *transfer) {
    return transfer->stage >= STAGE_POSTED && transfer->stage <= STAGE_PROBING;
}

static inline bool transfer_is_cancel(const struct transfer *transfer) {
    return transfer->stage == STAGE_QUEUED_CANCEL || transfer->stage == STAGE_CANCELLING;
}

void transfer_finish_slowly(struct transfer *transfer);

/* Ends its stage. It may be freed at once. */
ALWAYS_INLINE void transfer_finish(struct transfer *transfer) {
    transfer->stage = STAGE_IDLE;
    if (likely(--transfer->parts == 0 && !transfer->request.abandoned && !transfer->request.sleepers))
        store_release(&transfer->request.done, true);
    else
        transfer_finish_slowly(transfer);
}

void transfer_fail(struct transfer *transfer, int error);

/* Calls `visit` for every transfer of the lane that has a stage. */
void transfers_each(struct lane *lane, void (*visit)(struct transfer *, void *), void *argument);

/* send.c */

void send_start(struct transfer *send, const struct envelope *envelope, const struct cursor *data,
                bool synchronous);
void send_enqueue(struct transfer *send, enum stage stage);

/* The send that an answer is for, if it is at that stage; else NULL. */
struct transfer *send_answered(const struct link *link, const struct packet *packet, enum stage stage);

/* For the first in its link's queue: sends what there is room for. Returns whether it has left the queue. */
bool send_push(struct transfer *send);

/* Whether there are open offers, and all are among the requests. Entries may be NULL. */
bool sends_cover_open_offers(struct lane *lane, struct request *const *requests, int count);

void send_handle_ask(struct link *link, const struct packet *packet, const void *payload);
void send_handle_taken(struct link *link, const struct packet *packet);

/* cancel.c */

void cancel_send(struct transfer *send);

/* Ends a cancel that will get no verdict, since the peer has gone. */
void cancel_conclude_alone(struct transfer *canceller);

void cancel_handle_request(struct link *link, const struct packet *packet, const void *payload);
void cancel_handle_verdict(struct link *link, const struct packet *packet);
void cancel_handle_dropped(struct link *link, const struct packet *packet);
void cancel_forget_dropped(struct link *link);

/* abandon.c */

/* Ends a send at once, with the error or with none. A copy of its data takes its place on the link. Returns
 * the copy, or NULL, having done nothing, if there can be none. */
struct transfer *send_leave_copy(struct transfer *send, int error);

/* Ends a send of which nothing has left yet. Nobody will receive it. */
void send_retract(struct transfer *send, int error);

/* Ends a transfer early, so that its buffer is the user's again and the link stays sound. Returns false if
 * its data is moving, and has to be waited for. */
bool transfer_abandon(struct transfer *transfer, int error);

/* Takes it out of whatever queue its stage has it in, and ends it with the error. The peer is not told. */
void transfer_withdraw(struct transfer *transfer, int error);

/* Ask after reading a sender's memory: if true, the user may have had that buffer back meanwhile. */
bool offers_may_be_stale(const struct link *link);

/* departure.c */

void link_say_goodbye(struct link *link, bool closes);
void link_handle_goodbye(struct link *link, const struct packet *packet);

/* Whether the peer has finalized or closed its end, and all that it sent before has been handled. A peer on
 * another node may be starting again unseen, unless `for_good` is asked for. Not for use in a handler. */
bool link_has_ended(struct link *link, struct packet envelope, bool for_good);

void send_end_unreceived(struct transfer *send);

/* Returns whether the peer has left, and the cancel is over. */
bool cancel_ends_by_departure(struct transfer *canceller);

/* Ends the sends that wait for a peer that has left. Returns whether it has ended any. */
bool lane_notice_departures(struct lane *lane);

/* flow.c */

void flow_add_message(const struct message *message);
void flow_remove_message(struct message *message);
void flow_handle_buffer(struct link *link, const struct packet *packet);

/* receive.c */

void receive_start(struct transfer *receive, const struct pattern *pattern, const struct cursor *data);
void receive_unpost(struct transfer *receive);

/* Gives a receive its message, of which `present` bytes are at hand. */
void receive_accept(struct transfer *receive, const struct arrival *arrival, const void *data,
                    int64_t present);
void receive_ask_for_data(struct transfer *receive, bool takes_handle);

/* Fails a receive whose sender could not read its buffer. */
COLD void receive_spoil(struct transfer *receive, const struct link *link);

void receive_handle_envelope(struct link *link, const struct packet *packet, const void *payload);
void receive_handle_follow(struct link *link, const struct packet *packet, const void *payload);
void receive_handle_data(struct link *link, const struct packet *packet, const void *payload);

static inline bool pattern_matches(int peer, int tag, struct match_key message) {
    return (peer == ANY_PEER || peer == message.peer) &&
           (tag == ANY_TAG ? message.tag >= 0 : tag == message.tag);
}

/* Tells the sender, if it waits to hear, that nothing more is needed of it. */
void offer_release(struct link *link, uint32_t send, uint32_t number);

/* For a receive that has fetched all of its data by itself. */
void receive_finish_offer(struct transfer *receive);

/* message.c */

void message_keep(const struct arrival *arrival, struct match_key key, const void *data, int64_t present);
struct message *message_find(const struct pattern *pattern);

/* Takes it out of matching, hands it to the receive, and frees it. */
void message_receive(struct message *message, struct transfer *receive);

/* Frees it, and tells its sender that it was never received. */
void message_drop(struct message *message);
void messages_drop_all(struct context *context);

/* Calls `visit`, which may drop it, for every message of the lane that is not claimed. */
void messages_each(struct lane *lane, void (*visit)(struct message *, void *), void *argument);

/* watch.c */

/* For a message with a note: a receive has matched it or, with NULL, it is dropped. */
void watch_arrival(const struct arrival *arrival, const struct transfer *receive);

/* direct.c */

/* Returns false, having done nothing, if the data has to come in packets. */
bool direct_receive(struct transfer *receive, uint64_t address);

/* Call with each packet of data, before it is copied, for a receive that is timed. */
void direct_time_packets(struct transfer *receive, int64_t bytes);

void direct_handle_share(struct link *link, const struct packet *packet, const void *payload);
void direct_handle_written(struct link *link, const struct packet *packet);

/* on_device.c: for transfers whose cursor has a twin. */

/* Between the buffer and a packet. `left` counts these bytes and all that are still to move. */
int device_move_payload(struct transfer *transfer, void *payload, int64_t bytes, int64_t left, bool writes);
void device_abandon_pipe(struct transfer *transfer);

bool device_takes_handle(const struct transfer *receive);

/* Returns false if there is no room. Otherwise the send now awaits an answer, or has to send packets. */
bool device_hand_over(struct transfer *send);
void device_handle_handover(struct link *link, const struct packet *packet, const void *payload);

/* progress.c */

/* Handles packets and sends what waits; runs no tasks. It may stop early once `until` is done. */
bool lane_move_packets(struct lane *lane, const struct request *until);

void link_handle_packet(struct link *link, const struct packet *packet, const void *payload);

/* failure.c */

/* Ends, with an error, whatever waits for a peer that has failed. Returns whether there was a new failure. */
bool lane_notice_failures(struct lane *lane);

/* Whether the lane has noticed that the peer, which may be ANY_PEER, has failed. */
static inline bool lane_has_lost(const struct lane *lane, int peer) {
    return unlikely(lane->failures_seen) && peer != ANY_PEER && peer_has_failed(peer);
}
