/* Kernels that move data through the team's shared memory, a slot at a time. They take any datatype. */
#include "base/settings.h"
#include "coll/node/node.h"

/* In an allgather the tree packs blocks into fewer cache lines, which gains little for longer ones. */
enum { LARGEST_TREE_BLOCK = 256 };

/* The next piece of one block. A slot starts with a fragment, and may hold one for each rank. */
struct slot_fragment {
    int64_t left; /* of the block, counting this piece */
    char data[];
};

static struct slot_fragment *fragment_at(const struct node_slot *slot, int64_t offset) {
    return address_add(&slot->value, offset);
}

ALWAYS_INLINE void fragment_write(struct node *node, struct slot_fragment *fragment, struct cursor block,
                                  int64_t done, int64_t piece) {
    struct cursor rest = slice_of(block, done, cursor_left(&block));
    fragment->left = cursor_left(&rest);
    node_pack(node, slice_of(rest, 0, piece), fragment->data);
}

/* For what a rank sends to itself. */
ALWAYS_INLINE void copy_own(struct schedule *schedule, struct cursor to, struct cursor from) {
    int64_t bytes = min64(cursor_left(&to), cursor_left(&from));
    if (unlikely(to.type || from.type || bytes >= COPY_SMALLEST_PIECE))
        schedule_copy(schedule, to, from);
    else if (!cursors_coincide(&to, &from))
        copy_shared(address_add(to.base, to.position), address_add(from.base, from.position), bytes);
}

ALWAYS_INLINE void fragment_read(struct schedule *schedule, const struct team *team, int source,
                                 const struct slot_fragment *fragment, struct cursor block, int64_t done,
                                 int64_t piece) {
    struct cursor rest = slice_of(block, done, cursor_left(&block));
    if (done == 0)
        schedule_check_length(schedule, team_member(team, source), fragment->left, cursor_left(&rest));
    node_unpack_piece(schedule, slice_of(rest, 0, min64(piece, fragment->left)), fragment->data);
}

/* How far apart the fragments of a slot stand when there is one for each rank. */
static int64_t fragment_stride(const struct node *node, int64_t largest) {
    return min64(
        round_up(min64(largest, node->share) + (int64_t)sizeof(struct slot_fragment), sizeof(int64_t)),
        node->share);
}

/* A round in which this rank only hands out a piece. */
ALWAYS_INLINE bool give_piece(struct schedule *schedule, struct node *node, struct rank_list readers,
                              struct cursor data, int64_t done, int64_t piece) {
    struct node_slot *slot = node_begin_writing_for(schedule, node, readers);
    if (!slot)
        return false;
    fragment_write(node, fragment_at(slot, 0), data, done, piece);
    node_publish(node, &slot->stamp, readers);
    node_end_round(node);
    return true;
}

/* Begins a round in which it only takes one, of about `bytes`. NULL on failure. */
ALWAYS_INLINE const struct node_slot *await_piece(struct schedule *schedule, struct node *node, int source,
                                                  int64_t bytes) {
    node_begin_round(node);
    node_look_ahead(node, source, bytes);
    const struct node_slot *slot = node_await(schedule, node, source);
    if (slot && node->size == 2)
        node_all_published(node);
    return slot;
}

/* The whole round, for the slot's `index`-th piece. */
ALWAYS_INLINE bool take_piece(struct schedule *schedule, struct team *team, int source, int index,
                              struct cursor data, int64_t done, int64_t piece) {
    const struct node_slot *slot = await_piece(schedule, team->node, source, cursor_left(&data));
    if (!slot)
        return false;
    int64_t stride = piece + (int64_t)sizeof(struct slot_fragment);
    fragment_read(schedule, team, source, fragment_at(slot, index * stride), data, done, piece);
    node_end_round(team->node);
    return true;
}

