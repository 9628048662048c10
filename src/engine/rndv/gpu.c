/* From GPU to GPU on one node. The receiver asks for an IPC handle. If the sender's buffer is on a device
 * too, and can be shared, it answers with the handle and its layout, and the receiver copies. Otherwise it
 * answers with the pipeline's packets. */
#include "base/settings.h"
#include "boot/boot.h"
#include "datatype/device_copy.h"
#include "datatype/wire.h"
#include "engine/rndv/rndv.h"
#include "object/error.h"

#include <stdlib.h>

/* The description of the sender's datatype follows, unless it has one run. */
struct gpu_handle {
    struct device_export export; /* not filled in for the sender's own process, which may not open it */
    uint64_t base;
    int64_t position;
};

/* The receiver */

static bool is_usable(const struct transfer *receive) {
    return cursor_has_device_type(&receive->data) && settings.gpu_ipc && peer_is_local(receive->conn->peer) &&
           cursor_locate(receive->data).device;
}

static void start(struct transfer *receive) {
    receive->matched.coming = cursor_left(&receive->data);
    rndv_send_cts(receive, (struct cts){0});
}

/* Returns false if the sender's memory cannot be reached. */
static bool copy_from_sender(struct transfer *receive, const struct gpu_handle *handle,
                             struct datatype *type) {
    struct outcome *outcome = &receive->request.outcome;
    struct device_cursor to = cursor_locate(receive->data);
    struct device_cursor from = {{(char *)(uintptr_t)handle->base, type, handle->position,
                                  handle->position + cursor_left(&receive->data)},
                                 to.device};
    char *imported = NULL;
    if (receive->conn->peer == job.rank)
        from = cursor_locate_any(from.cursor);
    else if (to.device && (imported = device_import(to.device, receive->conn->peer, &handle->export)))
        from.cursor.base = address_add(imported, (int64_t)(handle->base - handle->export.start));
    else
        return false;
    outcome->error = first_error(outcome->error, device_cursor_copy(to, from, cursor_left(&receive->data)));
    if (imported)
        device_import_end(to.device, imported);
    return true;
}

static void take_data(struct transfer *receive, const struct packet *packet, const void *payload) {
    struct gpu_handle handle;
    struct datatype *type = NULL;
    memcpy(&handle, payload, sizeof handle);
    int64_t described = packet->bytes - (int64_t)sizeof handle;
    if ((!described || !datatype_decode((const char *)payload + sizeof handle, described, &type)) &&
        copy_from_sender(receive, &handle, type))
        rndv_finish(receive);
    else
        rndv_fall_back(receive);
    if (type)
        object_release(&type->object); /* it has no attributes, so nothing of the user's runs */
}

/* The sender */

static enum stage take_cts(struct transfer *send, const struct cts *cts) {
    (void)send, (void)cts;
    return STAGE_QUEUED_DATA;
}

static bool export_cursor(const struct cursor *data, struct device_export *export) {
    struct span span = {data->position, cursor_left(data)};
    if (data->type)
        span = datatype_span(data->type, (data->bytes - 1) / data->type->size + 1);
    return device_export(address_add(data->base, span.low), span.bytes, export);
}

static bool push(struct transfer *send) {
    struct conn *conn = send->conn;
    struct device_cursor data = cursor_locate(send->data);
    struct gpu_handle handle = {.base = (uintptr_t)data.cursor.base, .position = data.cursor.position};
    bool can_share = data.device && (conn->peer == job.rank || export_cursor(&data.cursor, &handle.export));
    int64_t described = 0;
    void *description = can_share && data.cursor.type ? datatype_encode(data.cursor.type, &described) : NULL;
    int64_t bytes = (int64_t)sizeof handle + described;
    struct ring_room room = {0};
    if (!can_share || bytes > conn->largest_payload) {
        send->method = RNDV_PIPELINE;
    } else if ((room = conn_reserve(conn, bytes)).payload) {
        memcpy(room.payload, &handle, sizeof handle);
        copy_bytes((char *)room.payload + sizeof handle, description, (size_t)described);
        conn_commit(conn, room, rndv_data_packet(send, PACKET_DATA, bytes, false), false);
        send->send.awaits_answer = true;
    }
    free(description);
    return send->method == RNDV_PIPELINE ? pipeline_push(send, PACKET_DATA, cursor_left(&send->data))
                                         : room.payload != NULL;
}

const struct rndv_method rndv_gpu = {
    .is_usable = is_usable, .start = start, .take_data = take_data, .take_cts = take_cts, .push = push};
