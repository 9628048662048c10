/* The table of other jobs. Private to the engine.
 *
 * An entry owns a range of peer numbers for good, and passes from one job to the next. So the list only
 * grows, at its end, and is read with no lock. */
#pragma once

#include "engine/neighbor.h"

/* While a neighbor of another job could die unnoticed, a wait looks for it this often. */
enum { JOBS_WATCH_NS = 200000000 };

/* A process of another job. Zeros until it has been introduced. */
struct foreigner {
    uint64_t site;
    struct neighbor neighbor;
    _Atomic uint32_t serial_there; /* under which it knows this job */
    bool is_on_machine;
    _Atomic uint8_t cma_access;
    char *_Atomic failure;
};

struct known_job {
    _Atomic uint64_t id;
    _Atomic uint32_t serial; /* 0 unless it may have links */
    int first_peer, size, capacity;
    int64_t uses, mentions;
    struct segment *segment; /* of its ranks on this node, or NULL */
    struct known_job *_Atomic next;
    struct foreigner foreigners[];
};

extern struct known_job *_Atomic first_known_job;

/* How many processes of other jobs in use are on this machine, and how many of those share memory. */
extern _Atomic int foreigners_on_machine, foreigners_on_node;

/* For a peer from job.size up. */
static inline struct known_job *job_of_peer(int peer) {
    struct known_job *known = load_acquire(&first_known_job);
    while (peer >= known->first_peer + known->capacity)
        known = load_acquire(&known->next);
    return known;
}

static inline struct foreigner *foreigner_of(int peer) {
    struct known_job *known = job_of_peer(peer);
    return &known->foreigners[peer - known->first_peer];
}

/* The same on both sides, and new once either has forgotten the other. 0 within this job. */
uint32_t jobs_era_with(int peer);

/* The peer, or -1 if its job is not in use. A lane's lock keeps a peer that was found from being
 * forgotten. */
int jobs_find_peer(struct process_name name);

/* The node of this job that is at that site, or -1. */
int jobs_own_node_at(uint64_t site);

/* Keeps a copy of the first reason, and has every lane end what waits for the peer. */
void jobs_fail_peer(int peer, const char *reason);

/* With no lock held. */
void jobs_look_for_dead(void);

static inline bool jobs_need_watching(void) {
    return unlikely(load_relaxed(&foreigners_on_node));
}
