/* Cross-memory attach (CMA): the kernel copies between contiguous buffers, and both sides share the work.
 *
 * The receiver puts the number of pieces in a claim word in shared memory, sends a CTS, and starts reading.
 * Each side claims pieces from its own end until they meet, so a sender that is not inside MPI delays
 * nothing.
 *
 * On many machines the pipeline is faster than the kernel's copy. But it needs the sender to the end, so the
 * copy policy has that choice only while the sender waits for this very message. */
#include "transport/shm/cma.h"
#include "base/clock.h"
#include "boot/boot.h"
#include "engine/peer/memory.h"
#include "engine/rndv/rndv.h"

enum {
    SMALLEST_COOPERATIVE = 8 * 1024, /* below it, a second system call costs more than it saves */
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

struct cma_piece {
    int64_t start, bytes;
};

static int64_t piece_count(int64_t bytes) {
    return min64(2 * ((bytes + 2 * (int64_t)PREFERRED_PIECE - 1) / (2 * (int64_t)PREFERRED_PIECE)),
                 MOST_PIECES);
}

/* Each process keeps to one end, whichever way the data goes, so that what it passes back or on is in its
 * cache. */
static bool takes_front(const struct conn *conn) {
    struct process_name other = peer_name(conn->peer);
    return other.job != job.id ? job.id < other.job : job.rank < other.rank;
}

static bool claim_piece(_Atomic uint64_t *word, uint32_t ticket, bool front, int64_t total,
                        struct cma_piece *piece) {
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

/* The receiver */

static bool is_usable(const struct transfer *receive) {
    return receive->matched.address && !receive->data.type && peer_can_read(receive->conn->peer);
}

/* It may be a few instructions short of its wait. */
static bool sender_is_waiting(const struct conn *conn) {
    for (struct backoff backoff = {0}; !load_relaxed(&words_there(conn)->awaits_rendezvous);)
        if (!backoff_spin(&backoff))
            return false;
    return true;
}

/* The wait for the sender's part counts, unless the next message has filled it. */
static void conclude(struct transfer *receive) {
    const struct matched_state *matched = &receive->matched;
    if (matched->cma_has_failed) {
        rndv_fall_back(receive);
        return;
    }
    if (matched->policy)
        rndv_record_time(receive,
                         matched->ticket == receive->request.lane->cma_tickets ? clock_nanoseconds()
                                                                               : matched->read_ended,
                         cursor_left(&receive->data));
    rndv_finish(receive);
}

/* Returns whether it has read all. */
static bool read_with_sender(struct transfer *receive, char *to, int64_t bytes) {
    struct conn *conn = receive->conn;
    struct matched_state *matched = &receive->matched;
    _Atomic uint64_t *word = &words_here(conn->lane)->claim;
    uint32_t ticket = matched->ticket = ++conn->lane->cma_tickets;
    int64_t unread = piece_count(bytes);
    bool front = takes_front(conn);
    store_relaxed(word, ((union claim){.ticket = ticket, .back = (uint16_t)unread}).word);

    struct cma_piece piece = {0, 0};
    matched->began = clock_nanoseconds();
    bool claimed = claim_piece(word, ticket, front, bytes, &piece); /* before the word can be contended */
    rndv_send_cts(receive, (struct cts){.address = (uintptr_t)to, .ticket = ticket});
    for (; claimed; claimed = claim_piece(word, ticket, front, bytes, &piece), unread--)
        if (peer_read(conn->peer, to + piece.start, matched->address + (uint64_t)piece.start, piece.bytes))
            matched->cma_has_failed = true;
    matched->read_ended = clock_nanoseconds();
    return !unread;
}

static void start(struct transfer *receive) {
    int peer = receive->conn->peer;
    char *to = address_add(receive->data.base, receive->data.position);
    int64_t bytes = cursor_left(&receive->data);
    receive->matched.cma_has_failed = false;
    if (bytes < SMALLEST_COOPERATIVE || peer == job.rank || !cma_may_be_written() || peers_outnumber_cpus()) {
        receive->matched.cma_has_failed = peer_read(peer, to, receive->matched.address, bytes) != 0;
        conclude(receive);
    } else if (sender_is_waiting(receive->conn) && rndv_choose_copy(receive, true) != COPY_CMA) {
        pipeline_start(receive);
    } else if (read_with_sender(receive, to, bytes)) {
        conclude(receive);
    }
}

/* An empty packet says that the sender has written its part. */
static void take_data(struct transfer *receive, const struct packet *packet, const void *payload) {
    (void)payload;
    receive->matched.cma_has_failed |= packet->data.has_failed;
    conclude(receive);
}

/* The sender */

static enum stage take_cts(struct transfer *send, const struct cts *cts) {
    struct conn *conn = send->conn;
    const char *from = address_add(send->data.base, send->data.position);
    bool front = takes_front(conn), has_written = false, has_failed = false;
    for (struct cma_piece piece;
         !has_failed && peer_can_write(conn->peer) &&
         claim_piece(&words_there(conn)->claim, cts->ticket, front, cts->bytes, &piece);
         has_written = true)
        has_failed =
            peer_write(conn->peer, cts->address + (uint64_t)piece.start, from + piece.start, piece.bytes);
    if (has_written)
        conn_send_control(conn, rndv_data_packet(send, PACKET_DATA, 0, has_failed), NULL);
    return STAGE_RTS_SENT;
}

const struct rndv_method rndv_cma = {
    .is_usable = is_usable, .start = start, .take_data = take_data, .take_cts = take_cts};
