/* One copy by plain loads and stores, where a buffer is mappable (peer/mappable.h).
 *
 *   both buffers        the two sides share the work (claim.h)
 *   only the sender's   the receiver copies
 *   only the receiver's the sender copies, if it is waiting or the receiver could not read it anyway
 *
 * A side maps the other's buffer before it takes on any of the work, so no piece can fail. */
#include "base/heap/heap.h"
#include "boot/boot.h"
#include "datatype/device_type.h"
#include "datatype/wire.h"
#include "engine/peer/mappable.h"
#include "engine/rndv/claim.h"
#include "engine/rndv/rndv.h"

#include <stdlib.h>

enum {
    SMALLEST_COOPERATIVE = 16 * 1024, /* below it, telling the sender costs more than it saves */
    SMALLEST_SPECULATIVE = 16 * 1024, /* below it, two copies cost less than the handshake */
    MOST_SPECULATION_MISSES = 6,      /* each in a row doubles the sends until the next try */
    SHORTEST_SHARED_RUN = 128,        /* shorter runs are packed faster by the core that has their lines */
    LARGEST_LAYOUT = 4096, /* bytes of an encoded datatype, which the peer decodes for each message */
};

/* Describing a buffer, and reaching the peer's */

/* A datatype keeps this in the heap, from its first use until it is freed. */
struct shared_layout {
    int64_t bytes; /* 0 if it is too large */
    char encoded[];
};

static struct shared_layout *share_layout(struct datatype *type) {
    int64_t bytes;
    void *encoded = datatype_encode(type, &bytes), *earlier = NULL;
    bytes = bytes <= LARGEST_LAYOUT ? bytes : 0;
    struct shared_layout *layout = mappable_alloc(sizeof *layout + (size_t)bytes, CACHE_LINE);
    if (layout)
        memcpy(layout->encoded, encoded, (size_t)(layout->bytes = bytes));
    free(encoded);
    if (!layout || atomic_compare_exchange_strong(&type->shared_layout, &earlier, layout))
        return layout;
    heap_free(layout);
    return earlier;
}

NOINLINE static struct mapped_buffer describe_scattered(const struct cursor *data) {
    struct datatype *type = data->type;
    if (cursor_has_device_type(data) || data->position > UINT16_MAX ||
        type->size / loop_runs(&type->loop) < SHORTEST_SHARED_RUN)
        return (struct mapped_buffer){0};
    struct span span = datatype_span(type, (data->bytes - 1) / type->size + 1);
    uint64_t low = mappable_locate(address_add(data->base, span.low), span.bytes);
    const struct shared_layout *layout = load_acquire(&type->shared_layout);
    if (!low || (!layout && !(layout = share_layout(type))) || !layout->bytes)
        return (struct mapped_buffer){0};
    uint32_t line = mappable_locate_line(layout);
    return (struct mapped_buffer){line ? low - (uint64_t)span.low : 0, line};
}

static struct mapped_buffer describe(const struct cursor *data) {
    if (!data->type)
        return (struct mapped_buffer){
            mappable_locate(address_add(data->base, data->position), cursor_left(data)), 0};
    return describe_scattered(data);
}

/* The layout of an abandoned send may have been freed, so nothing in it is trusted. */
NOINLINE static bool reach_scattered(int peer, struct mapped_buffer buffer, struct cursor *there) {
    uint64_t locator = mappable_locator_of_line(buffer.layout);
    const struct shared_layout *layout = mappable_reach(peer, locator, sizeof *layout);
    int64_t encoded_bytes = layout ? layout->bytes : 0;
    if (encoded_bytes <= 0 || encoded_bytes > LARGEST_LAYOUT ||
        !(layout = mappable_reach(peer, locator, (int64_t)sizeof *layout + encoded_bytes)) ||
        datatype_decode(layout->encoded, encoded_bytes, &there->type) || !there->type->size)
        return false;
    struct span span = datatype_span(there->type, (there->bytes - 1) / there->type->size + 1);
    char *low = mappable_reach(peer, buffer.locator + (uint64_t)span.low, span.bytes);
    there->base = address_add(low, -span.low);
    return low != NULL;
}

