/* The soak: threads that take seeded random steps, and check every byte that they get. A step draws only from
 * its `random`, which is the same on all ranks, so each rank knows what the others do. */
#pragma once

#include "check.h"

struct team {
    MPI_Comm comm;
    int rank, size;
};

struct worker {
    int number;
    struct random steps;
    struct team base, team; /* all ranks; and what the last change of communicators has left */
    MPI_Win window;         /* on `team`, or MPI_WIN_NULL */
    char *window_memory;
    bool owns_window_memory;
    int64_t step_count, bytes_checked;
};

static inline struct team team_of(MPI_Comm comm) {
    struct team team = {comm, 0, 0};
    MPI_Comm_rank(comm, &team.rank);
    MPI_Comm_size(comm, &team.size);
    return team;
}

/* data.c. A key stands for an endless run of bytes. */

/* Mostly small, and now and then up to `most`. */
int random_size(struct random *random, int most);
uint64_t key_for(uint64_t key, int first, int second);

/* A buffer is followed by bytes that must not change, which buffer_free checks. */
void *buffer_new(size_t bytes);
void buffer_free(void *buffer, size_t bytes);

void data_fill(void *buffer, size_t bytes, uint64_t key);
void data_check(struct worker *worker, const void *buffer, size_t bytes, uint64_t key);

/* Of 8-byte words: the sum of the runs key_for(key, rank, part), for ranks below `ranks`. */
void data_check_sum(struct worker *worker, const void *buffer, int words, uint64_t key, int ranks, int part);

/* steps.c */

void step_messages(struct worker *worker, struct random *random);
void step_collective(struct worker *worker, struct random *random);
void step_one_sided(struct worker *worker, struct random *random);
void step_new_communicator(struct worker *worker, struct random *random);

/* Frees the team's communicator and window, and goes back to the base. */
void worker_go_home(struct worker *worker);
