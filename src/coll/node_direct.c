/* Kernels that copy straight between the ranks' own buffers, by cross-memory attach. In a first round each
 * rank offers the addresses of its blocks; a second tells it that the others have done with them. If any
 * rank's blocks are not contiguous, all of them use the shared memory instead. */
#include "coll/algorithms.h"
#include "coll/node.h"
#include "engine/peer/memory.h"
#include "object/error.h"

#include <inttypes.h>

/* Where the ways have not raced, blocks up to this size stay in shared memory. */
enum { LARGEST_SHARED_BLOCK = 64 * 1024 };

struct offer {
    uint64_t address;
    int64_t bytes;
};

static bool blocks_are_plain(const struct blocks *blocks, int count) {
    for (int i = 0; i < (blocks->spread ? count : 1); i++)
        if (blocks_at(blocks, i).type)
            return false;
    return true;
}

/* Returns true, with the round still open, if every rank's buffers are `usable`. Otherwise the caller takes
 * another way, unless the meeting has failed. */
static bool offer_blocks(struct schedule *schedule, struct node *node, const struct blocks *blocks, int count,
                         bool usable) {
    struct post *post = node_begin_writing(schedule, node);
    if (!post)
        return false;
    post->note = usable && blocks_are_plain(blocks, count);
    for (int i = 0; i < count; i++) {
        struct cursor block = blocks_at(blocks, i);
        ((struct offer *)(void *)post->data)[i] = (struct offer){(uintptr_t)block.base, block.bytes};
    }
    if (!node_meet(schedule, node))
        return false;
    usable = true;
    for (int rank = 0; rank < node->size; rank++)
        usable &= node_post_of(node, rank)->note != 0;
    if (!usable)
        node_end_meeting(node);
    return usable;
}

static bool offer_one(struct schedule *schedule, struct node *node, struct cursor data, bool usable) {
    struct blocks one = blocks_even(data, cursor_left(&data));
    return offer_blocks(schedule, node, &one, 1, usable);
}

static void withdraw_offers(struct schedule *schedule, struct team *team) {
    node_end_meeting(team->node);
    barrier_shared(schedule, team);
}

/* Copies the bytes from `first` to `end` of a block that a rank has offered. STEP_RECEIVE reads them. */
static void reach(struct schedule *schedule, enum step_kind kind, const struct team *team, int rank,
                  int index, struct cursor here, int64_t first, int64_t end) {
    const struct node *node = team->node;
    struct offer offer = ((const struct offer *)(const void *)node_post_of(node, rank)->data)[index];
    if (kind == STEP_RECEIVE)
        schedule_check_length(schedule, team_member(team, rank), offer.bytes, cursor_left(&here));
    here = slice_of(here, first, min64(end, offer.bytes));
    if (here.bytes == 0)
        return;
    uint64_t there = offer.address + (uint64_t)first;
    int failure = kind == STEP_RECEIVE ? peer_read(node->peers[rank], here.base, there, here.bytes)
                                       : peer_write(node->peers[rank], there, here.base, here.bytes);
    /* The call goes on, since the others may still be reading this rank's buffer. */
    if (failure && !schedule->error)
        schedule->error = error_new(
            MPI_ERR_BUFFER, "cannot copy %" PRId64 " bytes %s the buffer of rank %d: %s", here.bytes,
            kind == STEP_RECEIVE ? "from" : "to", team_member(team, rank), strerror(failure));
}

/* The same where some ranks write to others, who have to learn if that failed. */
static void withdraw_written_offers(struct schedule *schedule, struct team *team, bool writes,
                                    bool is_written) {
    node_end_meeting(team->node);
    int64_t failed = node_largest(schedule, team->node, writes && schedule->error ? team->rank + 1 : 0);
    if (failed > 0 && is_written)
        schedule_fail(schedule, error_new(MPI_ERR_BUFFER, "rank %d could not copy its data to this rank",
                                          team_member(team, (int)failed - 1)));
}