/* Call leave afterwards, whatever it returns. */
static bool reach(int peer, struct mapped_buffer buffer, int64_t position, int64_t bytes,
                  struct cursor *there) {
    *there = (struct cursor){NULL, NULL, position, position + bytes};
    if (buffer.layout)
        return reach_scattered(peer, buffer, there);
    return buffer.locator && (there->base = mappable_reach(peer, buffer.locator, bytes));
}

static void leave(const struct cursor *there) {
    if (there->type)
        object_release(&there->type->object); /* it has no attributes, so nothing of the user's runs */
}

static void copy_piece(struct cursor to, struct cursor from, int64_t start, int64_t bytes, int64_t whole) {
    to.position += start;
    from.position += start;
    if (from.type)
        cursor_copy(&to, &from, bytes);
    else
        copy_out(&to, address_add(from.base, from.position), bytes, whole);
}

static bool is_between_neighbors(const struct transfer *transfer) {
    return !transfer->conn->channel && transfer->conn->peer != job.rank &&
           !cursor_has_device_type(&transfer->data);
}

/* Speculation.
 *
 * A blocking send below the eager limit must not wait for its receive. So its RTS is eager, and offers the
 * buffer too, for about a microsecond. A receiver with a matching receive makes it a rendezvous, and
 * otherwise the fragments follow. */

void mapped_offer(struct transfer *send, struct rts *rts) {
    struct conn *conn = send->conn;
    if (!is_between_neighbors(send))
        return;
    if (!rts->is_eager) {
        if (rts->bytes && !rts->is_throttled && !(send->data.type && send->data.position))
            rts->mapped = describe(&send->data);
        return;
    }
    if (rts->bytes < SMALLEST_SPECULATIVE || rts->send || send->data.type || !backoff_spins())
        return;
    rts->mapped = describe(&send->data);
    if (!rts->mapped.locator || conn->speculation_pause-- > 0)
        return;
    rts->send = transfer_id(send);
    rts->ticket = offer_open(conn->lane);
}

void mapped_await_answer(struct transfer *send, uint32_t ticket) {
    struct conn *conn = send->conn;
    bool is_accepted = offer_await(conn->lane, ticket);
    conn->speculation_misses =
        is_accepted ? 0 : (int)min64(conn->speculation_misses + 1, MOST_SPECULATION_MISSES);
    conn->speculation_pause = (1 << conn->speculation_misses) / 2;
    if (is_accepted) {
        send->send.is_eager = false;
        send->send.awaits_answer = true;
        conn->lane->open_rendezvous++;
    }
}

void mapped_answer(const struct conn *conn, struct rts *rts, const struct transfer *receive) {
    if (conn->channel)
        return;
    bool accepts = receive && !cursor_has_device_type(&receive->data) &&
                   mappable_reach(conn->peer, rts->mapped.locator, rts->bytes);
    if (offer_answer(conn, rts->ticket, accepts))
        rts->is_eager = false;
    else
        rts->send = 0;
}

/* The receiver */

static bool is_usable(const struct transfer *receive) {
    const struct matched_state *matched = &receive->matched;
    if (!is_between_neighbors(receive))
        return false;
    if (matched->mapped.locator)
        return true;
    if (!describe(&receive->data).locator)
        return false;
    return !rndv_methods[RNDV_CMA]->is_usable(receive) ||
           (!peers_outnumber_cpus() && sender_is_waiting(receive));
}

static void conclude(struct transfer *receive) {
    mappable_count(cursor_left(&receive->data));
    if (receive->matched.send.id)
        rndv_finish(receive);
    else
        transfer_finish(receive);
}

