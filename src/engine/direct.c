/* Large messages by cross-memory attach, with both sides copying.
 *
 * The receiver puts the number of pieces in a claim word in shared memory, tells the sender, and starts
 * reading. Each side claims pieces from its own end until they meet, so a sender that is not inside MPI
 * delays nothing. If a copy fails, the whole message is asked for in packets instead.
 *
 * Packets also keep both cores copying, and on many machines they are faster than the kernel's copy. But they
 * need the sender to the end, so they compete only for a sender that is waiting for this very message. */
#include "base/clock.h"
#include "base/cpu.h"
#include "boot/boot.h"
#include "engine/protocol.h"
#include "transport/shm/cma.h"

enum {
    SMALLEST_SHARED = 8 * 1024, /* below it, a second system call costs more than it saves */
    PREFERRED_PIECE = 512 * 1024,
    MOST_PIECES = 1 << 15,
    PIECE_ALIGNMENT = 4096,
    SMALLEST_CONTESTED = 64 * 1024,
    LOOKS_FOR_SENDER = 32, /* it may be a few instructions short of its wait */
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

enum way { WAY_DIRECT, WAY_PACKETS };

static struct contest *contest_of(const struct transfer *receive) {
    return contest_for_size(receive->link->direct_or_packets, LARGE_SIZE_CLASSES, SMALLEST_CONTESTED,
                            receive->request.outcome.bytes);
}

static void contest_note(const struct transfer *receive, enum way way, int64_t nanoseconds, int64_t bytes) {
    contest_record(contest_of(receive), (int)way, (float)nanoseconds / (float)bytes);
}

static bool sender_is_waiting(const struct link *link) {
    for (int looks = 0; looks < LOOKS_FOR_SENDER; looks++, cpu_relax())
        if (load_relaxed(&link->remote_inbox->offers_are_tended))
            return true;
    return false;
}

static bool packets_win(const struct transfer *receive) {
    return receive->request.outcome.bytes >= SMALLEST_CONTESTED && sender_is_waiting(receive->link) &&
           contest_pick(contest_of(receive), 2) == WAY_PACKETS;
}

void direct_time_packets(struct transfer *receive, int64_t bytes) {
    if (receive->matched.nanoseconds < 0)
        receive->matched.nanoseconds = clock_nanoseconds();
    else if (bytes >= receive->matched.coming)
        contest_note(receive, WAY_PACKETS, clock_nanoseconds() - receive->matched.nanoseconds,
                     receive->request.outcome.bytes - bytes);
}

static void direct_conclude(struct transfer *receive) {
    if (receive->matched.direct_failed || offers_may_be_stale(receive->link))
        receive_ask_for_data(receive, false);
    else
        receive_finish_offer(receive);
}

/* The wait for the sender's part counts, unless the next message has filled it. */
static void conclude_sharing(struct transfer *receive) {
    struct sharing_times times = receive->matched.sharing;
    int64_t end = times.ticket == receive->link->lane->claim_tickets ? clock_nanoseconds() : times.read;
    contest_note(receive, WAY_DIRECT, end - times.began, receive->request.outcome.bytes);
    direct_conclude(receive);
}

static void read_with_help(struct transfer *receive, char *to, uint64_t from, int64_t bytes) {
    struct link *link = receive->link;
    struct lane *lane = link->lane;
    struct share share = {bytes, (uintptr_t)to, transfer_id(receive), ++lane->claim_tickets};
    _Atomic uint64_t *word = &lane_inbox(lane)->claim;
    int64_t unread = piece_count(bytes);
    bool front = takes_front(link);
    store_relaxed(word, ((union claim){.ticket = share.ticket, .back = (uint16_t)unread}).word);

    int64_t start = clock_nanoseconds();
    struct piece piece = {0, 0};
    bool claimed =
        claim_piece(word, share.ticket, front, bytes, &piece); /* before the word can be contended */
    link_send_control(
        link, packet_make(PACKET_SHARE, sizeof share, receive->other_side, (int)receive->matched.number, 0),
        &share);
    for (; claimed; claimed = claim_piece(word, share.ticket, front, bytes, &piece), unread--)
        if (peer_read(link->peer, to + piece.start, from + (uint64_t)piece.start, piece.bytes))
            receive->matched.direct_failed = true;
    receive->matched.sharing = (struct sharing_times){start, clock_nanoseconds(), share.ticket};
    if (unread)
        receive->stage = STAGE_SHARING;
    else
        conclude_sharing(receive);
}

bool direct_receive(struct transfer *receive, uint64_t address) {
    int peer = receive->link->peer;
    if (!address || receive->data.type || !peer_can_read(peer))
        return false;
    char *to = address_add(receive->data.base, receive->data.position);
    int64_t bytes = receive->request.outcome.bytes;
    receive->matched.direct_failed = false;
    if (bytes >= SMALLEST_SHARED && peer != job.rank && cma_may_be_written() && !peers_outnumber_cpus()) {
        if (packets_win(receive)) {
            receive->matched.nanoseconds = -1;
            return false;
        }
        read_with_help(receive, to, address, bytes);
    } else {
        receive->matched.direct_failed = peer_read(peer, to, address, bytes) != 0;
        direct_conclude(receive);
    }
    return true;
}

void direct_handle_share(struct link *link, const struct packet *packet, const void *payload) {
    struct transfer *send = send_answered(link, packet, STAGE_OFFERED);
    struct share share;
    memcpy(&share, payload, sizeof share);
    if (!send || !peer_can_write(link->peer))
        return;
    payload_note_bypass(&link->payloads);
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
    receive->matched.direct_failed |= packet->tag != 0;
    conclude_sharing(receive);
}