void bcast_shared(struct schedule *schedule, struct team *team, struct cursor data, int root) {
    if (node_uses_tree(team->node)) {
        bcast_along_tree(schedule, team, data, root);
        return;
    }
    int64_t bytes = cursor_left(&data), piece = node_piece_for_overlap(team->node, bytes);
    for (int64_t done = 0; done < bytes; done += piece)
        if (!(team->rank == root
                  ? give_piece(schedule, team->node, node_other_ranks(team->node), data, done, piece)
                  : take_piece(schedule, team, root, 0, data, done, piece)))
            return;
}

static bool take_from_all(struct schedule *schedule, struct team *team, const struct blocks *all,
                          int64_t done, int64_t piece) {
    node_begin_round(team->node);
    node_look_ahead(team->node, team_shift(team, 1), all->each);
    for (int distance = 1; distance < team->size; distance++) {
        int source = team_shift(team, distance);
        const struct node_slot *slot = node_await(schedule, team->node, source);
        if (!slot)
            return false;
        fragment_read(schedule, team, source, fragment_at(slot, 0), blocks_at(all, source), done, piece);
    }
    node_all_published(team->node);
    node_end_round(team->node);
    return true;
}

/* Which of the fragments in the slot of `source` is for this rank. None is left for the writer itself, so the
 * first shares the line that readers poll. */
static int fragment_from(const struct team *team, int source) {
    return team->rank - source - 1 + (team->rank < source ? team->size : 0);
}

ALWAYS_INLINE void fill_for_each(const struct team *team, struct node_slot *slot, int64_t first,
                                 int64_t stride, const struct blocks *blocks, int64_t done) {
    for (int distance = 1; distance < team->size; distance++)
        fragment_write(team->node, fragment_at(slot, first + (distance - 1) * stride),
                       blocks_at(blocks, team_shift(team, distance)), done,
                       stride - (int64_t)sizeof(struct slot_fragment));
}

static bool give_to_all(struct schedule *schedule, struct team *team, const struct blocks *all, int64_t done,
                        int64_t stride) {
    struct node_slot *slot = node_begin_writing(schedule, team->node);
    if (!slot)
        return false;
    fill_for_each(team, slot, 0, stride, all, done);
    node_publish(team->node, &slot->stamp, node_other_ranks(team->node));
    node_end_round(team->node);
    return true;
}

static bool rooted_round(struct schedule *schedule, struct team *team, const struct rooted *args,
                         int64_t done, int64_t piece) {
    int64_t stride = piece + (int64_t)sizeof(struct slot_fragment);
    if (args->at_root == STEP_RECEIVE)
        return team->rank == args->root
                   ? take_from_all(schedule, team, &args->all, done, piece)
                   : give_piece(schedule, team->node, node_one_rank(team->node, args->root), args->mine, done,
                                piece);
    return team->rank == args->root ? give_to_all(schedule, team, &args->all, done, stride)
                                    : take_piece(schedule, team, args->root, fragment_from(team, args->root),
                                                 args->mine, done, piece);
}

void rooted_shared(struct schedule *schedule, struct team *team, const struct rooted *args) {
    int64_t largest = blocks_largest(&args->all, team->size);
    int64_t piece = args->at_root == STEP_RECEIVE
                        ? node_piece_for_overlap(team->node, largest)
                        : fragment_stride(team->node, largest) - (int64_t)sizeof(struct slot_fragment);
    bool copies_first = args->at_root == STEP_RECEIVE;
    if (team->rank == args->root && copies_first)
        copy_own(schedule, blocks_at(&args->all, team->rank), args->mine);
    for (int64_t done = 0; done < largest; done += piece)
        if (!rooted_round(schedule, team, args, done, piece))
            return;
    if (team->rank == args->root && !copies_first)
        copy_own(schedule, args->mine, blocks_at(&args->all, team->rank));
}

