/* Flow control. A receiver that holds too many unexpected messages tells their senders to pause. Their small
 * sends are then throttled: each is an RTS that waits. That costs the fast path nothing, since no credit is
 * granted. The bound gives way where it would deadlock the job. */
#include "base/settings.h"
#include "engine/protocol/protocol.h"

/* Without word that the job is stuck, a backlog that nobody receives grows by one byte in this time. */
enum { NANOSECONDS_PER_BYTE = 64 };
#define SMALLEST_RAISED_LIMIT (8 * MIB)

_Atomic int lanes_throttling;

/* An RTS with no data counts for nothing, since its sender waits already. */
static int64_t weight_of(const struct unexpected *message) {
    const struct rts *rts = &message->arrival.rts;
    return rts->is_eager || rts->prefix ? (int64_t)sizeof *message + rts_bytes_that_follow(rts) : 0;
}

static int64_t limit_of(const struct lane *lane) {
    return max64(settings.unexpected_limit, lane->flow.raised_limit);
}

static void resume_all(struct lane *lane) {
    list_each_safe (node, &lane->flow.paused_conns) {
        list_leave(node);
        conn_send_control(container_of(node, struct conn, in_paused), packet_of(PACKET_RESUME, 0), NULL);
    }
}

static int64_t backlog_of(const struct lane *lane) {
    return lane->flow.unexpected_bytes + lane->flow.throttled;
}

static void renew_patience(struct lane *lane) {
    lane->flow.lowest_backlog = backlog_of(lane);
    lane->flow.patience =
        deadline_after(NANOSECONDS_PER_BYTE * max64(lane->flow.unexpected_bytes, SMALLEST_RAISED_LIMIT));
}

void flow_add_message(const struct unexpected *message) {
    struct conn *conn = message->arrival.conn;
    struct lane *lane = conn->lane;
    lane->flow.unexpected_bytes += weight_of(message);
    if (unlikely(message->arrival.rts.is_throttled) && lane->flow.throttled++ == 0) {
        renew_patience(lane);
        atomic_fetch_add(&lanes_throttling, 1);
    }
    if (unlikely(lane->flow.unexpected_bytes > limit_of(lane)) && weight_of(message) &&
        list_is_empty(&conn->in_paused)) {
        list_append(&lane->flow.paused_conns, &conn->in_paused);
        conn_send_control(conn, packet_of(PACKET_PAUSE, 0), NULL);
    }
}

static void stop_throttling(struct unexpected *message) {
    message->arrival.rts.is_throttled = false;
    if (--message->arrival.conn->lane->flow.throttled == 0)
        atomic_fetch_sub(&lanes_throttling, 1);
}

void flow_remove_message(struct unexpected *message) {
    struct lane *lane = message->arrival.conn->lane;
    lane->flow.unexpected_bytes -= weight_of(message);
    if (unlikely(message->arrival.rts.is_throttled))
        stop_throttling(message);
    if (unlikely(lane->flow.raised_limit) && lane->flow.unexpected_bytes <= settings.unexpected_limit / 2)
        lane->flow.raised_limit = 0;
    if (!list_is_empty(&lane->flow.paused_conns) && lane->flow.unexpected_bytes <= limit_of(lane) / 2)
        resume_all(lane);
}

static void release_sender(struct unexpected *message, void *unused) {
    const struct arrival *arrival = &message->arrival;
    (void)unused;
    if (!arrival->rts.is_throttled)
        return;
    stop_throttling(message);
    struct send_name send = arrival_send(arrival);
    conn_send(arrival->conn, PACKET_RELEASE, &send);
}

void flow_handle_pause(struct conn *conn, const struct packet *packet, const void *payload) {
    (void)payload;
    conn->is_paused = packet->kind == PACKET_PAUSE;
    conn->allowance = -1;
}

void flow_handle_release(struct conn *conn, const struct packet *packet, const void *payload) {
    struct transfer *send = send_find(conn, *(const struct send_name *)payload, STAGE_RTS_SENT);
    (void)packet;
    if (send && send->send.is_throttled)
        send_leave_copy(send, MPI_SUCCESS);
}

static bool lane_relieve(struct lane *lane, bool job_is_stuck) {
    if (!lane->flow.throttled)
        return false;
    if (backlog_of(lane) < lane->flow.lowest_backlog)
        renew_patience(lane);
    if (!job_is_stuck && !deadline_has_passed(&lane->flow.patience))
        return false;
    lane->flow.raised_limit = max64(2 * lane->flow.unexpected_bytes, SMALLEST_RAISED_LIMIT);
    resume_all(lane);
    unexpected_each(lane, release_sender, NULL);
    renew_patience(lane);
    return true;
}

bool flow_relieve(bool job_is_stuck) {
    bool has_raised = false;
    each_lane (lane) {
        lane_lock(lane);
        has_raised |= lane_relieve(lane, job_is_stuck);
        lane_unlock(lane);
    }
    return has_raised;
}
