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

void transfer_withdraw(struct transfer *transfer, int error) {
    device_abandon_pipe(transfer);
    if (transfer->stage <= STAGE_QUEUED_CANCEL)
        list_remove(&transfer->in_queue);
    else if (transfer_awaits_message(transfer))
        receive_unpost(transfer);
    else if (transfer->link->filling_receive == transfer)
        transfer->link->filling_receive = NULL;
    transfer_fail(transfer, error);
}

static void fail_if_bereft(struct transfer *transfer, void *unused) {
    (void)unused;
    int peer = failed_peer_of(transfer);
    if (peer >= 0)
        transfer_withdraw(transfer, peer_failure_error(peer));
}

bool lane_notice_failures(struct lane *lane) {
    uint32_t failures = peers_failure_count();
    if (failures == lane->failures_seen)
        return false;
    lane_move_packets(lane, NULL); /* what they sent before they died still counts */
    lane->failures_seen = failures;
    transfers_each(lane, fail_if_bereft, NULL);
    for (int remote = 0; remote < LANE_LIMIT; remote++)
        for (uint32_t peer = 0; peer < lane->links[remote].capacity; peer++)
            if (lane->links[remote].links[peer] && peer_has_failed((int)peer))
                link_abandon(lane->links[remote].links[peer]);
    return true;
}
