/* Kernels that reduce in the team's shared memory. Slots hold packed elements. */
#include "coll/algorithms/reduce_tree.h"
#include "coll/node/node.h"

enum {
    EVERY_RANK = -1,
    OWNERS = -2,
    /* Up to this many bytes of all contributions, one rank reduces them faster than the team can share the
       work. */
    ALONE_BYTES = 8 * 1024,
    OVERSUBSCRIBED_ALONE_BYTES = 64 * 1024,
    /* From here on reduce_in_groups moves fewer cache lines than the tree, in spite of its three barriers. */
    TREE_BYTES = 4 * 1024,
};

static bool reduces_alone(const struct node *node, int64_t bytes) {
    return bytes * node->size <= (node->oversubscribed ? OVERSUBSCRIBED_ALONE_BYTES : ALONE_BYTES);
}

static struct node_slot *write_elements(struct schedule *schedule, struct node *node,
                                        struct rank_list readers, struct vector vector) {
    struct cursor in = cursor_of(vector.in, vector.count, schedule->type);
    if (!node_begin_writing_for(schedule, node, readers))
        return NULL;
    node_fit_round(node, in.bytes);
    struct node_slot *slot = node_slot_of(node, node->rank);
    node_pack(node, in, slot->data);
    return slot;
}

static void reduce_slots(struct reducer *reducer, struct schedule *schedule, const struct node *node,
                         struct vector vector) {
    reducer_run(schedule, reducer, node_slot_of(node, 0)->data, node->stride, vector);
}

/* The last to arrive reduces for all, since it is the one that is running. */
static bool reduce_for_all(struct reducer *reducer, struct schedule *schedule, struct node *node,
                           struct vector vector) {
    struct node_slot *result = node_slot_of(node, node->size);
    struct cursor out = cursor_of(vector.out, vector.count, schedule->type);
    if (node_arrive(node)) {
        reduce_slots(reducer, schedule, node, vector);
        if (schedule->is_abandoned)
            return false;
        node_pack(node, out, result->data);
        store_release(&result->stamp, node->stamp);
        node_wake_all(node);
        return true;
    }
    if (!node_wait(schedule, node, &result->stamp, node_next_rank(node)))
        return false;
    node_unpack(out, result->data);
    return true;
}

/* Every rank owns a share of the vector, and reduces it a piece at a time. A slot has a place for each rank:
 * in the others' places go its contributions to their next pieces, and in its own the piece that it has just
 * reduced. */
struct sharing {
    struct vector vector;
    const struct blocks *shares; /* the run of vector.in */
    int receiver;                /* a rank, EVERY_RANK, or OWNERS, each of its own share */
    int64_t piece;               /* in bytes; a whole number of elements */
    int64_t stride;
    struct blocks results; /* the run of vector.out, on a receiver of all */
};

static struct cursor piece_of(const struct sharing *sharing, const struct blocks *run, int rank,
                              int64_t done) {
    return slice_of(blocks_at(run, rank), done, done + sharing->piece);
}

static char *place_in(const struct node *node, const struct sharing *sharing, int writer, int owner) {
    return node_slot_of(node, writer)->data + owner * sharing->stride;
}

static void fill_slot(const struct team *team, const struct sharing *sharing, int64_t done) {
    for (int distance = 1; distance < team->size; distance++) {
        int owner = team_shift(team, distance);
        node_pack(team->node, piece_of(sharing, sharing->shares, owner, done),
                  place_in(team->node, sharing, team->rank, owner));
    }
}

static void take_results(const struct team *team, const struct sharing *sharing, int64_t done) {
    for (int distance = 1; distance < team->size; distance++) {
        int owner = team_shift(team, distance);
        node_unpack(piece_of(sharing, &sharing->results, owner, done),
                    place_in(team->node, sharing, owner, owner));
    }
}

/* Returns the reduced piece: in vector.out if this rank receives it, else in `spare`. */
static struct cursor reduce_piece(struct schedule *schedule, const struct team *team,
                                  const struct sharing *sharing, struct reducer *reducer, void *spare,
                                  int64_t done) {
    int64_t size = schedule->type->size, start = blocks_offset(sharing->shares, team->rank);
    struct cursor own = piece_of(sharing, sharing->shares, team->rank, done);
    int64_t count = cursor_left(&own) / size, first = (start + done) / size;
    void *out = sharing->receiver == OWNERS ? element_at(schedule, sharing->vector.out, done / size)
                : sharing->receiver == EVERY_RANK || sharing->receiver == team->rank
                    ? element_at(schedule, sharing->vector.out, first)
                    : spare;
    if (count > 0)
        reducer_run(schedule, reducer, place_in(team->node, sharing, 0, team->rank), team->node->stride,
                    (struct vector){element_at(schedule, sharing->vector.in, first), out, count});
    return cursor_of(out, count, schedule->type);
}

