/* The table of the transport's own frames: for each kind its payload, its check and its handler. */
#include "transport/dispatch/dispatch.h"

#include <string.h>

static bool has_no_rest(const struct channel *channel, const struct net_frame *frame) {
    (void)channel;
    return !frame->rest_bytes;
}

static bool is_for_path(const struct channel *channel, const struct net_frame *frame) {
    return channel->path && !frame->rest_bytes;
}

static bool is_first_address(const struct channel *channel, const struct net_frame *frame) {
    return frame->rest_bytes && !fabric_reaches(channel);
}

static bool handle_payload(struct channel *channel, const struct net_frame *frame) {
    if (fabric_reaches(channel) && list_is_empty(&channel->in.payloads))
        fabric_leave_payload_to_tcp(channel, frame->payload.receive);
    return stream_expects_payload(channel, frame) && stream_handle_payload(channel, frame);
}

static bool handle_stopped(struct channel *channel, const struct net_frame *frame) {
    (void)frame;
    channel->peer_has_stopped = true;
    atomic_fetch_add(&network_departures, 1);
    socket_acknowledge_now(channel->fd);
    return true;
}

static bool handle_restarted(struct channel *channel, const struct net_frame *frame) {
    (void)frame;
    channel->peer_has_stopped = false;
    socket_acknowledge_now(channel->fd);
    return true;
}

static const struct frame_row {
    size_t payload_bytes;
    bool (*check)(const struct channel *, const struct net_frame *);
    frame_handler *handle;
} frames[] = {
    [FRAME_PAYLOAD] = {sizeof(struct payload_frame), has_no_rest, handle_payload},
    [FRAME_ZEROCOPY_ACK] = {sizeof(struct zerocopy_ack_frame), has_no_rest, stream_handle_zerocopy_ack},
    [FRAME_STOPPED] = {0, has_no_rest, handle_stopped},
    [FRAME_RESTARTED] = {0, has_no_rest, handle_restarted},
    [FRAME_ENDPOINT] = {sizeof(struct endpoint_frame), is_first_address, fabric_handle_endpoint},
    [FRAME_SWITCH] = {0, is_for_path, fabric_handle_switch},
    [FRAME_ACK_REQUEST] = {sizeof(struct ack_frame), is_for_path, fabric_handle_ack_request},
    [FRAME_ACK] = {sizeof(struct ack_frame), is_for_path, fabric_handle_ack},
};

bool frame_dispatch(struct channel *channel, const struct packet *header, const char *payload) {
    unsigned kind = header->kind - (unsigned)NETWORK_PACKET_KINDS;
    const struct frame_row *row = kind < count_of(frames) ? &frames[kind] : NULL;
    if (!row || header->bytes < row->payload_bytes)
        return false;
    struct net_frame frame = {.rest = payload + row->payload_bytes,
                              .rest_bytes = header->bytes - row->payload_bytes};
    memcpy(&frame, payload, row->payload_bytes);
    return row->check(channel, &frame) && row->handle(channel, &frame);
}