static struct cts cts_for(const struct transfer *receive, struct mapped_buffer own, uint32_t ticket) {
    return (struct cts){
        .mapped = own, .position = own.layout ? (uint16_t)receive->data.position : 0, .ticket = ticket};
}

/* Returns whether it has copied all. */
static bool copy_with_sender(struct transfer *receive, struct cursor from, struct mapped_buffer own) {
    struct claims claims = claims_open(receive->conn, from.bytes);
    rndv_send_cts(receive, cts_for(receive, own, claims.ticket));
    do
        copy_piece(receive->data, from, claims.start, claims.bytes, from.bytes);
    while (claims_next(&claims));
    /* The sender reads this only after its last piece, and then need not wait for this side again. */
    if (claims.left_to_other && !rndv_may_have_read_stale(receive)) {
        rndv_send_fin(receive->conn, receive->matched.send);
        receive->matched.send.id = 0;
    }
    return !claims.left_to_other;
}

/* If it cannot map the buffer either, it answers with the pipeline's packets. */
static void leave_to_sender(struct transfer *receive, struct mapped_buffer own) {
    receive->matched.coming = cursor_left(&receive->data);
    rndv_send_cts(receive, cts_for(receive, own, 0));
    receive->matched.send.id = 0;
}

static void start(struct transfer *receive) {
    int64_t bytes = cursor_left(&receive->data);
    struct mapped_buffer own = describe(&receive->data);
    struct cursor from;
    if (!receive->matched.mapped.locator) {
        leave_to_sender(receive, own);
        return;
    }
    if (!reach(receive->conn->peer, receive->matched.mapped, 0, bytes, &from)) {
        receive->matched.mapped = (struct mapped_buffer){0};
        rndv_start(receive);
    } else if (!own.locator || bytes < SMALLEST_COOPERATIVE || peers_outnumber_cpus()) {
        copy_piece(receive->data, from, 0, bytes, bytes);
        conclude(receive);
    } else if (copy_with_sender(receive, from, own)) {
        conclude(receive);
    }
    leave(&from);
}

/* An empty packet says that the sender has copied its part. */
static void take_data(struct transfer *receive, const struct packet *packet, const void *payload) {
    (void)packet, (void)payload;
    conclude(receive);
}

/* The sender */

static void help_receiver(struct transfer *send, const struct cts *cts) {
    struct claims claims = claims_join(send->conn, cts->ticket, cts->bytes);
    struct cursor to;
    bool has_copied = false;
    if (reach(send->conn->peer, cts->mapped, cts->position, cts->bytes, &to))
        for (; claims_next(&claims); has_copied = true)
            copy_piece(to, send->data, claims.start, claims.bytes, cts->bytes);
    if (has_copied)
        conn_send_control(send->conn, rndv_data_packet(send, PACKET_DATA, 0, false), NULL);
    leave(&to);
}

/* The cursor stays where it is, so that a copy of an abandoned send has all for the pipeline. */
static enum stage take_cts(struct transfer *send, const struct cts *cts) {
    struct cursor to = {0};
    if (cts->ticket) {
        help_receiver(send, cts);
        return STAGE_RTS_SENT;
    }
    if (!cursor_has_device_type(&send->data) &&
        reach(send->conn->peer, cts->mapped, cts->position, cts->bytes, &to))
        copy_piece(to, send->data, 0, cts->bytes, cts->bytes);
    else
        send->method = RNDV_PIPELINE;
    leave(&to);
    return STAGE_QUEUED_DATA;
}

static bool push(struct transfer *send) {
    struct ring_room room = conn_reserve(send->conn, 0);
    if (room.payload)
        conn_commit(send->conn, room, rndv_data_packet(send, PACKET_DATA, 0, false), false);
    return room.payload != NULL;
}

const struct rndv_method rndv_mapped = {
    .is_usable = is_usable, .start = start, .take_data = take_data, .take_cts = take_cts, .push = push};
