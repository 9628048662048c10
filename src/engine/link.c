#include "engine/link.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/settings.h"
#include "boot/boot.h"
#include "engine/foreign.h"
#include "engine/jobs.h"
#include "engine/neighbor.h"
#include "engine/remote.h"

#include <stdlib.h>

/* Peers that exchange only a few packets are not worth a ring, nor a turn in every poll. */
enum { PACKETS_BEFORE_RING = 16 };

static void table_put(struct link_table *table, uint32_t index, struct link *link) {
    if (index >= table->capacity) {
        uint32_t capacity = 2 * index + 2;
        struct link **links = memory_zeroed(capacity, sizeof(void *));
        for (uint32_t i = 0; i < table->capacity; i++)
            if (table->links[i])
                links[i] = table->links[i];
        free(table->links);
        *table = (struct link_table){links, capacity};
    }
    table->links[index] = link;
}

NOINLINE struct link *link_open(struct lane *lane, int peer, uint32_t remote_lane) {
    /* Read first: it publishes where a foreigner is, which another thread may have learned. */
    uint32_t serial = peer < job.size ? 0 : foreigner_of(peer)->serial_there;
    struct neighbor neighbor = peer_neighbor(peer);
    struct link *link = memory_aligned(sizeof *link);
    link->lane = lane;
    link->peer = peer;
    link->remote_lane = remote_lane;
    if (peer >= job.size)
        list_append(&lane->foreign_links, &link->in_foreign);
    list_init(&link->sends);
    list_init(&link->controls);
    list_init(&link->copies);
    list_init(&link->in_blocked);
    list_init(&link->in_paused);
    table_put(&lane->links[remote_lane], (uint32_t)peer, link);
    if (!neighbor.segment) {
        remote_start();
        link->channel = network_channel(lane->index, peer_name(peer),
                                        remote_lane + jobs_era_with(peer) * NETWORK_ERA, link);
        return link;
    }

    link->segment = neighbor.segment;
    link->doorbell = &peer_member(peer)->doorbell;
    link->event = UINT64_C(1) << remote_lane;
    link->packets_until_ring = PACKETS_BEFORE_RING;
    link->remote_inbox =
        lane_map_ring(link->segment, segment_inbox(link->segment, neighbor.index, (int)remote_lane));
    ring_writer_open(&link->writer, link->remote_inbox, link->segment->ring_data_bytes, true);

    struct hello hello = {peer_name(job.rank), serial};
    link_send_control(link, packet_make(PACKET_HELLO, sizeof hello, 0, (int)lane->index, 0), &hello);
    return link;
}

NOINLINE void link_handle_hello(struct lane *lane, uint32_t origin, const struct packet *packet,
                                const void *payload) {
    struct hello hello;
    memcpy(&hello, payload, sizeof hello);
    int peer = jobs_find_peer(hello.name);
    if (peer < 0 || hello.serial != foreign_serial(peer))
        return;
    struct link *link = link_to(lane, peer, (uint32_t)packet->source);
    link->origins =
        memory_copy(&(struct origin){.link = link, .earlier = link->origins}, sizeof(struct origin));
    match_append(&lane->origins, &link->origins->entry, origin_key(origin));
}

void link_handle_ring(struct link *link, const void *payload) {
    int64_t offset;
    memcpy(&offset, payload, sizeof offset);
    link->incoming_ring = lane_add_source(link->lane, offset, link);
}

static void link_choose_copies(struct link *link) {
    const struct member *other = peer_member(link->peer);
    if (!settings.numa_copies || link->peer == job.rank || peers_outnumber_cpus())
        return;
    link->payloads.policy = link->writer.is_inbox ? STORES_CACHED : STORES_MEASURED;
    link->payloads.read_costs = link->writer.ring->read_costs;
    if (load_acquire(&other->state) != MEMBER_UNSTARTED && other->numa_node >= 0 &&
        own_member->numa_node >= 0 && other->numa_node != own_member->numa_node) {
        link->payloads.policy = STORES_NON_TEMPORAL;
        log_verbose("non-temporal copies to rank %d", peer_name(link->peer).rank);
    }
}

