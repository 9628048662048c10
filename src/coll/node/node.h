/* A team's shared memory, and the rounds in which the kernels use it. Kernels serve blocking calls only.
 *
 * In a round a rank may write its own slot and publish it, and may read those that others publish. A slot is
 * reused once every rank has finished with it.
 *
 * Nothing here is counted from call to call, since ranks that disagree on one call would then disagree for
 * good. A round is named by its call's number and its place in that call. Its stamp, which readers wait for,
 * adds the call's signature. Other state changes only after a round in which all have synchronized. */
#pragma once

#include "base/cpu/cpu.h"
#include "coll/algorithms/algorithms.h"
#include "engine/copy/copy.h"
#include "engine/peer/memory.h"
#include "engine/peer/peer.h"
#include "engine/progress/wait.h"

enum {
    NODE_DEPTH = 4, /* slots for the first rounds of calls, and as many again for later rounds */
    NODE_ROUND_BITS = 24,
    NODE_LARGEST_ELEMENT = 1024,            /* that a kernel reduces */
    NODE_LARGEST_UNTIMED_BLOCK = 64 * 1024, /* that stays in shared memory, where the methods are not timed */
    NODE_MOST_RANKS = 1024,
    NODE_SMALL_CAPACITY = CACHE_PAIR - 16,
};

struct node_slot {
    _Atomic uint64_t stamp;
    int64_t value;
    char data[]; /* node->capacity bytes, which start in the line that readers poll */
};

struct padded_word {
    _Alignas(CACHE_PAIR) _Atomic uint64_t value;
};

/* In a team of two, both ranks write one cache line: the transfer that lets a rank write brings it the
 * other's word too. */
struct half_line {
    _Atomic uint64_t stamps[2];
    uint64_t words[2]; /* used in turn */
};

/* The start of the shared block. Each rank's latest stamp at a central barrier follows, and then the slots:
 * in each round, one for each rank and one for the team. */
struct node_header {
    struct padded_word all_arrived; /* the stamp of a central barrier */
    struct padded_word departures;
    _Alignas(CACHE_PAIR) struct half_line pair[2];
    struct padded_word finished[]; /* by rank: the last round that it is done with */
};

struct node {
    int size, rank;
    bool oversubscribed;
    enum copy_method stores;
    uint64_t call, round, stamp; /* `call` counts from 1, and is the high bits of `round` */
    struct schedule *schedule;   /* of that call */
    uint64_t swaps;
    uint64_t all_finished;            /* as far as this rank knows */
    int bank;                         /* which of its slots this round uses */
    uint64_t written[2 * NODE_DEPTH]; /* by bank: the last round in which this rank wrote there */
    _Atomic uint64_t *arrivals;
    int64_t capacity;
    int64_t share;  /* of the capacity for each rank, in whole lines */
    int64_t stride; /* in this round, from a rank's slot to the next rank's */
    char *slots;    /* this round's */
    char *small_slots, *large_slots;
    struct node_header *header;
    struct shared_block block;
    struct tuning *tuning; /* NULL until the first large call */
    int peers[];
};

barrier_algorithm barrier_shared;
bcast_algorithm bcast_shared, bcast_direct, bcast_measured;
rooted_algorithm rooted_shared, rooted_direct, rooted_measured;
allgather_algorithm allgather_shared, allgather_direct, allgather_measured;
alltoall_algorithm alltoall_shared, alltoall_direct, alltoall_measured;
reduce_algorithm reduce_shared, reduce_measured;
allreduce_algorithm allreduce_shared, allreduce_measured;
reduce_scatter_algorithm reduce_scatter_shared, reduce_scatter_measured;

/* For a blocking call on a team that lies on one node and has no shared memory: gives it some if the time has
 * come. Collective over the team. */
void node_consider(struct schedule *schedule, struct team *team, bool at_once);

/* Tells writers that this rank will read no more in the call with that number. Takes NULL. */
void node_skip_call(struct node *node, uint64_t number);

