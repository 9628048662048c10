/* Connections over shared memory. A sender starts in the remote lane's inbox, which all senders share. If it
 * keeps sending, it gets a ring of its own. */
#include "base/log.h"
#include "base/memory.h"
#include "base/settings.h"
#include "boot/boot.h"
#include "engine/conn/kinds.h"
#include "engine/conn/poll.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

/* Peers that exchange only a few packets are not worth a ring, nor a turn in every poll. */
enum { PACKETS_BEFORE_RING = 16 };

/* Slots in an inbox carry their writer's number. */
struct inbox_writer {
    struct match_entry entry;
    struct conn *conn;
    struct inbox_writer *earlier; /* of the same connection */
};

static struct ring *map_ring(struct segment *segment, int64_t offset) {
    struct ring *ring = segment_map(segment, offset, segment_ring_bytes(segment));
    if (!ring)
        log_fatal("cannot map shared memory for messages: %s", segment_failure_text(errno));
    return ring;
}

static void add_incoming_ring(struct lane *lane, int64_t offset, struct conn *conn) {
    lane->rings[lane->ring_count++] = (struct incoming_ring){
        {.ring = map_ring(own_segment, offset), .data_bytes = own_segment->ring_data_bytes}, conn};
}

static struct ring *inbox_of(const struct lane *lane) {
    return lane->rings[0].reader.ring;
}

/* The first lane's is part of the segment from the start. */
bool inbox_create(uint32_t lane) {
    return lane == 0 ||
           (own_member->inboxes[lane] = segment_allocate(own_segment, segment_ring_bytes(own_segment))) >= 0;
}

void inbox_open(struct lane *lane) {
    lane->rings = memory_aligned((1 + RING_MOST_PER_INBOX) * sizeof *lane->rings);
    add_incoming_ring(lane, segment_inbox(own_segment, job.local_rank, (int)lane->index), NULL);
}

struct lane_words *words_here(const struct lane *lane) {
    return &inbox_of(lane)->words;
}

struct lane_words *words_there(const struct conn *conn) {
    return &conn->shm.remote_inbox->words;
}

void shm_open_conn(struct conn *conn, struct segment_place place, uint32_t serial) {
    struct shm_conn *shm = &conn->shm;
    shm->segment = place.segment;
    shm->doorbell = &peer_member(conn->peer)->doorbell;
    shm->event = UINT64_C(1) << conn->remote_lane;
    shm->packets_until_ring = PACKETS_BEFORE_RING;
    shm->remote_inbox =
        map_ring(place.segment, segment_inbox(place.segment, place.index, (int)conn->remote_lane));
    ring_writer_open(&shm->writer, shm->remote_inbox, place.segment->ring_data_bytes, true);
    conn->largest_whole = SHM_LARGEST_WHOLE;
    conn->largest_payload = min64(place.segment->ring_data_bytes / 4, PACKET_LARGEST_PAYLOAD);
    conn->cuts_small_pieces = true;
    struct hello hello = {peer_name(job.rank), conn->lane->index, serial};
    conn_send(conn, PACKET_HELLO, &hello);
}

static struct match_bits writer_bits(const struct slot *slot) {
    return (struct match_bits){.tag = (int)slot->origin};
}

COLD static void meet_writer(struct lane *lane, const struct slot *slot, const struct hello *hello) {
    int peer = peer_by_name(hello->name);
    if (peer < 0 || hello->serial != peer_job_serial(peer))
        return;
    struct conn *conn = conn_to(lane, peer, hello->lane);
    struct inbox_writer writer = {.conn = conn, .earlier = conn->shm.inbox_writers};
    conn->shm.inbox_writers = memory_copy(&writer, sizeof writer);
    match_append(&lane->inbox_writers, &conn->shm.inbox_writers->entry, writer_bits(slot));
}

static void leave_incoming_ring(struct lane *lane, struct ring *ring, unsigned ends) {
    segment_leave_ring(own_segment, ring, ends);
    atomic_fetch_sub(&inbox_of(lane)->rings_granted, 1);
}

NOINLINE struct conn *inbox_sender(struct lane *lane, const struct slot *slot, const void *payload) {
    struct match_entry *entry = *match_find(&lane->inbox_writers, writer_bits(slot));
    if (likely(entry))
        return container_of(entry, struct inbox_writer, entry)->conn;
    if (slot->packet.kind == PACKET_HELLO)
        meet_writer(lane, slot, payload);
    else if (slot->packet.kind == PACKET_RING)
        leave_incoming_ring(lane, map_ring(own_segment, ((const struct ring_offset *)payload)->offset),
                            RING_READER);
    return NULL;
}

void conn_handle_ring(struct conn *conn, const struct packet *packet, const void *payload) {
    (void)packet;
    add_incoming_ring(conn->lane, ((const struct ring_offset *)payload)->offset, conn);
}

COLD static void try_for_ring(struct conn *conn) {
    struct shm_conn *shm = &conn->shm;
    _Atomic int *granted = &shm->remote_inbox->rings_granted;
    struct ring_offset own = {-1};
    conn->stores = copy_stores_for(conn->peer);
    if (conn->stores == COPY_NON_TEMPORAL)
        log_verbose("non-temporal copies to rank %d", peer_name(conn->peer).rank);
    if (atomic_fetch_add(granted, 1) < min64(settings.ring_budget, RING_MOST_PER_INBOX))
        own.offset = segment_allocate(shm->segment, segment_ring_bytes(shm->segment));
    if (own.offset < 0)
        return;
    struct ring *ring = map_ring(shm->segment, own.offset);
    segment_own_ring(shm->segment, ring, own.offset);
    struct ring_room room = ring_reserve(&shm->writer, sizeof own);
    if (!room.slot) {
        segment_leave_ring(shm->segment, ring, RING_READER | RING_WRITER);
        atomic_fetch_sub(granted, 1);
        shm->packets_until_ring = PACKETS_BEFORE_RING;
        return;
    }
    memcpy(room.payload, &own, sizeof own);
    conn_commit_fast(conn, room, packet_of(PACKET_RING, sizeof own));
    ring_writer_open(&shm->writer, ring, shm->segment->ring_data_bytes, false);
}

struct ring_room shm_reserve(struct conn *conn, uint32_t bytes) {
    struct shm_conn *shm = &conn->shm;
    if (unlikely(shm->packets_until_ring == 1)) {
        shm->packets_until_ring = 0;
        try_for_ring(conn);
    }
    struct ring_room room = ring_reserve(&shm->writer, bytes);
    if (unlikely(shm->packets_until_ring) && room.slot)
        shm->packets_until_ring--;
    return room;
}

void shm_close_conn(struct conn *conn) {
    struct lane *lane = conn->lane;
    struct shm_conn *shm = &conn->shm;
    for (int i = lane->ring_count - 1; i > 0; i--)
        if (lane->rings[i].conn == conn) {
            leave_incoming_ring(lane, lane->rings[i].reader.ring,
                                RING_READER | (peer_has_failed(conn->peer) ? RING_WRITER : 0));
            lane->rings[i] = lane->rings[--lane->ring_count];
            lane->next_ring = 0;
        }
    for (struct inbox_writer *writer; (writer = shm->inbox_writers); free(writer)) {
        shm->inbox_writers = writer->earlier;
        match_remove(&lane->inbox_writers, &writer->entry);
    }
    if (shm->writer.ring != shm->remote_inbox)
        segment_leave_ring(shm->segment, shm->writer.ring, RING_WRITER);
    munmap(shm->remote_inbox, (size_t)segment_ring_bytes(shm->segment));
}
