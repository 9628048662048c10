/* How threads wait, and what wakes them. Two ranks. */
#include "team.h"

enum { WAITERS = 6 };

static MPI_Comm comms[2];
static MPI_Request awaited;
static MPI_Status outcome;

static void wait_for_it(int number) {
    (void)number;
    MPI_Request own = awaited;
    MPI_Wait(&own, &outcome);
}

static void wait_for_it_among_others(int number) {
    MPI_Request both[2] = {MPI_REQUEST_NULL, awaited};
    MPI_Irecv(NULL, 0, MPI_BYTE, partner, number, comms[1], &both[0]);
    int place;
    MPI_Waitany(2, both, &place, &outcome);
    CHECK_EQUAL(place, 1);
    MPI_Cancel(&both[0]);
    MPI_Wait(&both[0], MPI_STATUS_IGNORE);
}

static void a_wait_wakes_for_another_thread(void) {
    enum { CANCEL, SEND, COMPLETE, WAY_COUNT };
    comms_new(comms, 2);
    for (int round = 0; round < 20 * WAY_COUNT; round++) {
        struct team team;
        int way = round % WAY_COUNT;
        if (way == COMPLETE)
            awaited = generalized_request();
        else
            MPI_Irecv(NULL, 0, MPI_BYTE, rank, 0, comms[0], &awaited);
        MPI_Request own = awaited;
        team_start(&team, 1, round % 2 ? wait_for_it : wait_for_it_among_others);
        if (round < 2 * WAY_COUNT)
            let_waiters_sleep();
        if (way == CANCEL)
            MPI_Cancel(&own);
        else if (way == SEND)
            MPI_Send(NULL, 0, MPI_BYTE, rank, 0, comms[0]);
        else
            MPI_Grequest_complete(own);
        team_join(&team);
        CHECK_EQUAL(was_cancelled(&outcome), way == CANCEL);
    }
    comms_free(comms, 2);
}

static void receive_own_tag(int number) {
    receive_pattern(SMALL, partner, number, WORLD);
}

/* Tells the most when TERN_SPIN_MICROSECONDS is long. */
static void one_waiter_polls_and_hands_over(void) {
    struct team team;
    double before[WAITERS];
    int polling = 0;
    if (rank == 1) {
        for (int i = 0; i < WAITERS; i++) {
            await_partner();
            send_pattern(SMALL, partner, i, WORLD);
        }
        return;
    }
    team_start(&team, WAITERS, receive_own_tag);
    let_waiters_sleep();
    for (int i = 0; i < WAITERS; i++)
        before[i] = cpu_seconds_of(&team, i);
    sleep_milliseconds(150);
    for (int i = 0; i < WAITERS; i++)
        polling += cpu_seconds_of(&team, i) - before[i] > 0.005;
    CHECK(polling <= 1);
    for (int i = 0; i < WAITERS; i++) {
        signal_partner();
        pthread_join(team.members[i].thread, NULL);
    }
}

static atomic_int finished;

static void exchange_a_few(int number) {
    ping_pong(WORLD, number + 1, number % 2 ? LARGE : SMALL, 5);
    finished++;
}

static void a_busy_thread_starves_nobody(void) {
    struct team team;
    team_start(&team, WAITERS, exchange_a_few);
    for (int own = 0, others = 0; own < WAITERS || others < WAITERS;) {
        own = finished;
        MPI_Sendrecv(&own, 1, MPI_INT, partner, 0, &others, 1, MPI_INT, partner, 0, WORLD, MPI_STATUS_IGNORE);
    }
    team_join(&team);
}

static void park(int number) {
    MPI_Message message;
    MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, comms[number], &message, MPI_STATUS_IGNORE);
    MPI_Mrecv(NULL, 0, MPI_BYTE, &message, MPI_STATUS_IGNORE);
}

/* If the traffic woke the parked thread each time, it would use about as much time as the one that works.
 * Its timed sleeps cost by the clock, and may take what any idle wait may: a twentieth of a core. */
static void a_parked_probe_costs_nothing(void) {
    struct team team;
    comms_new(comms, 2);
    team_start(&team, 1, park);
    let_waiters_sleep();
    double parked = cpu_seconds_of(&team, 0), working = seconds_on(CLOCK_THREAD_CPUTIME_ID);
    double start = MPI_Wtime();
    ping_pong(comms[1], 0, SMALL, 5000);
    sleep_milliseconds(100);
    parked = cpu_seconds_of(&team, 0) - parked;
    working = seconds_on(CLOCK_THREAD_CPUTIME_ID) - working;
    if (parked > 0.05 * (MPI_Wtime() - start) + working / 4)
        FAIL("the parked thread used %.4f s, and the working one %.4f s", parked, working);
    MPI_Barrier(WORLD);
    MPI_Send(NULL, 0, MPI_BYTE, partner, 0, comms[0]);
    team_join(&team);
    comms_free(comms, 2);
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {
        CASE(a_wait_wakes_for_another_thread),
        CASE(one_waiter_polls_and_hands_over),
        CASE(a_busy_thread_starves_nobody),
        CASE(a_parked_probe_costs_nothing),
    };
    return run_at_level(MPI_THREAD_MULTIPLE, cases, COUNT_OF(cases), argc, argv);
}