int64_t scatter_first_round(struct schedule *schedule, struct team *team, const struct rooted *args) {
    enum { LONGEST_BLOCK = 8 * KIB - sizeof(struct slot_fragment) };
    struct node *node = team->node;
    int64_t each = args->all.each;
    if (team->rank == args->root) {
        if (each <= LONGEST_BLOCK)
            rooted_shared(schedule, team, args);
        return each > LONGEST_BLOCK &&
                       give_piece(schedule, node, node_other_ranks(node), blocks_at(&args->all, 0), 0, 0)
                   ? each
                   : 0;
    }
    const struct node_slot *slot = await_piece(schedule, node, args->root, each);
    if (!slot)
        return 0;
    each = fragment_at(slot, 0)->left;
    if (each <= LONGEST_BLOCK)
        fragment_read(schedule, team, args->root,
                      fragment_at(slot, fragment_from(team, args->root) * fragment_stride(node, each)),
                      args->mine, 0, each);
    else
        schedule_check_length(schedule, team_member(team, args->root), each, args->all.each);
    node_end_round(node);
    return each > LONGEST_BLOCK && !schedule->error ? each : 0;
}

/* The rest of an all-to-all round whose slot is written: copies this rank's own piece while the others
 * arrive, then takes a fragment from each of their slots. With a `stride` of 0 a slot has one for all. */
ALWAYS_INLINE bool sync_and_take(struct schedule *schedule, struct team *team, struct cursor own,
                                 const struct blocks *receive, int64_t first, int64_t stride, int64_t done,
                                 int64_t piece) {
    struct node *node = team->node;
    node_announce(node);
    copy_own(schedule, slice_of(blocks_at(receive, team->rank), done, done + piece),
             slice_of(own, done, done + piece));
    node_look_ahead(node, team_shift(team, 1), cursor_left(&own));
    if (!node_await_all(schedule, node))
        return false;
    for (int distance = 1; distance < team->size; distance++) {
        int source = team_shift(team, distance);
        fragment_read(schedule, team, source,
                      fragment_at(node_slot_of(node, source), first + fragment_from(team, source) * stride),
                      blocks_at(receive, source), done, piece);
    }
    return true;
}

void allgather_shared(struct schedule *schedule, struct team *team, struct cursor mine,
                      const struct blocks *all) {
    struct node *node = team->node;
    int64_t largest = blocks_largest(all, team->size);
    if (node_uses_tree(node) && largest <= LARGEST_TREE_BLOCK) {
        allgather_along_tree(schedule, team, mine, all);
        return;
    }
    for (int64_t done = 0; done < largest; done += node->capacity) {
        struct node_slot *slot = node_begin_writing(schedule, node);
        if (!slot)
            return;
        fragment_write(node, fragment_at(slot, 0), mine, done, node->capacity);
        if (!sync_and_take(schedule, team, mine, all, 0, 0, done, node->capacity))
            return;
        node_end_sync(node);
    }
}

/* Where only each pair knows its sizes, a slot's value is the largest block that its rank has, and the
 * fragments come after it. So after one round all know how many more there will be. Returns where the next
 * begins, or -1 on failure. */
static int64_t alltoall_round(struct schedule *schedule, struct team *team, const struct blocks *send,
                              const struct blocks *receive, int64_t *largest, int64_t done) {
    struct node *node = team->node;
    bool known = blocks_are_even(send);
    int64_t first = known ? 0 : sizeof(int64_t);
    int64_t stride = fragment_stride(node, known ? send->each : node->capacity);
    int64_t piece = stride - (int64_t)sizeof(struct slot_fragment);
    struct node_slot *slot = node_begin_writing(schedule, node);
    if (!slot)
        return -1;
    if (!known)
        slot->value = *largest;
    fill_for_each(team, slot, first, stride, send, done);
    if (!sync_and_take(schedule, team, blocks_at(send, team->rank), receive, first, stride, done, piece))
        return -1;
    for (int rank = 0; !known && rank < team->size; rank++)
        *largest = max64(*largest, node_slot_of(node, rank)->value);
    node_end_sync(node);
    return done + piece;
}

