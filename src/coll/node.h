/* A team's shared memory, and the rounds in which the kernels use it. Kernels serve blocking calls only.
 *
 * In a round a rank may write its own post and publish it, and may read those that others publish. A post is
 * reused once every rank has finished with it.
 *
 * Nothing here is counted from call to call, since ranks that disagree on one call would then disagree for
 * good. A round is named by its call's number and its place in that call. Its stamp, which readers wait for,
 * adds the call's signature. Other state changes only after a round in which all have met. */
#pragma once

#include "base/cpu/cpu.h"
#include "coll/algorithms.h"
#include "engine/copy/copy.h"
#include "engine/peer/memory.h"
#include "engine/peer/peer.h"
#include "engine/progress/wait.h"

enum {
    NODE_DEPTH = 4, /* posts for the first rounds of calls, and as many again for later rounds */
    NODE_ROUND_BITS = 24,
    NODE_LARGEST_ELEMENT = 1024, /* that a kernel reduces */
    NODE_MOST_RANKS = 1024,
    NODE_SMALL_CAPACITY = CACHE_PAIR - 16,
};

struct post {
    _Atomic uint64_t stamp;
    int64_t note;
    char data[]; /* node->capacity bytes, which start in the line that readers poll */
};

struct counter {
    _Alignas(CACHE_PAIR) _Atomic uint64_t value;
};

/* In a team of two, both ranks write one cache line: the transfer that lets a rank write brings it the
 * other's word too. */
struct half_line {
    _Atomic uint64_t stamps[2];
    uint64_t words[2]; /* used in turn */
};

/* The start of the shared block. Each rank's latest stamp at a crowded meeting follows, and then the posts:
 * in each round, one for each rank and one for the team. */
struct node_header {
    struct counter all_arrived; /* the stamp of a crowded meeting */
    struct counter departures;
    _Alignas(CACHE_PAIR) struct half_line pair[2];
    struct counter finished[]; /* by rank: the last round that it is done with */
};

struct node {
    int size, rank;
    bool crowded;
    enum copy_method stores;
    uint64_t call, round, stamp; /* `call` counts from 1, and is the high bits of `round` */
    struct schedule *schedule;   /* of that call */
    uint64_t swaps;
    uint64_t all_finished;            /* as far as this rank knows */
    int slot;                         /* which of its posts this round uses */
    uint64_t written[2 * NODE_DEPTH]; /* by slot: the last round in which this rank wrote there */
    _Atomic uint64_t *arrivals;
    int64_t capacity;
    int64_t share;  /* of the capacity for each rank, in whole lines */
    int64_t stride; /* in this round, from a rank's post to the next rank's */
    char *posts;    /* this round's */
    char *small_posts, *large_posts;
    struct node_header *header;
    struct shared_block block;
    struct tuning *tuning; /* NULL until the first large call */
    int peers[];
};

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

/* Whom a rank asks when it waits for all. If one gives up, that goes round the team. */
static inline int node_next_rank(const struct node *node) {
    return node->rank + 1 < node->size ? node->rank + 1 : 0;
}

bool node_wait_for_room(struct schedule *schedule, struct node *node);
void node_wake_all(const struct node *node);

static inline void node_aim_at_posts(struct node *node, char *first, int64_t stride) {
    node->stride = stride;
    node->posts = first + (int64_t)node->slot * (node->size + 1) * stride;
}

static inline uint32_t node_rounds_in_call(const struct node *node) {
    return node->round & ((1 << NODE_ROUND_BITS) - 1);
}

/* The stride is no multiple of a page, so that the polled lines do not compete for one set of the cache. */
static inline void node_begin_round(struct node *node) {
    uint32_t before = node_rounds_in_call(node);
    node->slot = (int)(before ? NODE_DEPTH + before % NODE_DEPTH : node->call % NODE_DEPTH);
    node->round++;
    node->stamp++;
    node_aim_at_posts(node, node->large_posts, node->capacity + CACHE_PAIR);
}

/* Has this round use a second set of posts, which hold only NODE_SMALL_CAPACITY and so share their pages. */
static inline void node_shrink_round(struct node *node) {
    node_aim_at_posts(node, node->small_posts, CACHE_PAIR);
}

/* Short messages go in smaller pieces, so that readers start before the writer has finished. */
static inline int64_t node_piece_for_overlap(const struct node *node, int64_t bytes) {
    int64_t smallest = node->stores == COPY_CACHED ? COPY_SMALLEST_PIECE : 8 * KIB;
    return node->crowded ? node->capacity
                         : min64(node->capacity, max64(smallest, round_up(bytes / NODE_DEPTH, KIB)));
}

