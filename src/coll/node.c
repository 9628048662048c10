#include "coll/node.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/settings.h"
#include "coll/algorithms.h"
#include "engine/wait.h"
#include "transport/shm/cma.h"

#include <stdlib.h>

enum {
    LEAST_CAPACITY = 64 * 1024,
    USUAL_MOST_CAPACITY = 264 * 1024,
    RETRY_FACTOR = 16,
};

static _Atomic int64_t nodes_joined;

static int64_t header_bytes(int size) {
    return (int64_t)(sizeof(struct node_header) + (size_t)size * sizeof(struct counter));
}

static int64_t posts_bytes(int size, int64_t stride) {
    return (int64_t)NODE_DEPTH * (size + 1) * stride;
}

/* Posts grow with the team, so that an alltoall of a page for each pair takes one round, until they are
 * large. */
static int64_t capacity_for(int64_t size) {
    int64_t wanted = size <= NODE_SMALL_TEAM ? USUAL_MOST_CAPACITY
                                             : min64(size * (4 * KIB + CACHE_LINE), USUAL_MOST_CAPACITY);
    return max64(max64(LEAST_CAPACITY, wanted), size * 2 * NODE_LARGEST_ELEMENT);
}

static struct node *node_new(const struct schedule *schedule, const struct team *team) {
    struct node *node = memory_zeroed(1, sizeof *node + (size_t)team->size * sizeof *node->peers);
    node->size = team->size;
    node->rank = team->rank;
    node->capacity = round_up(capacity_for(team->size), CACHE_PAIR);
    node->share = node->capacity / team->size & -(int64_t)CACHE_LINE;
    for (int rank = 0; rank < team->size; rank++)
        node->peers[rank] = group_peer(schedule->comm->group, team_member(team, rank));
    return node;
}

static bool reaches_all(const struct node *node) {
    for (int rank = 0; rank < node->size; rank++)
        if (rank != node->rank && !(peer_can_read(node->peers[rank]) && peer_can_write(node->peers[rank])))
            return false;
    return cma_may_be_written();
}

/* Every rank's vote holds the facts that it finds true. Returns those that all do. */
static unsigned agree(struct schedule *schedule, struct team *team, int64_t vote) {
    int64_t *votes = schedule_numbers(schedule, team->size);
    struct blocks all = blocks_even(cursor_of_bytes(votes, team->size * (int64_t)sizeof vote), sizeof vote);
    allgather_flat(schedule, team, cursor_of_bytes(&vote, sizeof vote), &all);
    for (int rank = 0; rank < team->size && !schedule->error; rank++)
        vote &= votes[rank];
    return schedule->error ? 0 : (unsigned)vote;
}

static void map_block(struct schedule *schedule, struct team *team, struct node *node, bool allowed) {
    int64_t bytes = header_bytes(node->size) + posts_bytes(node->size, CACHE_PAIR) +
                    posts_bytes(node->size, node->capacity + CACHE_PAIR);
    if (node->rank == 0 && allowed)
        node->header = shared_alloc(bytes, &node->block);
    if (!node->header)
        node->block.bytes = 0;
    bcast_flat(schedule, team, cursor_of_bytes(&node->block, sizeof node->block), 0);
    if (node->rank != 0 && allowed && node->block.bytes > 0 && !schedule->error)
        node->header = shared_map(node->peers[0], node->block);
}

static void node_forget(struct node *node, bool last) {
    if (node->header)
        shared_unmap(node->header, node->block);
    if (node->header && last)
        shared_free(node->peers[0], node->block);
    atomic_fetch_sub(&nodes_joined, 1);
    free(node->races);
    free(node);
}

