#include "engine/remote.h"

#include "base/log.h"
#include "base/memory.h"
#include "engine/jobs.h"
#include "engine/neighbor.h"
#include "engine/notice.h"
#include "engine/progress.h"

_Static_assert((int)NETWORK_LANES == LANE_LIMIT, "every lane can have channels");

enum { DRAIN_NAP_NS = 100000 };

struct failure {
    int peer;
    const char *reason;
    struct failure *next;
};

_Atomic bool remote_is_started;
static struct failure *_Atomic failures;

const char *remote_failure(int peer) {
    for (const struct failure *failure = load_acquire(&failures); failure; failure = failure->next)
        if (failure->peer == peer)
            return failure->reason;
    return NULL;
}

static void on_lost(void *owner, const char *reason) {
    const struct link *link = owner;
    if (link->peer >= job.size)
        jobs_fail_peer(link->peer, reason);
    if (link->peer >= job.size || remote_failure(link->peer))
        return;
    struct failure *failure =
        memory_copy(&(struct failure){link->peer, memory_copy_text(reason), NULL}, sizeof *failure);
    while (!atomic_compare_exchange_weak(&failures, &failure->next, failure)) {
    }
    peers_announce_failure();
}

static void on_called(uint32_t lane, struct process_name name, uint32_t remote_lane) {
    int peer = jobs_find_peer(name);
    uint32_t plain_lane = remote_lane % NETWORK_ERA;
    if (peer >= 0 && remote_lane == plain_lane + jobs_era_with(peer) * NETWORK_ERA)
        link_to(lanes[lane], peer, plain_lane);
}

static void on_wake(uint32_t lane) {
    doorbell_signal(&own_member->doorbell, UINT64_C(1) << lane);
}

/* A bool that is neither 0 nor 1 must not be loaded as one. */
static bool offer_is_sound(const char *payload) {
    int64_t bytes;
    memcpy(&bytes, payload + offsetof(struct offer, bytes), sizeof bytes);
    unsigned char follows = (unsigned char)payload[offsetof(struct offer, data_follows)];
    unsigned char is_held_back = (unsigned char)payload[offsetof(struct offer, is_held_back)];
    return bytes >= 0 && follows <= 1 && is_held_back <= 1 && (!follows || bytes <= REMOTE_LARGEST_EAGER);
}

static bool ask_is_sound(const struct link *link, const struct packet *packet, const void *payload) {
    struct ask ask;
    memcpy(&ask, payload, sizeof ask);
    const struct transfer *send = send_answered(link, packet, STAGE_OFFERED);
    return !send || (!send->send.data_follows && ask.bytes > 0 && ask.bytes <= cursor_left(&send->data) &&
                     !(packet->kind == PACKET_ASK_BULK && send->data.type));
}

static bool data_fits(const struct transfer *receive, const struct packet *packet) {
    return !receive || packet->bytes <= receive->matched.coming;
}

static bool data_is_sound(const struct link *link, const struct packet *packet) {
    const struct transfer *receive = transfer_named(link, packet->target, STAGE_FILLING);
    return data_fits(receive, packet) && (!receive || receive != link->filling_receive);
}

bool remote_packet_is_sound(const struct link *link, const struct packet *packet, const void *payload) {
    bool is_between_messages = !link->filling_receive && !link->filling_message;
    switch (packet->kind) {
    case PACKET_MESSAGE:
        return is_between_messages;
    case PACKET_OFFER:
        return is_between_messages &&
               (packet->bytes == sizeof(struct offer) || packet->bytes == sizeof(struct noted_offer)) &&
               offer_is_sound(payload);
    case PACKET_FOLLOW:
        return data_fits(link->filling_receive, packet);
    case PACKET_ASK:
    case PACKET_ASK_BULK:
        return packet->bytes == sizeof(struct ask) && ask_is_sound(link, packet, payload);
    case PACKET_DATA:
        return data_is_sound(link, packet);
    case PACKET_NOTICE:
        return packet->bytes == NOTICE_BYTES;
    case PACKET_CANCEL:
        return packet->bytes == sizeof(struct cancel);
    case PACKET_TAKEN:
    case PACKET_DROPPED:
    case PACKET_BUFFER:
    case PACKET_GOODBYE:
    case PACKET_VERDICT:
    case PACKET_PAUSE:
    case PACKET_RESUME:
        return packet->bytes == 0;
    default:
        return false;
    }
}

