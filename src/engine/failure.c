/* What a peer's death does to the operations that needed it. */
#include "engine/neighbor.h"
#include "engine/protocol.h"

static int failed_peer_of(const struct transfer *transfer) {
    int peer = transfer_awaits_message(transfer) ? transfer->posted.entry.key.peer : transfer->link->peer;
    if (peer == ANY_PEER)
        return peers_find_failed(
            &lane_find_context(transfer->request.lane, transfer->posted.entry.key.context)->senders);
    return peer_has_failed(peer) ? peer : -1;
}

static void fail_if_bereft(struct transfer *transfer, void *unused) {
    (void)unused;
    int peer = failed_peer_of(transfer);
    if (peer >= 0 && !(transfer_is_cancel(transfer) && cancel_ends_by_departure(transfer)))
        transfer_withdraw(transfer, peer_failure_error(peer));
}

static void abandon_if_failed(struct link *link, void *unused) {
    (void)unused;
    if (peer_has_failed(link->peer))
        link_abandon(link);
}

bool lane_notice_failures(struct lane *lane) {
    uint32_t failures = peers_failure_count();
    if (failures == lane->failures_seen)
        return false;
    lane_move_packets(lane, NULL); /* what they sent before they died still counts */
    lane->failures_seen = failures;
    transfers_each(lane, fail_if_bereft, NULL);
    links_each(lane, abandon_if_failed, NULL);
    return true;
}