static void link_try_for_ring(struct link *link) {
    _Atomic int *granted = &link->remote_inbox->rings_granted;
    int64_t offset = -1;
    if (atomic_fetch_add(granted, 1) < min64(settings.ring_budget, RING_MOST_PER_INBOX))
        offset = segment_allocate(link->segment, segment_ring_bytes(link->segment));
    if (offset < 0)
        return;
    struct ring *ring = lane_map_ring(link->segment, offset);
    segment_own_ring(link->segment, ring, offset);
    struct ring_room room = ring_reserve(&link->writer, sizeof offset);
    if (!room.slot) {
        segment_leave_ring(link->segment, ring, RING_READER | RING_WRITER);
        atomic_fetch_sub(granted, 1);
        link->packets_until_ring = PACKETS_BEFORE_RING;
        return;
    }
    memcpy(room.payload, &offset, sizeof offset);
    link_publish(link, room, packet_make(PACKET_RING, sizeof offset, 0, 0, 0));
    ring_writer_open(&link->writer, ring, link->segment->ring_data_bytes, false);
}

struct ring_room link_reserve(struct link *link, uint32_t bytes) {
    if (unlikely(link->channel))
        return (struct ring_room){NULL, channel_reserve(link->channel, bytes)};
    if (unlikely(link->packets_until_ring == 1)) {
        link->packets_until_ring = 0;
        link_try_for_ring(link);
        link_choose_copies(link);
    }
    struct ring_room room = ring_reserve(&link->writer, bytes);
    if (unlikely(link->packets_until_ring) && room.slot)
        link->packets_until_ring--;
    return room;
}

static bool link_try_control(struct link *link, struct packet packet, const void *payload) {
    struct ring_room room = link_reserve(link, packet.bytes);
    if (!room.payload)
        return false;
    if (packet.bytes)
        memcpy(room.payload, payload, packet.bytes);
    link_commit(link, room, packet, false);
    return true;
}

NOINLINE void link_send_control(struct link *link, struct packet packet, const void *payload) {
    if (list_is_empty(&link->controls) && link_try_control(link, packet, payload))
        return;
    struct control *control = memory_alloc(sizeof *control);
    control->packet = packet;
    if (packet.bytes)
        memcpy(control->payload, payload, packet.bytes);
    list_append(&link->controls, &control->in_queue);
    link_block(link);
}

void link_block(struct link *link) {
    link->allowance = -1;
    if (link_is_blocked(link))
        return;
    list_append(&link->lane->blocked_links, &link->in_blocked);
    lane_wake_sleepers(link->lane);
}

static void link_unblock(struct link *link) {
    list_remove(&link->in_blocked);
    list_init(&link->in_blocked);
}

bool link_flush(struct link *link) {
    uint32_t before = link->writer.next.slot;
    list_each_safe (node, &link->controls) {
        struct control *control = container_of(node, struct control, in_queue);
        if (!link_try_control(link, control->packet, control->payload))
            return link->writer.next.slot != before;
        list_remove(node);
        free(control);
    }
    list_each_safe (node, &link->sends)
        if (!send_push(container_of(node, struct transfer, in_queue)))
            return link->writer.next.slot != before;
    link_unblock(link);
    return true;
}

void links_each(struct lane *lane, void (*visit)(struct link *, void *), void *argument) {
    for (int remote = 0; remote < LANE_LIMIT; remote++)
        for (uint32_t peer = 0; peer < lane->links[remote].capacity; peer++)
            if (lane->links[remote].links[peer])
                visit(lane->links[remote].links[peer], argument);
}

bool link_peer_has_stopped(const struct link *link) {
    if (link->is_closed_there)
        return true;
    if (link->channel)
        return channel_peer_has_stopped(link->channel) || peer_has_failed(link->peer);
    return peer_has_stopped(link->peer);
}

void link_abandon(struct link *link) {
    if (link->channel)
        channel_abandon(link->channel);
    link->allowance = -1;
    list_each_safe (node, &link->controls)
        free(container_of(node, struct control, in_queue));
    list_init(&link->controls);
    link_unblock(link);
}
