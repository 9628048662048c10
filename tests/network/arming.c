/* One thread arms a lane and sleeps, and another takes what it waits for before the keeper gets a CPU. */
#include "bare.h"
#include "transport/fabric/fabric.h"
#include "transport/net/thread.h"

enum { TURNS = 100, BULK_ID = 1 };

static enum { KEEPER_RUNS, KEEPER_IS_HELD, KEEPER_MAY_GO } _Atomic keeper_state;

static void stand_still(struct chore *unused) {
    (void)unused;
    keeper_state = KEEPER_IS_HELD;
    while (keeper_state == KEEPER_IS_HELD)
        sched_yield();
}

static void hold_keeper(void) {
    static struct chore hold = {.run = stand_still};
    keeper_schedule(&hold, 0);
    while (keeper_state != KEEPER_IS_HELD)
        sched_yield();
}

static void read_packets(void) {
    for (int turn = TURNS; turn < 2 * TURNS; turn++)
        there_and_back(turn);
}

/* Writing finishes a bulk payload on TCP. */
static void write_a_bulk(void) {
    char data[8] = "payload";
    if (job.rank == 0) {
        channel_send_bulk(channel, BULK_ID, data, sizeof data, BULK_ID);
        CHECK(wakes > 0);
    } else {
        channel_expect_bulk(channel, BULK_ID, data, sizeof data);
    }
    while (!finished_bulks)
        poll_once();
}

/* With too many parcels in flight, reserving takes the fabric's completions. */
static void send_many_parcels(void) {
    for (int turn = TURNS; job.rank == 0 && turn < 2 * TURNS; turn++) {
        void *room;
        while (!(room = channel_reserve(channel, PACKET_LARGEST_PAYLOAD)))
            sched_yield();
        memset(room, FILLER, PACKET_LARGEST_PAYLOAD);
        channel_commit(channel, packet_make(0, PACKET_LARGEST_PAYLOAD, 0, 0, (uint32_t)turn), false);
    }
    if (job.rank == 1)
        hear(2 * TURNS - 1);
}

static void send_without_polling(void) {
    (fabric_reaches(channel) ? send_many_parcels : write_a_bulk)();
}

static void expect_wake_from(void (*act)(void)) {
    call_from_rank_0();
    for (int turn = 0; turn < TURNS; turn++)
        there_and_back(turn);
    boot_barrier();
    if (job.rank == 0) {
        hold_keeper();
        network_arm(0);
        wakes = 0;
    }
    act();
    CHECK(job.rank != 0 || wakes > 0);
    keeper_state = KEEPER_MAY_GO;
    part();
}

int main(void) {
    start_bare_network();
    expect_wake_from(read_packets);
    expect_wake_from(send_without_polling);
    stop_bare_network();
    return 0;
}