/* `rank` may be node->size, for the team's post. */
static inline struct post *node_post_of(const struct node *node, int rank) {
    return (struct post *)(void *)(node->posts + rank * node->stride);
}

/* Begins a round in which this rank writes. NULL on failure. */
static inline struct post *node_begin_writing(struct schedule *schedule, struct node *node) {
    node_begin_round(node);
    /* Ages are compared, since the rounds wrap. */
    if (node->round - node->written[node->slot] < node->round - node->all_finished &&
        !node_wait_for_room(schedule, node))
        return NULL;
    node->written[node->slot] = node->round;
    return node_post_of(node, node->rank);
}

void node_pack_slowly(struct node *node, struct cursor data, char *to);

/* Packs all that is left of `data` into a post. */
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
static inline void node_publish(const struct node *node, struct post *post) {
    store_release(&post->stamp, node->stamp);
}

/* NULL on failure. */
static inline const struct post *node_await(struct schedule *schedule, struct node *node, int rank) {
    struct post *post = node_post_of(node, rank);
    return node_wait(schedule, node, &post->stamp, rank) ? post : NULL;
}

/* Uses the wait for a post of `bytes`. A short one is fetched along with the line that is polled, not after
 * it. For a longer one that would only take lines from the writer too early, so this rank fetches its own
 * next post instead, to have it at hand if the next call is alike. */
ALWAYS_INLINE void node_look_ahead(struct node *node, int source, int64_t bytes) {
    int64_t end = (int64_t)sizeof(struct post) + bytes;
    if (likely(end <= CACHE_LINE) || bytes > COPY_SMALLEST_PIECE || node->crowded)
        return;
    if (bytes > CACHE_PAIR) {
        int64_t index = (int64_t)((node->call + 1) % NODE_DEPTH) * (node->size + 1) + node->rank;
        for (int64_t at = CACHE_LINE; at < end; at += CACHE_LINE)
            cpu_prefetch_to_write(node->large_posts + index * node->stride + at);
        return;
    }
    struct post *post = node_post_of(node, source);
    struct backoff backoff = {0};
    do
        for (int64_t at = CACHE_LINE; at < end; at += CACHE_LINE)
            __builtin_prefetch((const char *)post + at);
    while (load_acquire(&post->stamp) != node->stamp && backoff_spin(&backoff));
}

/* Whoever has published in this round is done with the one before. Knowing that spares a look at counters. */
static inline void node_has_heard_all(struct node *node) {
    node->all_finished = node->round - 1;
}

/* Counts this rank in, and returns whether it is the last. Where ranks outnumber CPUs, only that one need
 * wake the others, and they watch one word. */
bool node_arrive(struct node *node);

/* A round in which all write and all read: announces this rank's post, then waits for everybody's. A rank may
 * do work of its own in between. */
void node_announce(struct node *node);
bool node_await_all(struct schedule *schedule, struct node *node);

static inline bool node_meet(struct schedule *schedule, struct node *node) {
    node_announce(node);
    return node_await_all(schedule, node);
}

/* Gives the other rank of a pair this word, and takes its word. It uses no post, so it is no round. */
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

/* Ends a round in which all have met. Whoever waits for room because of it is woken in a later round. */
static inline void node_end_meeting(struct node *node) {
    node_has_heard_all(node);
    store_release(&node->header->finished[node->rank].value, node->round);
}

/* Ends any other round, and wakes whoever waits for this rank's post, or for room. */
static inline void node_end_round(struct node *node) {
    store_release(&node->header->finished[node->rank].value, node->round);
    node_wake_all(node);
}

/* Scatters blocks that are short enough for one round, and returns 0. Else it only tells the root's size of a
 * block to all, and returns that, or 0 on failure. */
int64_t scatter_first_round(struct schedule *schedule, struct team *team, const struct fan *fan);

/* One round of an alltoall, from byte `done` of each block. Returns where the next begins, or -1 on failure.
 * `largest` goes in as this rank's largest block, and comes out as the team's. */
int64_t alltoall_round(struct schedule *schedule, struct team *team, const struct blocks *send,
                       const struct blocks *receive, int64_t *largest, int64_t done);

/* The same from byte 0. It also returns -1 if it has done the whole call. */
int64_t alltoall_first_round(struct schedule *schedule, struct team *team, const struct blocks *send,
                             const struct blocks *receive, int64_t *largest);
