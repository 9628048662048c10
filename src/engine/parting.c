/* The end of links, which only those to other jobs have. */
#include "engine/neighbor.h"
#include "engine/protocol.h"

#include <stdlib.h>
#include <sys/mman.h>

static struct link *link_in(struct list *node, struct peer_range peers) {
    struct link *link = container_of(node, struct link, in_foreign);
    return link->peer >= peers.first && link->peer - peers.first < peers.count ? link : NULL;
}

bool links_are_settled(struct lane *lane, struct peer_range peers) {
    list_each (node, &lane->foreign_links) {
        struct link *link = link_in(node, peers);
        if (link && link->channel && channel_is_dialling(link->channel))
            return false;
        if (!link || !link_is_blocked(link))
            continue;
        link_flush(link);
        if (link_is_blocked(link) && !link_peer_has_stopped(link))
            return false;
    }
    return true;
}

static void leave_table(struct link *link) {
    struct link **place = &link->lane->links[link->remote_lane].links[link->peer];
    if (*place == link)
        *place = NULL;
}

static void drop_if_from(struct message *message, void *link) {
    if (message->arrival.link == link)
        message_drop(message);
}

bool links_say_goodbye(struct lane *lane, struct peer_range peers) {
    lane_move_packets(lane, NULL);
    list_each (node, &lane->foreign_links) {
        struct link *link = link_in(node, peers);
        if (link && !link->is_closed_here) {
            messages_each(lane, drop_if_from, link);
            link_say_goodbye(link, true);
            leave_table(link);
        }
    }
    return true;
}

bool links_retire(struct lane *lane, struct peer_range peers) {
    lane_move_packets(lane, NULL); /* a channel of the old era may have no link yet */
    list_each (node, &lane->foreign_links) {
        struct link *link = link_in(node, peers);
        if (link)
            leave_table(link);
    }
    return true;
}

static void give_back_incoming_rings(struct lane *lane, const struct link *link) {
    unsigned ends = RING_READER | (peer_has_failed(link->peer) ? RING_WRITER : 0);
    for (int i = lane->source_count - 1; i > 0; i--) {
        if (lane->sources[i].link != link)
            continue;
        segment_leave_ring(own_segment, lane->sources[i].reader.ring, ends);
        atomic_fetch_sub(&lane_inbox(lane)->rings_granted, 1);
        lane->sources[i] = lane->sources[--lane->source_count];
        lane->next_source = 0;
    }
}

static void close_shared_memory(struct link *link) {
    size_t bytes = (size_t)segment_ring_bytes(link->segment);
    give_back_incoming_rings(link->lane, link);
    while (link->origins) {
        struct origin *origin = link->origins;
        link->origins = origin->earlier;
        match_remove(&link->lane->origins, &origin->entry);
        free(origin);
    }
    if (link->writer.ring != link->remote_inbox)
        segment_leave_ring(link->segment, link->writer.ring, RING_WRITER);
    munmap(link->remote_inbox, bytes);
}

static void link_close(struct link *link) {
    messages_each(link->lane, drop_if_from, link);
    list_each_safe (node, &link->sends) /* for a peer that has stopped */
        transfer_withdraw(container_of(node, struct transfer, in_queue), MPI_SUCCESS);
    cancel_forget_dropped(link);
    list_remove(&link->in_paused);
    list_remove(&link->in_foreign);
    leave_table(link);
    if (link->channel && peer_has_failed(link->peer))
        channel_abandon(link->channel);
    if (link->channel)
        channel_hang_up(link->channel);
    else
        close_shared_memory(link);
    link->channel = NULL;
    link_abandon(link);
    free(link);
}

bool links_close(struct lane *lane, struct peer_range peers) {
    list_each_safe (node, &lane->foreign_links)
        if (link_in(node, peers))
            link_close(link_in(node, peers));
    return true;
}

NOINLINE void lane_drop_packet(struct lane *lane, const struct packet *packet, const void *payload) {
    if (packet->kind != PACKET_RING)
        return;
    int64_t offset;
    memcpy(&offset, payload, sizeof offset);
    segment_leave_ring(own_segment, lane_map_ring(own_segment, offset), RING_READER);
    atomic_fetch_sub(&lane_inbox(lane)->rings_granted, 1);
}
