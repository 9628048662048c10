/* Messages whose buffer has a twin (datatype/twin.h).
 *
 * Their packets pass through a pipe. But a receiver on the same node whose buffer is on a device says so when
 * it asks for the data. If the sender's is on one too, and can be shared, it answers with a handle and its
 * layout, and the receiver copies from device to device. If the receiver cannot open that, it asks again. */
#include "base/settings.h"
#include "boot/boot.h"
#include "datatype/located.h"
#include "datatype/wire.h"
#include "engine/protocol.h"
#include "object/error.h"

#include <stdlib.h>

/* The payload of PACKET_HANDLE. The description of the sender's datatype follows, unless it has one run. */
struct handover {
    struct device_export export; /* not filled in for the sender's own process, which may not open it */
    uint64_t base;
    int64_t position;
};

static void close_pipe(struct transfer *transfer, struct pipe **pipe) {
    struct outcome *outcome = &transfer->request.outcome;
    if (*pipe)
        outcome->error = first_error(outcome->error, pipe_close(*pipe));
    *pipe = NULL;
}

void device_abandon_pipe(struct transfer *transfer) {
    if (transfer->stage == STAGE_FILLING)
        close_pipe(transfer, &transfer->matched.pipe);
    else if (transfer->stage <= STAGE_QUEUED_CANCEL && transfer->link->sends.next == &transfer->in_queue)
        close_pipe(transfer, &transfer->link->pipe);
}

int device_move_payload(struct transfer *transfer, void *payload, int64_t bytes, int64_t left, bool writes) {
    struct pipe **pipe = writes ? &transfer->matched.pipe : &transfer->link->pipe;
    if (!bytes)
        return MPI_SUCCESS;
    if (!*pipe)
        *pipe = pipe_open(locate(transfer->data), left, writes);
    pipe_move(*pipe, &(struct cursor){payload, NULL, 0, bytes}, bytes);
    transfer->data.position += bytes;
    if (bytes == left)
        close_pipe(transfer, pipe);
    return transfer->request.outcome.error;
}

bool device_takes_handle(const struct transfer *receive) {
    return !receive->link->channel && settings.gpu_ipc && locate(receive->data).device;
}

static bool export_cursor(const struct cursor *data, struct device_export *export) {
    struct span span = {data->position, cursor_left(data)};
    if (data->type)
        span = datatype_span(data->type, (data->bytes - 1) / data->type->size + 1);
    return device_export(address_add(data->base, span.low), span.bytes, export);
}

bool device_hand_over(struct transfer *send) {
    struct link *link = send->link;
    struct located data = locate(send->data);
    struct handover handover = {.base = (uintptr_t)data.cursor.base, .position = data.cursor.position};
    bool can_share = data.device && (link->peer == job.rank || export_cursor(&data.cursor, &handover.export));
    int64_t described = 0;
    void *description = can_share && data.cursor.type ? datatype_encode(data.cursor.type, &described) : NULL;
    int64_t bytes = (int64_t)sizeof handover + described;
    struct ring_room room = {0};
    can_share = can_share && bytes <= link_largest_payload(link);
    if (can_share && (room = link_reserve(link, (uint32_t)bytes)).payload) {
        memcpy(room.payload, &handover, sizeof handover);
        if (description)
            memcpy((char *)room.payload + sizeof handover, description, (size_t)described);
        link_commit(link, room, packet_make(PACKET_HANDLE, bytes, send->other_side, 0, 0), false);
        send->send.awaits_answer = true;
        link->lane->open_offers++;
    }
    free(description);
    send->send.may_hand_over = can_share && !room.payload;
    return !send->send.may_hand_over;
}

/* Returns false if the sender's memory cannot be reached. */
static bool copy_from_sender(struct transfer *receive, const struct handover *handover,
                             struct datatype *type) {
    struct outcome *outcome = &receive->request.outcome;
    struct located to = locate(receive->data);
    struct located from = {
        {(char *)(uintptr_t)handover->base, type, handover->position, handover->position + outcome->bytes},
        to.device};
    char *start = NULL;
    if (receive->link->peer == job.rank)
        from = locate_unknown(from.cursor);
    else if (to.device && (start = device_import(to.device, receive->link->peer, &handover->export)))
        from.cursor.base = address_add(start, (int64_t)(handover->base - handover->export.start));
    else
        return false;
    outcome->error = first_error(outcome->error, located_copy(to, from, outcome->bytes));
    if (start)
        device_import_end(to.device, start);
    return true;
}

void device_handle_handover(struct link *link, const struct packet *packet, const void *payload) {
    struct transfer *receive = transfer_named(link, packet->target, STAGE_FILLING);
    struct handover handover;
    struct datatype *type = NULL;
    if (!receive)
        return;
    memcpy(&handover, payload, sizeof handover);
    int64_t described = packet->bytes - (int64_t)sizeof handover;
    if ((!described || !datatype_decode((const char *)payload + sizeof handover, described, &type)) &&
        copy_from_sender(receive, &handover, type) && !offers_may_be_stale(link))
        receive_finish_offer(receive);
    else
        receive_ask_for_data(receive, false);
    if (type)
        object_release(&type->object); /* it has no attributes, so nothing of the user's runs */
}
