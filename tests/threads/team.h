/* Running a function on several threads, and watching what a thread costs. */
#pragma once

#include "p2p/messages.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

enum { TEAM_LIMIT = 16 };

struct member {
    pthread_t thread;
    int number;
    void (*run)(int number);
};

struct team {
    int count;
    struct member members[TEAM_LIMIT];
};

static inline void *member_main(void *argument) {
    struct member *member = argument;
    member->run(member->number);
    return NULL;
}

static inline void team_start(struct team *team, int count, void (*run)(int number)) {
    team->count = count;
    for (int i = 0; i < count; i++) {
        team->members[i] = (struct member){.number = i, .run = run};
        CHECK_EQUAL(pthread_create(&team->members[i].thread, NULL, member_main, &team->members[i]), 0);
    }
}

static inline void team_join(struct team *team) {
    for (int i = 0; i < team->count; i++)
        pthread_join(team->members[i].thread, NULL);
}

static inline void team_run(int count, void (*run)(int number)) {
    struct team team;
    team_start(&team, count, run);
    team_join(&team);
}

static inline double cpu_seconds_of(const struct team *team, int number) {
    clockid_t clock;
    CHECK_EQUAL(pthread_getcpuclockid(team->members[number].thread, &clock), 0);
    return seconds_on(clock);
}

/* Long enough for a waiting thread to stop polling. Nothing depends on it but how hard the test is. */
static inline void let_waiters_sleep(void) {
    sleep_milliseconds(15);
}

static inline void comms_new(MPI_Comm *comms, int count) {
    for (int i = 0; i < count; i++)
        MPI_Comm_dup(WORLD, &comms[i]);
}

static inline void comms_free(MPI_Comm *comms, int count) {
    for (int i = 0; i < count; i++)
        MPI_Comm_free(&comms[i]);
}

static inline void ping_pong(MPI_Comm comm, int tag, int bytes, int rounds) {
    for (int i = 0; i < 2 * rounds; i++)
        (i % 2 == rank ? send_pattern : receive_pattern)(bytes, partner, tag, comm);
}

static inline int query_nothing(void *state, MPI_Status *status) {
    (void)state;
    MPI_Status_set_cancelled(status, 0);
    return MPI_Status_set_elements(status, MPI_BYTE, 0);
}

static inline int free_nothing(void *state) {
    (void)state;
    return MPI_SUCCESS;
}

static inline int cancel_nothing(void *state, int is_complete) {
    (void)is_complete;
    return free_nothing(state);
}

static inline MPI_Request generalized_request(void) {
    MPI_Request request;
    MPI_Grequest_start(query_nothing, free_nothing, cancel_nothing, NULL, &request);
    return request;
}
