/* Large messages by cross-memory attach, with both sides copying.
 *
 * The receiver puts the number of pieces in a claim word in shared memory, tells the sender, and starts
 * reading. Each side claims pieces from its own end until they meet, so a sender that is not inside MPI
 * delays nothing. If a copy fails, the whole message is asked for in packets instead. */
#include "boot/boot.h"
#include "engine/protocol.h"
#include "transport/shm/cma.h"

enum {
    SMALLEST_SHARED = 8 * 1024, /* below it, a second system call costs more than it saves */
    PREFERRED_PIECE = 512 * 1024,
    MOST_PIECES = 1 << 15,
    PIECE_ALIGNMENT = 4096,
};

/* The pieces from `front` up to `back` are unclaimed. The ticket tells this copy from a later one in the same
 * word. */
union claim {
    uint64_t word;
    struct {
        uint32_t ticket;
        uint16_t front, back;
    };
};

struct piece {
    int64_t start, bytes;
};

static int64_t piece_count(int64_t bytes) {
    return min64(2 * ((bytes + 2 * (int64_t)PREFERRED_PIECE - 1) / (2 * (int64_t)PREFERRED_PIECE)),
                 MOST_PIECES);
}

/* Each process keeps to one end, whichever way the data goes, so that what it passes back or on is in its
 * cache. */
static bool takes_front(const struct link *link) {
    struct process_name other = peer_name(link->peer);
    return other.job != job.id ? job.id < other.job : job.rank < other.rank;
}

static bool claim_piece(_Atomic uint64_t *word, uint32_t ticket, bool front, int64_t total,
                        struct piece *piece) {
    union claim before = {load_relaxed(word)}, after;
    int64_t index;
    do {
        if (before.ticket != ticket || before.front == before.back)
            return false;
        after = before;
        index = front ? after.front++ : --after.back;
    } while (!atomic_compare_exchange_weak(word, &before.word, after.word));
    int64_t size = round_up((total + piece_count(total) - 1) / piece_count(total), PIECE_ALIGNMENT);
    piece->start = min64(index * size, total);
    piece->bytes = min64(size, total - piece->start);
    return true;
}

static void direct_conclude(struct transfer *receive) {
    if (receive->receive.direct_failed) {
        receive_ask_for_data(receive);
    } else {
        offer_release(receive->link, receive->other_side);
        transfer_finish(receive);
    }
}

static void read_with_help(struct transfer *receive, char *to, uint64_t from, int64_t bytes) {
    struct link *link = receive->link;
    struct lane *lane = link->lane;
    struct share share = {bytes, (uintptr_t)to, transfer_id(receive), ++lane->claim_tickets};
    _Atomic uint64_t *word = &lane_inbox(lane)->claim;
    int64_t unread = piece_count(bytes);
    bool front = takes_front(link);
    store_relaxed(word, ((union claim){.ticket = share.ticket, .back = (uint16_t)unread}).word);

    struct piece piece = {0, 0};
    bool claimed =
        claim_piece(word, share.ticket, front, bytes, &piece); /* before the word can be contended */
    link_send_control(link, packet_make(PACKET_SHARE, sizeof share, receive->other_side, 0, 0), &share);
    for (; claimed; claimed = claim_piece(word, share.ticket, front, bytes, &piece), unread--)
        if (peer_read(link->peer, to + piece.start, from + (uint64_t)piece.start, piece.bytes))
            receive->receive.direct_failed = true;
    if (unread)
        receive->stage = STAGE_SHARING;
    else
        direct_conclude(receive);
}

bool direct_receive(struct transfer *receive, uint64_t address) {
    int peer = receive->link->peer;
    if (!address || receive->data.type || !peer_can_read(peer))
        return false;
    char *to = address_add(receive->data.base, receive->data.position);
    int64_t bytes = receive->request.outcome.bytes;
    receive->receive.direct_failed = false;
    if (bytes >= SMALLEST_SHARED && peer != job.rank && cma_may_be_written() && !peers_outnumber_cpus()) {
        read_with_help(receive, to, address, bytes);
    } else {
        receive->receive.direct_failed = peer_read(peer, to, address, bytes) != 0;
        direct_conclude(receive);
    }
    return true;
}

void direct_handle_share(struct link *link, const struct packet *packet, const void *payload) {
    struct transfer *send = transfer_named(link, packet->target, STAGE_OFFERED);
    struct share share;
    memcpy(&share, payload, sizeof share);
    if (!send || !peer_can_write(link->peer))
        return;
    const char *from = address_add(send->data.base, send->data.position);
    _Atomic uint64_t *word = &link->remote_inbox->claim;
    bool front = takes_front(link), wrote = false;
    int failure = 0;
    for (struct piece piece; !failure && claim_piece(word, share.ticket, front, share.bytes, &piece);
         wrote = true)
        failure =
            peer_write(link->peer, share.address + (uint64_t)piece.start, from + piece.start, piece.bytes);
    if (wrote)
        link_send_control(link, packet_make(PACKET_WRITTEN, 0, share.receive, 0, failure), NULL);
}

void direct_handle_written(struct link *link, const struct packet *packet) {
    struct transfer *receive = transfer_named(link, packet->target, STAGE_SHARING);
    if (!receive)
        return;
    receive->receive.direct_failed |= packet->tag != 0;
    direct_conclude(receive);
}