bool remote_receive(struct transfer *receive, const struct offer *offer) {
    struct link *link = receive->link;
    if (!link->channel || !offer->address || receive->data.type)
        return false;
    struct ask ask = {receive->request.outcome.bytes, transfer_id(receive)};
    receive->stage = STAGE_BULK_IN;
    channel_expect_bulk(link->channel, ask.receive, address_add(receive->data.base, receive->data.position),
                        ask.bytes);
    link_send_control(
        link, packet_make(PACKET_ASK_BULK, sizeof ask, offer->send, (int)receive->matched.number, 0), &ask);
    return true;
}

void remote_start_access(struct transfer *transfer, struct link *link, const struct remote_access *access) {
    transfer->link = link;
    if (lane_has_lost(link->lane, link->peer)) {
        transfer_fail(transfer, peer_failure_error(link->peer));
        return;
    }
    transfer->stage = STAGE_BULK_OUT;
    link->lane->bytes_accessed_remotely += access->bytes;
    channel_access(link->channel, access, transfer_id(transfer));
}

static void handle_ask_bulk(struct link *link, const struct packet *packet, const void *payload) {
    struct transfer *send = send_answered(link, packet, STAGE_OFFERED);
    struct ask ask;
    memcpy(&ask, payload, sizeof ask);
    if (!send)
        return;
    list_leave(&send->in_queue);
    link->lane->open_offers--;
    send->stage = STAGE_BULK_OUT;
    channel_send_bulk(link->channel, ask.receive, address_add(send->data.base, send->data.position),
                      ask.bytes, transfer_id(send));
}

static bool on_packet(void *owner, const struct packet *packet, const void *payload) {
    if (!remote_packet_is_sound(owner, packet, payload))
        return false;
    ((struct link *)owner)->packets_received++;
    if (packet->kind == PACKET_ASK_BULK)
        handle_ask_bulk(owner, packet, payload);
    else
        link_handle_packet(owner, packet, payload);
    return true;
}

static void finish_if_at(const struct link *link, uint32_t id, enum stage stage) {
    struct transfer *transfer = transfer_named(link, id, stage);
    if (transfer)
        transfer_finish(transfer);
}

static void on_bulk_sent(void *owner, uint32_t send) {
    finish_if_at(owner, send, STAGE_BULK_OUT);
}

static void on_bulk_received(void *owner, uint32_t receive) {
    finish_if_at(owner, receive, STAGE_BULK_IN);
}

const struct network_handlers remote_handlers = {on_called,        on_packet, on_bulk_sent,
                                                 on_bulk_received, on_lost,   on_wake};

static void start(void) {
    network_start(&remote_handlers);
    atomic_store(&remote_is_started, true);
    doorbell_ring(&own_member->doorbell, UINT32_MAX); /* a thread that sleeps has not armed the network */
}

void remote_start(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
}

void remote_set_stopped(bool is_stopped) {
    if (remote_is_on())
        network_set_stopped(is_stopped);
}

/* The kernel tells nobody when its last byte is acknowledged, so this one wait has to look again and
 * again. */
void remote_drain(void) {
    for (bool is_drained = !remote_is_on(); !is_drained;) {
        bool moved = false;
        is_drained = true;
        for (uint32_t i = 0; i < load_acquire(&lane_count); i++) {
            lane_lock(lanes[i]);
            moved |= lane_move_packets(lanes[i], NULL);
            is_drained &= network_is_drained(i);
            lane_unlock(lanes[i]);
        }
        if (!moved && !is_drained)
            nanosleep(&(struct timespec){0, DRAIN_NAP_NS}, NULL);
    }
}
