/* Channels that are made and hung up again and again, with no engine above them. Rank 0 calls. */
#include "check.h"
#include "transport/network.h"

#include <fcntl.h>
#include <sched.h>

enum { ROUNDS = 12, WARM_ROUNDS = 2, TURNS = 4, MOST_DESCRIPTORS = 512, STRAGGLERS = 6 };

static struct channel *channel;
static int received;

static void on_called(uint32_t lane, struct process_name peer, uint32_t remote_lane) {
    CHECK(!channel);
    channel = network_channel(lane, peer, remote_lane, &received);
}

static bool on_packet(void *owner, const struct packet *packet, const void *payload) {
    (void)payload;
    CHECK(channel && owner == &received);
    CHECK_EQUAL(packet->tag, received++);
    return true;
}

static void on_lost(void *owner, const char *reason) {
    (void)owner;
    FAIL("the peer was lost: %s", reason);
}

static void on_wake(uint32_t lane) {
    (void)lane;
}

static void poll_once(void) {
    if (!network_poll(0))
        sched_yield();
}

static void say(int turn) {
    while (!channel_reserve(channel, 0))
        poll_once();
    channel_commit(channel, packet_make(0, 0, 0, 0, turn), false);
}

static void hear(int turn) {
    while (received <= turn)
        poll_once();
}

/* With one turn, the caller hangs up while it is still dialling. */
static void meet(int turns) {
    received = 0;
    if (job.rank == 0)
        channel = network_channel(0, (struct process_name){job.id, 1, 2}, 0, &received);
    for (int turn = 0; turn < turns; turn++) {
        (job.rank == 0 ? say : hear)(turn);
        if (turn + 1 < turns)
            (job.rank == 0 ? hear : say)(turn);
    }
    while (job.rank == 1 && !channel_peer_has_stopped(channel))
        poll_once();
    channel_hang_up(channel);
    channel = NULL;
    for (int polls = 0; polls < 100 || !network_is_drained(0); polls++)
        poll_once();
    boot_barrier();
}

static int open_descriptors(void) {
    int count = 0;
    for (int fd = 0; fd < MOST_DESCRIPTORS; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

int main(void) {
    static const struct network_handlers handlers = {
        .called = on_called, .packet = on_packet, .lost = on_lost, .wake = on_wake};
    boot_start();
    network_start(&handlers);
    for (int round = 0; round < WARM_ROUNDS; round++)
        meet(TURNS);
    int before = open_descriptors();
    for (int round = 0; round < ROUNDS; round++)
        meet(round % 4 ? TURNS : 1);
    CHECK(open_descriptors() <= before + STRAGGLERS);
    network_set_stopped(true);
    boot_set_finalized(true);
    return 0;
}