/* Comes before a kernel. */
static inline void node_enter(struct node *node, struct schedule *schedule) {
    const struct numbered_call *call = &schedule->call;
    if (node->call == call->number + 1)
        return;
    node->call = call->number + 1;
    node->round = node->call << NODE_ROUND_BITS;
    node->stamp = call->stamp;
    node->schedule = schedule;
}

/* The waits return false, with the schedule failed, if a rank has died or `rank` will never do its part. In a
 * call that has been abandoned they do not wait. */
bool node_wait_slowly(struct schedule *schedule, struct node *node, _Atomic uint64_t *value, int rank);

/* For this round's stamp. */
static inline bool node_wait(struct schedule *schedule, struct node *node, _Atomic uint64_t *value,
                             int rank) {
    uint64_t stamp = node->stamp;
    for (struct backoff backoff = {0}; load_acquire(value) != stamp;)
        if (!backoff_briefly(&backoff))
            return node_wait_slowly(schedule, node, value, rank);
    return true;
}

/* The rank to query in a wait for all. If one abandons the call, the error goes round the team. */
static inline int node_next_rank(const struct node *node) {
    return node->rank + 1 < node->size ? node->rank + 1 : 0;
}

bool node_wait_for_room(struct schedule *schedule, struct node *node);
void node_wake_all(const struct node *node);

static inline void node_aim_at_slots(struct node *node, char *first, int64_t stride) {
    node->stride = stride;
    node->slots = first + (int64_t)node->bank * (node->size + 1) * stride;
}

static inline uint32_t node_rounds_in_call(const struct node *node) {
    return node->round & ((1 << NODE_ROUND_BITS) - 1);
}

/* The stride is no multiple of a page, so that the polled lines do not compete for one set of the cache. */
static inline void node_begin_round(struct node *node) {
    uint32_t before = node_rounds_in_call(node);
    node->bank = (int)(before ? NODE_DEPTH + before % NODE_DEPTH : node->call % NODE_DEPTH);
    node->round++;
    node->stamp++;
    node_aim_at_slots(node, node->large_slots, node->capacity + CACHE_PAIR);
}

/* Has this round use a second set of slots, which hold only NODE_SMALL_CAPACITY and so share their pages. */
static inline void node_shrink_round(struct node *node) {
    node_aim_at_slots(node, node->small_slots, CACHE_PAIR);
}

/* Short messages go in smaller pieces, so that readers start before the writer has finished. */
static inline int64_t node_piece_for_overlap(const struct node *node, int64_t bytes) {
    int64_t smallest = node->stores == COPY_CACHED ? COPY_SMALLEST_PIECE : 8 * KIB;
    return node->oversubscribed ? node->capacity
                                : min64(node->capacity, max64(smallest, round_up(bytes / NODE_DEPTH, KIB)));
}

/* `rank` may be node->size, for the team's slot. */
static inline struct node_slot *node_slot_of(const struct node *node, int rank) {
    return (struct node_slot *)(void *)(node->slots + rank * node->stride);
}

/* Begins a round in which this rank writes. NULL on failure. */
static inline struct node_slot *node_begin_writing(struct schedule *schedule, struct node *node) {
    node_begin_round(node);
    /* Ages are compared, since the rounds wrap. */
    if (node->round - node->written[node->bank] < node->round - node->all_finished &&
        !node_wait_for_room(schedule, node))
        return NULL;
    node->written[node->bank] = node->round;
    return node_slot_of(node, node->rank);
}

void node_pack_slowly(struct node *node, struct cursor data, char *to);

/* Packs all that is left of `data` into a slot. */
ALWAYS_INLINE void node_pack(struct node *node, struct cursor data, char *to) {
    int64_t bytes = cursor_left(&data);
    if (likely(!data.type && bytes < COPY_SMALLEST_PIECE))
        copy_shared(to, address_add(data.base, data.position), bytes);
    else
        node_pack_slowly(node, data, to);
}

ALWAYS_INLINE void node_unpack(struct cursor data, const char *from) {
    if (likely(!data.type))
        copy_shared(address_add(data.base, data.position), from, cursor_left(&data));
    else
        cursor_unpack_scattered(&(struct cursor){data.base, data.type, data.position, data.bytes}, from,
                                cursor_left(&data));
}