static void join(struct schedule *schedule, struct team *team) {
    struct node *node = node_new(schedule, team);
    map_block(schedule, team, node, atomic_fetch_add(&nodes_joined, 1) < settings.coll_shared_limit);
    unsigned facts = agree(schedule, team,
                           (node->header ? FACT_SHARED : 0) | (peers_outnumber_cpus() ? 0 : FACT_ROOMY) |
                               (node->header && reaches_all(node) ? FACT_DIRECT : 0));
    node->crowded = !(facts & FACT_ROOMY);
    team->facts =
        (team->facts & ~(unsigned)(FACT_ROOMY | FACT_CROWDED)) | facts | (node->crowded ? FACT_CROWDED : 0);
    if (!(facts & FACT_SHARED)) {
        node_forget(node, node->rank == 0);
        return;
    }
    node->small_posts = (char *)node->header + header_bytes(node->size);
    node->large_posts = node->small_posts + posts_bytes(node->size, CACHE_PAIR);
    team->node = node;
    log_verbose("the collectives of %d ranks use shared memory", node->size);
}

void node_consider(struct schedule *schedule, struct team *team, bool at_once) {
    int64_t due = team->next_attempt ? team->next_attempt : at_once ? 0 : settings.coll_shared_after;
    if (team->calls++ < due || team->size > NODE_MOST_RANKS)
        return;
    team->next_attempt = RETRY_FACTOR * (team->calls + RETRY_FACTOR);
    /* An error that this rank alone has met earlier in the call must not sway what all agree on. */
    int earlier = schedule->error;
    schedule->error = MPI_SUCCESS;
    join(schedule, team);
    if (earlier)
        schedule->error = earlier;
}

void node_leave(struct node *node) {
    if (node)
        node_forget(node, atomic_fetch_add(&node->header->departures.value, 1) + 1 == (uint64_t)node->size);
}

struct threshold {
    _Atomic uint64_t *value;
    uint64_t least;
};

static bool is_reached(void *argument) {
    const struct threshold *threshold = argument;
    return load_acquire(threshold->value) >= threshold->least;
}

static bool has_peer(const void *set, int peer) {
    const struct node *node = set;
    for (int rank = 0; rank < node->size; rank++)
        if (node->peers[rank] == peer)
            return true;
    return false;
}

bool node_wait_slowly(struct schedule *schedule, struct node *node, _Atomic uint64_t *value, uint64_t least) {
    struct threshold threshold = {value, least};
    int error =
        wait_until(schedule->comm->context->lane, is_reached, &threshold, &(struct peer_set){has_peer, node});
    schedule_fail(schedule, error);
    return !error;
}

bool node_wait_for_room(struct schedule *schedule, struct node *node) {
    uint64_t slowest = node->round - 1;
    for (int rank = 0; rank < node->size; rank++) {
        _Atomic uint64_t *finished = &node->header->finished[rank].value;
        if (!node_wait(schedule, node, finished, node->round - NODE_DEPTH))
            return false;
        uint64_t round = load_acquire(finished);
        slowest = round < slowest ? round : slowest;
    }
    node->all_finished = slowest;
    return true;
}

void node_pack_slowly(struct node *node, struct cursor data, char *to) {
    int64_t bytes = cursor_left(&data), to_line = min64((int64_t)(-(uintptr_t)to % CACHE_LINE), bytes);
    cursor_pack(&data, to, bytes < PAYLOAD_SMALLEST_PIECE ? bytes : to_line);
    if (cursor_left(&data) > 0)
        payload_write(&node->writer, &data, to + to_line, cursor_left(&data));
}

void node_wake_all(const struct node *node) {
    for (int rank = 0; rank < node->size; rank++)
        if (rank != node->rank)
            peer_wake(node->peers[rank]);
}

void node_announce(struct node *node) {
    if (!node->crowded)
        node_publish(node, node_post_of(node, node->rank));
    if (!node->crowded || node_arrive(node))
        node_wake_all(node);
}

bool node_await_all(struct schedule *schedule, struct node *node) {
    if (node->crowded)
        return node_wait(schedule, node, &node->header->arrivals.value, node->arrivals_due);
    for (int rank = 0; rank < node->size; rank++)
        if (rank != node->rank && !node_await(schedule, node, rank))
            return false;
    return true;
}

void barrier_shared(struct schedule *schedule, struct team *team) {
    struct node *node = team->node;
    if (node->size == 2) {
        node_swap(schedule, team, &(uint64_t){0}, 0);
        return;
    }
    node_begin_round(node);
    node_shrink_round(node);
    if (node_meet(schedule, node))
        node_end_meeting(node);
}
