/* A lane that has not heard of its peer's fabric yet fills room in the TCP stream, while the network thread
 * takes a batch from that peer, and would like to acknowledge it in the same stream. */
#include "bare.h"
#include "transport/fabric/plugin.h"

enum { BYTES = 64 };

static void fill_slowly(void) {
    while (channel_is_connecting(channel))
        sched_yield();
    say(0);
    memset(channel_reserve(channel, BYTES), FILLER, BYTES);
    wakes = 0;
    boot_barrier();
    while (driver && !wakes)
        sched_yield();
    boot_barrier();
    channel_commit(channel, (struct packet){.bytes = BYTES, .envelope.tag = 1}, false);
    hear(0);
}

static void send_meanwhile(void) {
    hear(0);
    boot_barrier();
    say(0);
    boot_barrier();
    hear(1);
}

int main(void) {
    start_bare_network();
    call_from_rank_0();
    (job.rank == 0 ? fill_slowly : send_meanwhile)();
    part();
    stop_bare_network();
    return 0;
}