/* Wakes nobody. */
static inline void node_publish(const struct node *node, struct node_slot *slot) {
    store_release(&slot->stamp, node->stamp);
}

/* NULL on failure. */
static inline const struct node_slot *node_await(struct schedule *schedule, struct node *node, int rank) {
    struct node_slot *slot = node_slot_of(node, rank);
    return node_wait(schedule, node, &slot->stamp, rank) ? slot : NULL;
}

/* Uses the wait for a slot of `bytes`. A short one is fetched along with the line that is polled, not after
 * it. For a longer one that would only take lines from the writer too early, so this rank fetches its own
 * next slot instead, to have it at hand if the next call is alike. */
ALWAYS_INLINE void node_look_ahead(struct node *node, int source, int64_t bytes) {
    int64_t end = (int64_t)sizeof(struct node_slot) + bytes;
    if (likely(end <= CACHE_LINE) || bytes > COPY_SMALLEST_PIECE || node->oversubscribed)
        return;
    if (bytes > CACHE_PAIR) {
        int64_t index = (int64_t)((node->call + 1) % NODE_DEPTH) * (node->size + 1) + node->rank;
        for (int64_t at = CACHE_LINE; at < end; at += CACHE_LINE)
            cpu_prefetch_to_write(node->large_slots + index * node->stride + at);
        return;
    }
    struct node_slot *slot = node_slot_of(node, source);
    struct backoff backoff = {0};
    do
        for (int64_t at = CACHE_LINE; at < end; at += CACHE_LINE)
            __builtin_prefetch((const char *)slot + at);
    while (load_acquire(&slot->stamp) != node->stamp && backoff_spin(&backoff));
}

/* A rank that has published in this round is done with the one before, so its counter need not be read. */
static inline void node_all_published(struct node *node) {
    node->all_finished = node->round - 1;
}

/* Counts this rank in, and returns whether it is the last. Where ranks outnumber CPUs, only that one need
 * wake the others, and they watch one word. */
bool node_arrive(struct node *node);

/* A round in which all write and all read: announces this rank's slot, then waits for everybody's. A rank may
 * do work of its own in between. */
void node_announce(struct node *node);
bool node_await_all(struct schedule *schedule, struct node *node);

static inline bool node_sync(struct schedule *schedule, struct node *node) {
    node_announce(node);
    return node_await_all(schedule, node);
}

/* Gives the other rank of a pair this word, and takes its word. It uses no slot, so it is no round. */
static inline bool node_swap(struct schedule *schedule, struct node *node, uint64_t *word) {
    struct half_line *mine = &node->header->pair[node->rank], *theirs = &node->header->pair[!node->rank];
    uint64_t turn = node->swaps % 2;
    mine->words[turn] = *word;
    store_release(&mine->stamps[turn], ++node->stamp);
    peer_wake(node->peers[!node->rank]);
    if (!node_wait(schedule, node, &theirs->stamps[turn], !node->rank))
        return false;
    node->swaps++;
    node->all_finished = node->round;
    *word = theirs->words[turn];
    return true;
}

/* A barrier that returns the largest of the ranks' values, which are not negative, or -1 on failure. */
int64_t node_largest(struct schedule *schedule, struct node *node, int64_t value);

/* Ends a round in which all have synchronized. Whoever waits for room because of it is woken in a later
 * round. */
static inline void node_end_sync(struct node *node) {
    node_all_published(node);
    store_release(&node->header->finished[node->rank].value, node->round);
}

/* Ends any other round, and wakes whoever waits for this rank's slot, or for room. */
static inline void node_end_round(struct node *node) {
    store_release(&node->header->finished[node->rank].value, node->round);
    node_wake_all(node);
}

/* Scatters blocks that are short enough for one round, and returns 0. Else it only tells the root's size of a
 * block to all, and returns that, or 0 on failure. */
int64_t scatter_first_round(struct schedule *schedule, struct team *team, const struct rooted *args);

/* From byte `done` of each block. Returns false if some rank's blocks are not contiguous, or on failure. */
bool alltoall_by_cma(struct schedule *schedule, struct team *team, const struct blocks *send,
                     const struct blocks *receive, int64_t done);