static uint64_t hash_of_block(int source, int target, int64_t bytes) {
    uint64_t hash =
        hash_onto(hash_onto(0, (uint64_t)source * NODE_MOST_RANKS + (uint64_t)target), (uint64_t)bytes);
    return hash_onto(0, hash ^ hash >> 29) >> 7 ^ hash;
}

/* The same for the v and w forms on a team with a tree, but it touches no fragment of an empty block. That
 * needs both ends of every block to have the same size, so the first round sums a hash of the sends less one
 * of the receives. If they differ it takes nothing, and returns 0. */
static int64_t sparse_round(struct schedule *schedule, struct team *team, const struct blocks *send,
                            const struct blocks *receive, int64_t *largest, int64_t done) {
    struct node *node = team->node;
    int64_t stride = fragment_stride(node, node->capacity),
            piece = stride - (int64_t)sizeof(struct slot_fragment);
    struct sync_totals totals = {*largest, 0};
    struct node_slot *slot = node_begin_writing(schedule, node);
    if (!slot)
        return -1;
    for (int distance = 1; distance < team->size; distance++) {
        int other = team_shift(team, distance);
        struct cursor block = blocks_at(send, other);
        int64_t sent = cursor_left(&block), expected = done ? 0 : blocks_bytes_at(receive, other);
        if (sent > done)
            fragment_write(node, fragment_at(slot, (distance - 1) * stride), block, done, piece);
        if (sent && !done)
            totals.sum += hash_of_block(team->rank, other, sent);
        if (expected)
            totals.sum -= hash_of_block(other, team->rank, expected);
    }
    if (!node_sync_along_tree(schedule, node, &totals))
        return -1;
    for (int distance = 1; distance < team->size && totals.sum == 0; distance++) {
        int source = team_shift(team, distance);
        struct cursor block = blocks_at(receive, source);
        if (cursor_left(&block) > done)
            fragment_read(schedule, team, source,
                          fragment_at(node_slot_of(node, source), fragment_from(team, source) * stride),
                          block, done, piece);
    }
    node_end_sync(node);
    copy_own(schedule, slice_of(blocks_at(receive, team->rank), done, done + piece),
             slice_of(blocks_at(send, team->rank), done, done + piece));
    *largest = totals.largest;
    return totals.sum ? 0 : done + piece;
}

/* The v and w forms start in shared memory, which tells all ranks whether anything large is left.
 *
 * Large blocks on a device go better as messages. A rank that has some says so by an impossible size, and the
 * first pieces then travel twice, which rules out a call in place. */
ALWAYS_INLINE void alltoall_rounds(struct schedule *schedule, struct team *team, const struct blocks *send,
                                   const struct blocks *receive, bool has_cma) {
    int64_t largest = blocks_largest(send, team->size), done = 0;
    bool is_sparse = false;
    if (!blocks_are_even(send)) {
        if (largest >= settings.cma_threshold && send != receive && blocks_have_device_type(send, team->size))
            largest = INT64_MAX;
        if (node_uses_tree(team->node))
            done = sparse_round(schedule, team, send, receive, &largest, 0);
        is_sparse = done > 0;
        if (done < 0 ||
            (!is_sparse && (done = alltoall_round(schedule, team, send, receive, &largest, 0)) < 0))
            return;
        has_cma &= largest > NODE_LARGEST_UNTIMED_BLOCK;
    }
    if (unlikely(largest == INT64_MAX))
        alltoall_windowed(schedule, team, send, receive);
    else if (!has_cma || !alltoall_by_cma(schedule, team, send, receive, done))
        while (done >= 0 && done < largest && !schedule->is_abandoned)
            done = (is_sparse ? sparse_round : alltoall_round)(schedule, team, send, receive, &largest, done);
}

void alltoall_shared(struct schedule *schedule, struct team *team, const struct blocks *send,
                     const struct blocks *receive) {
    alltoall_rounds(schedule, team, send, receive, false);
}

void alltoall_direct(struct schedule *schedule, struct team *team, const struct blocks *send,
                     const struct blocks *receive) {
    alltoall_rounds(schedule, team, send, receive, true);
}
