/* Flow control. A receiver that holds too many unexpected messages tells their senders to pause: they then
 * only offer even small ones, and wait. That costs the fast path nothing, since no credit is granted. */
#include "engine/flow.h"

#include "base/settings.h"
#include "engine/protocol.h"

/* Without word that the job is stuck, a backlog that nobody receives grows by one byte in this time. */
enum { NANOSECONDS_PER_BYTE = 64 };
#define SMALLEST_RAISED_LIMIT (8 * MIB)

_Atomic int lanes_holding_back;

/* A bare offer counts for nothing, since its sender waits already. */
static int64_t weight_of(const struct message *message) {
    const struct offer *offer = &message->arrival.offer;
    return offer->data_follows ? (int64_t)sizeof *message + offer->bytes : 0;
}

static int64_t limit_of(const struct lane *lane) {
    return max64(settings.unexpected_limit, lane->flow.raised_limit);
}

static void resume_all(struct lane *lane) {
    list_each_safe (node, &lane->flow.paused_links) {
        list_leave(node);
        link_send_control(container_of(node, struct link, in_paused), packet_make(PACKET_RESUME, 0, 0, 0, 0),
                          NULL);
    }
}

static int64_t backlog_of(const struct lane *lane) {
    return lane->unexpected_bytes + lane->flow.held_back;
}

static void renew_patience(struct lane *lane) {
    lane->flow.lowest_backlog = backlog_of(lane);
    lane->flow.patience =
        deadline_after(NANOSECONDS_PER_BYTE * max64(lane->unexpected_bytes, SMALLEST_RAISED_LIMIT));
}

void flow_add_message(const struct message *message) {
    struct link *link = message->arrival.link;
    struct lane *lane = link->lane;
    lane->unexpected_bytes += weight_of(message);
    if (unlikely(message->arrival.offer.is_held_back) && lane->flow.held_back++ == 0) {
        renew_patience(lane);
        atomic_fetch_add(&lanes_holding_back, 1);
    }
    if (unlikely(lane->unexpected_bytes > limit_of(lane)) && weight_of(message) &&
        list_is_empty(&link->in_paused)) {
        list_append(&lane->flow.paused_links, &link->in_paused);
        link_send_control(link, packet_make(PACKET_PAUSE, 0, 0, 0, 0), NULL);
    }
}

static void stop_holding_back(struct message *message) {
    message->arrival.offer.is_held_back = false;
    if (--message->arrival.link->lane->flow.held_back == 0)
        atomic_fetch_sub(&lanes_holding_back, 1);
}

void flow_remove_message(struct message *message) {
    struct lane *lane = message->arrival.link->lane;
    lane->unexpected_bytes -= weight_of(message);
    if (unlikely(message->arrival.offer.is_held_back))
        stop_holding_back(message);
    if (unlikely(lane->flow.raised_limit) && lane->unexpected_bytes <= settings.unexpected_limit / 2)
        lane->flow.raised_limit = 0;
    if (!list_is_empty(&lane->flow.paused_links) && lane->unexpected_bytes <= limit_of(lane) / 2)
        resume_all(lane);
}

static void release_sender(struct message *message, void *unused) {
    const struct arrival *arrival = &message->arrival;
    (void)unused;
    if (!arrival->offer.is_held_back)
        return;
    stop_holding_back(message);
    link_send_control(arrival->link,
                      packet_make(PACKET_BUFFER, 0, arrival->offer.send, (int)arrival->number, 0), NULL);
}

void flow_handle_buffer(struct link *link, const struct packet *packet) {
    struct transfer *send = send_answered(link, packet, STAGE_OFFERED);
    if (send && send->send.is_held_back)
        send_leave_copy(send, MPI_SUCCESS);
}

static bool lane_relieve(struct lane *lane, bool job_is_stuck) {
    if (!lane->flow.held_back)
        return false;
    if (backlog_of(lane) < lane->flow.lowest_backlog)
        renew_patience(lane);
    if (!job_is_stuck && !deadline_has_passed(&lane->flow.patience))
        return false;
    lane->flow.raised_limit = max64(2 * lane->unexpected_bytes, SMALLEST_RAISED_LIMIT);
    resume_all(lane);
    messages_each(lane, release_sender, NULL);
    renew_patience(lane);
    return true;
}

bool flow_relieve(bool job_is_stuck) {
    bool has_raised = false;
    for (uint32_t i = 0, count = load_acquire(&lane_count); i < count; i++) {
        lane_lock(lanes[i]);
        has_raised |= lane_relieve(lanes[i], job_is_stuck);
        lane_unlock(lanes[i]);
    }
    return has_raised;
}