/* The root writes one part in `size` of each copy, so that every rank moves as many bytes. */
void bcast_direct(struct schedule *schedule, struct team *team, struct cursor data, int root) {
    if (!offer_one(schedule, team->node, data, true)) {
        if (!schedule->is_abandoned)
            bcast_shared(schedule, team, data, root);
        return;
    }
    int64_t bytes = cursor_left(&data), written = bytes / team->size & -(int64_t)CACHE_LINE;
    if (team->rank != root)
        reach(schedule, STEP_RECEIVE, team, root, 0, data, written, bytes);
    for (int distance = 1; team->rank == root && distance < team->size; distance++)
        reach(schedule, STEP_SEND, team, team_shift(team, distance), 0, data, 0, written);
    withdraw_written_offers(schedule, team, team->rank == root, team->rank != root);
}

void fan_direct(struct schedule *schedule, struct team *team, const struct fan *fan) {
    bool is_root = team->rank == fan->root;
    if (!offer_blocks(schedule, team->node, &fan->all, is_root ? team->size : 0,
                      is_root ? !cursor_has_twin(&fan->mine) : !fan->mine.type)) {
        if (!schedule->is_abandoned)
            fan_shared(schedule, team, fan);
        return;
    }
    if (is_root)
        fan_copy(schedule, fan, blocks_at(&fan->all, team->rank), fan->mine);
    else
        reach(schedule, step_opposite(fan->at_root), team, fan->root, team->rank, fan->mine, 0,
              cursor_left(&fan->mine));
    withdraw_written_offers(schedule, team, fan->at_root == STEP_RECEIVE, is_root);
}

void allgather_direct(struct schedule *schedule, struct team *team, struct cursor mine,
                      const struct blocks *all) {
    if (!offer_one(schedule, team->node, mine, blocks_are_plain(all, team->size))) {
        if (!schedule->is_abandoned)
            (blocks_largest(all, team->size) < LARGEST_SHARED_BLOCK ? allgather_shared : allgather_pairs)(
                schedule, team, mine, all);
        return;
    }
    schedule_copy(schedule, blocks_at(all, team->rank), mine);
    for (int distance = 1; distance < team->size; distance++) {
        int source = team_shift(team, distance);
        struct cursor block = blocks_at(all, source);
        reach(schedule, STEP_RECEIVE, team, source, 0, block, 0, block.bytes);
    }
    withdraw_offers(schedule, team);
}

static bool read_blocks(struct schedule *schedule, struct team *team, const struct blocks *send,
                        const struct blocks *receive, int64_t done) {
    if (!offer_blocks(schedule, team->node, send, team->size,
                      send != receive && blocks_are_plain(receive, team->size)))
        return false;
    struct cursor to = blocks_at(receive, team->rank), from = blocks_at(send, team->rank);
    schedule_copy(schedule, slice_of(to, done, to.bytes), slice_of(from, done, from.bytes));
    for (int distance = 1; distance < team->size; distance++) {
        int source = team_shift(team, distance);
        struct cursor block = blocks_at(receive, source);
        reach(schedule, STEP_RECEIVE, team, source, team->rank, block, done, block.bytes);
    }
    withdraw_offers(schedule, team);
    return true;
}

/* The v and w forms start in shared memory, which tells all ranks whether anything large is left. */
void alltoall_direct(struct schedule *schedule, struct team *team, const struct blocks *send,
                     const struct blocks *receive) {
    bool known = blocks_are_even(send);
    int64_t largest = blocks_largest(send, team->size);
    int64_t done = known ? 0 : alltoall_first_round(schedule, team, send, receive, &largest);
    if (done < 0 ||
        ((known || largest > LARGEST_SHARED_BLOCK) && read_blocks(schedule, team, send, receive, done)))
        return;
    while (done >= 0 && done < largest && !schedule->is_abandoned)
        done = alltoall_round(schedule, team, send, receive, &largest, done);
}
