/* The copy pipeline: the sender copies pieces into packets while the receiver copies earlier ones out. It
 * serves every connection, datatype and device, but needs both sides to the end. */
#include "base/clock.h"
#include "boot/boot.h"
#include "datatype/device_copy.h"
#include "engine/rndv/rndv.h"
#include "object/error.h"

/* A device's buffer passes through pinned staging buffers, which stay open from packet to packet. */

static void close_staging(struct transfer *transfer, struct device_pipeline **staging) {
    struct outcome *outcome = &transfer->request.outcome;
    if (*staging)
        outcome->error = first_error(outcome->error, device_pipeline_close(*staging));
    *staging = NULL;
}

/* `left` counts these bytes and all that are still to move. */
NOINLINE static void move_through_staging(struct transfer *transfer, struct device_pipeline **staging,
                                          void *payload, int64_t bytes, int64_t left) {
    if (!bytes)
        return;
    if (!*staging)
        *staging =
            device_pipeline_open(cursor_locate(transfer->data), left, transfer->stage == STAGE_RECEIVING);
    device_pipeline_move(*staging, &(struct cursor){payload, NULL, 0, bytes}, bytes);
    transfer->data.position += bytes;
    if (bytes == left)
        close_staging(transfer, staging);
}

static void abandon(struct transfer *transfer) {
    if (transfer->stage == STAGE_RECEIVING)
        close_staging(transfer, &transfer->matched.staging);
    else if (transfer->conn->sends.next == &transfer->in_queue)
        close_staging(transfer, &transfer->conn->staging);
}

/* The receiver */

static bool is_usable(const struct transfer *receive) {
    (void)receive;
    return true;
}

void pipeline_start(struct transfer *receive) {
    receive->method = RNDV_PIPELINE;
    receive->matched.coming = cursor_left(&receive->data);
    receive->matched.began = 0;
    rndv_send_cts(receive, (struct cts){0});
}

static void start(struct transfer *receive) {
    int peer = receive->conn->peer;
    if (peer_is_local(peer) && peer != job.rank && !peers_outnumber_cpus())
        rndv_choose_copy(receive, false);
    pipeline_start(receive);
}

COLD static void fail_for_sender(struct transfer *receive) {
    struct outcome *outcome = &receive->request.outcome;
    if (!outcome->error)
        outcome->error = error_new(MPI_ERR_OTHER, "rank %d could not copy the message out of its GPU",
                                   peer_name(receive->conn->peer).rank);
}

void pipeline_fill(struct transfer *receive, const void *data, int64_t bytes, bool sender_has_failed) {
    int64_t room = min64(receive->matched.coming, cursor_left(&receive->data));
    if (unlikely(sender_has_failed))
        fail_for_sender(receive);
    if (cursor_has_device_type(&receive->data))
        move_through_staging(receive, &receive->matched.staging, (void *)data, min64(bytes, room), room);
    else
        copy_out(&receive->data, data, min64(bytes, room), receive->request.outcome.bytes);
    receive->matched.coming -= bytes;
    if (receive->matched.coming > 0)
        return;
    if (receive->conn->filling_receive == receive)
        receive->conn->filling_receive = NULL;
    transfer_finish(receive);
}

/* The time runs from the first piece to the last, so that it leaves out a sender that came late. */
static void take_data(struct transfer *receive, const struct packet *packet, const void *payload) {
    struct matched_state *matched = &receive->matched;
    if (matched->policy && !matched->began) {
        matched->began = clock_nanoseconds();
        matched->timed_bytes = matched->coming;
    } else if (matched->policy && packet->bytes >= matched->coming) {
        rndv_record_time(receive, clock_nanoseconds(), matched->timed_bytes - packet->bytes);
    }
    pipeline_fill(receive, payload, packet->bytes, packet->data.has_failed);
}

/* The sender */

bool pipeline_push(struct transfer *send, enum packet_kind kind, int64_t wanted) {
    struct conn *conn = send->conn;
    struct cursor *data = &send->data;
    int64_t piece = conn->largest_payload;
    if (conn->cuts_small_pieces)
        piece = min64(piece, copy_piece_bytes(data->bytes, send->send.stores));
    for (int64_t bytes; (bytes = min64(piece, wanted)) > 0; wanted -= bytes) {
        struct ring_room room = conn_reserve(conn, bytes);
        if (!room.payload)
            return false;
        bool is_staged = cursor_has_device_type(data);
        if (is_staged)
            move_through_staging(send, &conn->staging, room.payload, bytes, cursor_left(data));
        else
            copy_in(room.payload, data, bytes, send->send.stores);
        conn_commit(conn, room, rndv_data_packet(send, kind, bytes, is_staged && send->request.outcome.error),
                    cursor_left(data) > 0);
    }
    return true;
}

bool pipeline_push_fragments(struct transfer *send, int64_t bytes) {
    struct conn *conn = send->conn;
    struct store_turn turn = {.stores = conn->stores.best};
    if (conn->times_stores && !send->data.type && !peers_outnumber_cpus())
        turn = copy_begin_stores(&conn->stores, bytes);
    send->send.stores = (uint8_t)turn.stores;
    bool is_all = pipeline_push(send, PACKET_FRAGMENT, bytes);
    if (turn.began && is_all)
        copy_end_stores(&conn->stores, turn, bytes);
    return is_all;
}

static enum stage take_cts(struct transfer *send, const struct cts *cts) {
    send->send.stores =
        cts->copy == COPY_NON_TEMPORAL && send->conn->cuts_small_pieces ? COPY_NON_TEMPORAL : COPY_CACHED;
    return STAGE_QUEUED_DATA;
}

static bool push(struct transfer *send) {
    return pipeline_push(send, PACKET_DATA, cursor_left(&send->data));
}

const struct rndv_method rndv_pipeline = {.is_usable = is_usable,
                                          .start = start,
                                          .take_data = take_data,
                                          .take_cts = take_cts,
                                          .push = push,
                                          .abandon = abandon,
                                          .accepts_from_network = is_usable};
