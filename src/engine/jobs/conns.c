/* Ending the connections to another job. */
#include "engine/jobs/conns.h"

bool in_each_lane(bool (*act)(struct lane *, struct peer_range), struct peer_range peers) {
    bool all = true;
    each_lane (lane) {
        lane_lock(lane);
        all &= act(lane, peers);
        lane_unlock(lane);
    }
    return all;
}

static struct conn *conn_in(struct list *node, struct peer_range peers) {
    struct conn *conn = container_of(node, struct conn, in_other_jobs);
    return conn->peer >= peers.first && conn->peer - peers.first < peers.count ? conn : NULL;
}

bool conns_are_settled(struct lane *lane, struct peer_range peers) {
    list_each (node, &lane->conns_to_other_jobs) {
        struct conn *conn = conn_in(node, peers);
        if (conn && conn_is_blocked(conn))
            sends_flush(conn);
        if (conn && (conn_is_connecting(conn) || (conn_is_blocked(conn) && !conn_peer_has_stopped(conn))))
            return false;
    }
    return true;
}

static void drop_if_from(struct unexpected *message, void *conn) {
    if (message->arrival.conn == conn)
        unexpected_drop(message);
}

bool conns_say_goodbye(struct lane *lane, struct peer_range peers) {
    lane_move_packets(lane, NULL);
    list_each (node, &lane->conns_to_other_jobs) {
        struct conn *conn = conn_in(node, peers);
        if (conn && !conn->is_closed_here) {
            unexpected_each(lane, drop_if_from, conn);
            goodbye_send(conn, true);
            conn_leave_table(conn);
        }
    }
    return true;
}

bool conns_retire(struct lane *lane, struct peer_range peers) {
    lane_move_packets(lane, NULL); /* a call of the old generation may have no connection yet */
    list_each (node, &lane->conns_to_other_jobs)
        if (conn_in(node, peers))
            conn_leave_table(conn_in(node, peers));
    return true;
}

static void tear_down(struct conn *conn) {
    unexpected_each(conn->lane, drop_if_from, conn);
    list_each_safe (node, &conn->sends) /* for a peer that has stopped */
        transfer_withdraw(container_of(node, struct transfer, in_queue), MPI_SUCCESS);
    cancel_forget_dropped(conn);
    list_remove(&conn->in_paused);
    conn_close(conn);
}

bool conns_close(struct lane *lane, struct peer_range peers) {
    list_each_safe (node, &lane->conns_to_other_jobs)
        if (conn_in(node, peers))
            tear_down(conn_in(node, peers));
    return true;
}