static void reduce_in_shares(struct schedule *schedule, struct team *team, struct sharing *sharing) {
    struct node *node = team->node;
    int64_t size = schedule->type->size, largest = blocks_largest(sharing->shares, team->size);
    sharing->piece = min64(largest, node->share / size * size);
    sharing->stride = round_up(sharing->piece, CACHE_LINE);
    bool receives = sharing->receiver == EVERY_RANK || sharing->receiver == team->rank;
    bool hands_on = sharing->receiver != OWNERS && sharing->receiver != team->rank;
    void *spare = hands_on && !receives ? schedule_elements(schedule, sharing->piece / size) : NULL;
    struct reducer reducer;
    reducer_init(&reducer, team->size, team->rank, sharing->piece / size);

    struct cursor reduced = {0};
    int64_t end = largest + (sharing->receiver == OWNERS ? 0 : sharing->piece);
    for (int64_t done = 0; done < end && !schedule->is_abandoned; done += sharing->piece) {
        if (!node_begin_writing(schedule, node))
            return;
        if (hands_on)
            node_pack(node, reduced, place_in(node, sharing, team->rank, team->rank));
        fill_slot(team, sharing, done);
        if (!node_sync(schedule, node))
            return;
        if (receives && done > 0)
            take_results(team, sharing, done - sharing->piece);
        reduced = reduce_piece(schedule, team, sharing, &reducer, spare, done);
        node_end_sync(node);
    }
}

static void reduce_in_even_shares(struct schedule *schedule, struct team *team, struct vector vector,
                                  int receiver) {
    int64_t each = (vector.count + team->size - 1) / team->size * schedule->type->size;
    struct blocks shares = blocks_even(elements_of(schedule, vector.in, 0, vector.count), each);
    struct sharing sharing = {vector, &shares, receiver,
                              .results =
                                  blocks_even(elements_of(schedule, vector.out, 0, vector.count), each)};
    reduce_in_shares(schedule, team, &sharing);
}

static void swap_and_combine(struct reducer *reducer, struct schedule *schedule, struct node *node,
                             struct vector vector) {
    struct cursor in = cursor_of(vector.in, vector.count, schedule->type);
    uint64_t word = 0;
    cursor_pack(&in, &word, in.bytes);
    if ((!cursor_has_device_type(&in) || schedule_check_device(schedule)) && node_swap(schedule, node, &word))
        reducer_run(schedule, reducer, &word, 0, vector);
}

void allreduce_shared(struct schedule *schedule, struct team *team, struct vector vector) {
    struct node *node = team->node;
    int64_t bytes = vector.count * schedule->type->size;
    struct reducer reducer;
    reducer_init(&reducer, node->size, node->rank, vector.count);
    if (node->size == 2 && bytes <= (int64_t)sizeof(uint64_t)) {
        swap_and_combine(&reducer, schedule, node, vector);
    } else if (node_uses_tree(node) && bytes < TREE_BYTES) {
        allreduce_along_tree(schedule, team, vector);
    } else if (node_uses_tree(node)) {
        reduce_in_groups(schedule, node, vector, true);
    } else if (!reduces_alone(node, bytes)) {
        reduce_in_even_shares(schedule, team, vector, EVERY_RANK);
    } else if (write_elements(schedule, node, node_other_ranks(node), vector) &&
               (node->oversubscribed ? reduce_for_all(&reducer, schedule, node, vector)
                                     : node_sync(schedule, node))) {
        if (!node->oversubscribed)
            reduce_slots(&reducer, schedule, node, vector);
        node_end_sync(node);
    }
}

/* A round in which the root reduces what the others publish. */
static bool reduce_at_root(struct reducer *reducer, struct schedule *schedule, struct team *team,
                           struct vector vector, int root) {
    struct node *node = team->node;
    if (team->rank == root) {
        node_begin_round(node);
        node_fit_round(node, vector.count * schedule->type->size);
        for (int distance = 1; distance < team->size; distance++)
            if (!node_await(schedule, node, team_shift(team, distance)))
                return false;
        node_all_published(node);
        reduce_slots(reducer, schedule, node, vector);
    } else {
        struct node_slot *slot = write_elements(schedule, node, node_one_rank(node, root), vector);
        if (!slot)
            return false;
        node_publish(node, &slot->stamp, node_one_rank(node, root));
    }
    node_end_round(node);
    return true;
}

static void reduce_in_pieces(struct schedule *schedule, struct team *team, struct vector vector, int root) {
    struct node *node = team->node;
    int64_t size = schedule->type->size, bytes = vector.count * size;
    int64_t most = reduces_alone(node, bytes) ? vector.count : node_piece_for_overlap(node, bytes) / size;
    struct reducer reducer;
    reducer_init(&reducer, team->size, team->rank, most);
    for (int64_t done = 0; done < vector.count; done += most) {
        struct vector piece = {element_at(schedule, vector.in, done), element_at(schedule, vector.out, done),
                               min64(most, vector.count - done)};
        if (!reduce_at_root(&reducer, schedule, team, piece, root))
            return;
    }
}

/* In a pair, sharing the work would only send half of the data there and back. */
void reduce_shared(struct schedule *schedule, struct team *team, struct vector vector, int root) {
    struct node *node = team->node;
    int64_t bytes = vector.count * schedule->type->size;
    if (node_uses_tree(node) && bytes < TREE_BYTES)
        reduce_along_tree(schedule, team, vector, root);
    else if (node_uses_tree(node))
        reduce_in_groups(schedule, node, vector, team->rank == root);
    else if (node->size == 2 || reduces_alone(node, bytes))
        reduce_in_pieces(schedule, team, vector, root);
    else
        reduce_in_even_shares(schedule, team, vector, root);
}

void reduce_scatter_shared(struct schedule *schedule, struct team *team, struct vector vector,
                           const struct blocks *shares) {
    reduce_in_shares(schedule, team, &(struct sharing){vector, shares, .receiver = OWNERS});
}
