#include "coll/node/node.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/settings.h"
#include "engine/peer/memory.h"
#include "engine/progress/wait.h"
#include "transport/shm/cma.h"

#include <stdlib.h>

enum {
    LEAST_CAPACITY = 64 * 1024,
    USUAL_MOST_CAPACITY = 264 * 1024,
    SMALL_TEAM = 4, /* can afford the largest slots */
    RETRY_FACTOR = 16,
};

static _Atomic int64_t nodes_joined;

static int64_t header_bytes(int size) {
    return (int64_t)(sizeof(struct node_header) + (size_t)size * sizeof(struct padded_word)) +
           round_up(size * (int64_t)sizeof(uint64_t), CACHE_PAIR);
}

static int64_t slots_bytes(int size, int64_t stride) {
    return (int64_t)2 * NODE_DEPTH * (size + 1) * stride;
}

/* Slots grow with the team, so that an alltoall of a page for each pair takes one round, until they are
 * large. */
static int64_t capacity_for(int64_t size) {
    int64_t wanted =
        size <= SMALL_TEAM ? USUAL_MOST_CAPACITY : min64(size * (4 * KIB + CACHE_LINE), USUAL_MOST_CAPACITY);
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

/* Returns the flags that every rank has set in `vote`. `were_told` is false on
 * rank 0 if no rank can have got the result. */
static unsigned agree(struct schedule *schedule, struct team *team, int64_t vote, bool *were_told) {
    int64_t *votes = schedule_numbers(schedule, team->size);
    struct cursor mine = cursor_of_bytes(&vote, sizeof vote);
    struct blocks all = blocks_even(cursor_of_bytes(votes, team->size * mine.bytes), mine.bytes);
    rooted_linear(schedule, team, &(struct rooted){STEP_RECEIVE, 0, mine, all});
    *were_told = !schedule->error;
    for (int rank = 0; team->rank == 0 && rank < team->size && !schedule->error; rank++)
        vote &= votes[rank];
    bcast_flat(schedule, team, mine, 0);
    return (unsigned)vote;
}

static void map_block(struct schedule *schedule, struct team *team, struct node *node, bool allowed) {
    int64_t bytes = header_bytes(node->size) + slots_bytes(node->size, CACHE_PAIR) +
                    slots_bytes(node->size, node->capacity + CACHE_PAIR);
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
    free(node->tuning);
    free(node);
}

static void node_leave(struct node *node) {
    node_forget(node, atomic_fetch_add(&node->header->departures.value, 1) + 1 == (uint64_t)node->size);
}

/* It succeeds on no rank unless all take part, so after a failure they all try again in the next call. */
static void join(struct schedule *schedule, struct team *team) {
    struct node *node = node_new(schedule, team);
    map_block(schedule, team, node, atomic_fetch_add(&nodes_joined, 1) < settings.coll_shared_limit);
    bool were_told;
    unsigned flags = agree(schedule, team,
                           (node->header ? TEAM_SHARED : 0) | (peers_outnumber_cpus() ? 0 : TEAM_OWN_CPUS) |
                               (node->header && reaches_all(node) ? TEAM_CMA : 0),
                           &were_told);
    if (schedule->error) {
        node_forget(node, node->rank == 0 && !were_told);
        return;
    }
    team->next_attempt = RETRY_FACTOR * (schedule->call.number + 1 + RETRY_FACTOR);
    node->oversubscribed = !(flags & TEAM_OWN_CPUS);
    team->flags = (team->flags & ~(unsigned)(TEAM_OWN_CPUS | TEAM_OVERSUBSCRIBED)) | flags |
                  (node->oversubscribed ? TEAM_OVERSUBSCRIBED : 0);
    if (!(flags & TEAM_SHARED)) {
        node_forget(node, node->rank == 0);
        return;
    }
    node->arrivals = (_Atomic uint64_t *)&node->header->finished[node->size];
    node->small_slots = (char *)node->header + header_bytes(node->size);
    node->large_slots = node->small_slots + slots_bytes(node->size, CACHE_PAIR);
    team->node = node;
    team->leave_node = node_leave;
    log_verbose("the collectives of %d ranks use shared memory", node->size);
}

void node_consider(struct schedule *schedule, struct team *team, bool at_once) {
    uint64_t due = team->next_attempt ? team->next_attempt
                   : at_once          ? 0
                                      : (uint64_t)settings.coll_shared_after;
    if (schedule->call.number >= due && team->size <= NODE_MOST_RANKS)
        join(schedule, team);
}

static uint64_t last_round_of(uint64_t call) {
    return ((call + 1) << NODE_ROUND_BITS) - 1;
}

void node_skip_call(struct node *node, uint64_t number) {
    if (!node)
        return;
    store_release(&node->header->finished[node->rank].value, last_round_of(number + 1));
    node_wake_all(node);
}

struct awaited_word {
    _Atomic uint64_t *value;
    uint64_t wanted;
};

static bool is_equal(void *argument) {
    const struct awaited_word *word = argument;
    return load_acquire(word->value) == word->wanted;
}

static bool is_reached(void *argument) {
    const struct awaited_word *word = argument;
    return (int64_t)(load_acquire(word->value) - word->wanted) >= 0;
}

static bool has_peer(const void *set, int peer) {
    const struct node *node = set;
    for (int rank = 0; rank < node->size; rank++)
        if (node->peers[rank] == peer)
            return true;
    return false;
}

bool node_wait_slowly(struct schedule *schedule, struct node *node, _Atomic uint64_t *value, int rank) {
    if (schedule->is_abandoned)
        return false;
    int error = sequence_wait(&schedule->call, node->peers[rank], schedule->call.number, false, is_equal,
                              &(struct awaited_word){value, node->stamp}, &(struct peer_set){has_peer, node});
    /* A writer that ran ahead may have forgotten the call, but its slot still tells. */
    if (error && node->slots && value == &node_slot_of(node, rank)->stamp) {
        int64_t bytes = sequence_guess_bytes(&schedule->call, load_acquire(value) - node->stamp);
        if (bytes >= 0)
            schedule_report_length(schedule, group_rank_of(schedule->comm->group, node->peers[rank]), bytes,
                                   schedule->call.summary.bytes);
    }
    schedule_fail(schedule, error);
    return !error;
}

/* A rank that has left the round's call without a look at the slot is done with it too. */
static bool wait_until_finished(struct schedule *schedule, struct node *node, int rank, uint64_t round) {
    struct awaited_word word = {&node->header->finished[rank].value, round};
    for (struct backoff backoff = {0}; !is_reached(&word) && backoff_briefly(&backoff);) {
    }
    if (is_reached(&word))
        return true;
    if (schedule->is_abandoned)
        return false;
    uint64_t calls_ago = (last_round_of(node->call) - round) >> NODE_ROUND_BITS;
    int error = sequence_wait(&schedule->call, node->peers[rank], schedule->call.number - calls_ago, true,
                              is_reached, &word, &(struct peer_set){has_peer, node});
    schedule_fail(schedule, error);
    return !error;
}

bool node_wait_for_room(struct schedule *schedule, struct node *node) {
    uint64_t written = node->written[node->bank];
    int64_t least_lead = (int64_t)(node->round - 1 - written);
    for (int rank = 0; rank < node->size; rank++) {
        if (rank == node->rank)
            continue;
        if (!wait_until_finished(schedule, node, rank, written))
            return false;
        least_lead =
            min64(least_lead, (int64_t)(load_acquire(&node->header->finished[rank].value) - written));
    }
    node->all_finished = written + (uint64_t)max64(least_lead, 0);
    return true;
}

void node_pack_slowly(struct node *node, struct cursor data, char *to) {
    int64_t bytes = cursor_left(&data), to_line = min64((int64_t)(-(uintptr_t)to % CACHE_LINE), bytes);
    cursor_pack(&data, to, bytes < COPY_SMALLEST_PIECE ? bytes : to_line);
    if (cursor_left(&data) > 0)
        copy_in(to + to_line, &data, cursor_left(&data), node->stores);
    /* After a driver failure the slot gets a stamp that no reader waits for. */
    if (cursor_has_device_type(&data) && !schedule_check_device(node->schedule))
        node->stamp = hash_onto(node->stamp, 1);
}

void node_wake_all(const struct node *node) {
    for (int rank = 0; rank < node->size; rank++)
        if (rank != node->rank)
            peer_wake(node->peers[rank]);
}

/* A count of arrivals would keep those of a round that was abandoned. Two ranks may both find that all have
 * come, and the exchange picks one. */
bool node_arrive(struct node *node) {
    atomic_store(&node->arrivals[node->rank], node->stamp);
    for (int rank = node->size - 1; rank >= 0; rank--)
        if (atomic_load(&node->arrivals[rank]) != node->stamp)
            return false;
    return atomic_exchange(&node->header->all_arrived.value, node->stamp) != node->stamp;
}

void node_announce(struct node *node) {
    if (!node->oversubscribed)
        node_publish(node, node_slot_of(node, node->rank));
    if (!node->oversubscribed || node_arrive(node))
        node_wake_all(node);
}

bool node_await_all(struct schedule *schedule, struct node *node) {
    if (node->oversubscribed)
        return node_wait(schedule, node, &node->header->all_arrived.value, node_next_rank(node));
    for (int rank = 0; rank < node->size; rank++)
        if (rank != node->rank &&
            !node_wait(schedule, node, &node_slot_of(node, rank)->stamp, node_next_rank(node)))
            return false;
    return true;
}

int64_t node_largest(struct schedule *schedule, struct node *node, int64_t value) {
    if (node->size == 2) {
        uint64_t word = (uint64_t)value;
        return node_swap(schedule, node, &word) ? max64(value, (int64_t)word) : -1;
    }
    if (!node_begin_writing(schedule, node))
        return -1;
    node_shrink_round(node);
    node_slot_of(node, node->rank)->value = value;
    if (!node_sync(schedule, node))
        return -1;
    for (int rank = 0; rank < node->size; rank++)
        value = max64(value, node_slot_of(node, rank)->value);
    node_end_sync(node);
    return value;
}

void barrier_shared(struct schedule *schedule, struct team *team) {
    struct node *node = team->node;
    if (node->size == 2) {
        node_swap(schedule, node, &(uint64_t){0});
    } else if (node_begin_writing(schedule, node)) {
        node_shrink_round(node);
        if (node_sync(schedule, node))
            node_end_sync(node);
    }
}
