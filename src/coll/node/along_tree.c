/* Kernels that gather and release along the trees of tree.h. A rank reads only the slots of its parent and
 * its children, and wakes only those ranks.
 *
 * Most are written once for all forms. A blocking call runs them in rounds, and with `banked` they emit steps
 * that work in a bank (banks.h). */
#include "coll/node/banks.h"

enum { LARGEST_BCAST_PIECE = 32 * 1024 }; /* so that the levels copy at the same time */

/* One phase of a call: a slot of each rank. */
struct slot_row {
    struct schedule *schedule;
    struct node *node;
    enum tree_phase phase;
    bool banked;
    char *first;
    int64_t stride;
};

ALWAYS_INLINE struct slot_row row_begin(struct schedule *schedule, struct node *node, enum tree_phase phase,
                                        int64_t bytes, bool banked) {
    if (banked)
        return (struct slot_row){schedule, node, phase, true, bank_slots(schedule, phase), BANK_STRIDE};
    node_begin_round(node);
    node_fit_round(node, bytes);
    return (struct slot_row){schedule, node, phase, false, node->slots, node->stride};
}

ALWAYS_INLINE struct node_slot *row_slot(const struct slot_row *row, int rank) {
    return (struct node_slot *)(void *)(row->first + rank * row->stride);
}

/* This and the next two return false on failure. */
ALWAYS_INLINE bool row_make_room(const struct slot_row *row, struct rank_list readers) {
    if (row->banked)
        bank_make_room(row->schedule, row->phase, readers);
    return row->banked || node_make_room(row->schedule, row->node, readers);
}

ALWAYS_INLINE bool row_await(const struct slot_row *row, int rank, bool is_neighbor) {
    if (row->banked)
        bank_await(row->schedule, row_slot(row, rank), rank);
    return row->banked ||
           node_wait_as(row->schedule, row->node, &row_slot(row, rank)->stamp, rank, is_neighbor);
}

ALWAYS_INLINE bool row_publish(const struct slot_row *row, struct rank_list readers) {
    struct node_slot *slot = row_slot(row, row->node->rank);
    if (unlikely(row->schedule->is_abandoned))
        return false;
    if (row->banked)
        bank_publish(row->schedule, slot, readers);
    else
        node_publish(row->node, &slot->stamp, readers);
    return true;
}

ALWAYS_INLINE void row_pack(const struct slot_row *row, struct cursor data, char *to) {
    if (row->banked)
        schedule_copy(row->schedule, cursor_of_bytes(to, cursor_left(&data)), data);
    else
        node_pack(row->node, data, to);
}

ALWAYS_INLINE void row_unpack(const struct slot_row *row, struct cursor data, const char *from) {
    if (row->banked)
        schedule_copy(row->schedule, data, cursor_of_bytes(from, cursor_left(&data)));
    else
        node_unpack_piece(row->schedule, data, from);
}

/* Ends a way up that has brought every rank's part to `root`. */
ALWAYS_INLINE void row_end_up(const struct slot_row *row, int root) {
    struct node *node = row->node;
    if (row->banked) {
        *bank_gathered_at(row->schedule) = root;
        return;
    }
    node->gathered_at = root;
    node->gathered_in = node->round;
    if (node->rank == root)
        node_all_published(node);
    node_end_round(node);
}

/* Data from the rank that has just gathered shows that all are done with their earlier slots. So an allreduce
 * never looks for room. */
ALWAYS_INLINE void row_has_heard_from(const struct slot_row *row, int root) {
    struct node *node = row->node;
    if (row->banked && *bank_gathered_at(row->schedule) == root)
        bank_all_gathered(row->schedule);
    if (!row->banked && node->gathered_at == root && node->gathered_in == node->round - 1)
        node_all_published(node);
}

ALWAYS_INLINE bool release(struct schedule *schedule, struct node *node, struct cursor data, int root,
                           bool banked) {
    int64_t bytes = cursor_left(&data);
    struct slot_row row = row_begin(schedule, node, PHASE_DOWN, bytes, banked);
    struct tree_links links = tree_links(node->tree, node->rank, root);
    bool is_root = links.parent < 0;
    if (!is_root && !row_await(&row, links.parent, true))
        return false;
    row_has_heard_from(&row, root);
    const char *from = is_root ? NULL : row_slot(&row, links.parent)->data;
    if (links.children.count > 0) {
        if (!row_make_room(&row, links.children))
            return false;
        row_pack(&row, is_root ? data : cursor_of_bytes(from, bytes), row_slot(&row, node->rank)->data);
        if (!row_publish(&row, links.children))
            return false;
    }
    if (!is_root)
        row_unpack(&row, data, from);
    if (!banked)
        node_end_round(node);
    return true;
}

void bcast_along_tree(struct schedule *schedule, struct team *team, struct cursor data, int root) {
    int64_t bytes = cursor_left(&data),
            piece = min64(node_piece_for_overlap(team->node, bytes), LARGEST_BCAST_PIECE);
    for (int64_t done = 0; done < bytes; done += piece)
        if (!release(schedule, team->node, slice_of(data, done, done + piece), root, false))
            return;
}

void bcast_banked(struct schedule *schedule, struct team *team, struct cursor data, int root) {
    release(schedule, team->node, data, root, true);
}

ALWAYS_INLINE void arrive(struct schedule *schedule, struct node *node, bool banked) {
    struct slot_row row = row_begin(schedule, node, PHASE_UP, 0, banked);
    struct tree_links links = tree_links(node->tree, node->rank, 0);
    for (int i = 0; i < links.children.count; i++)
        if (!row_await(&row, links.children.ranks[i], true))
            return;
    if (links.parent < 0 || (row_make_room(&row, node_one_rank(node, links.parent)) &&
                             row_publish(&row, node_one_rank(node, links.parent))))
        row_end_up(&row, 0);
}

void arrive_along_tree(struct schedule *schedule, struct team *team) {
    arrive(schedule, team->node, false);
}

void arrive_banked(struct schedule *schedule, struct team *team) {
    arrive(schedule, team->node, true);
}

void barrier_banked(struct schedule *schedule, struct team *team) {
    arrive_banked(schedule, team);
    bcast_banked(schedule, team, cursor_of_bytes(NULL, 0), 0);
}

/* Rank 0 gets the result, and hands it to any other root. */
ALWAYS_INLINE void reduce(struct schedule *schedule, struct node *node, struct vector vector, int root,
                          bool banked) {
    const struct node_tree *tree = node->tree;
    struct cursor in = elements_of(schedule, vector.in, 0, vector.count);
    struct slot_row row = row_begin(schedule, node, PHASE_UP, in.bytes, banked);
    struct rank_list reader = node_one_rank(node, node->rank == 0 ? root : tree->reduce_parent);
    bool publishes = node->rank != 0 || root != 0;
    if (publishes && !row_make_room(&row, reader))
        return;
    /* A device is slow to read and may fail, so that comes before the wait. */
    if (unlikely(cursor_has_device_type(&in)) && tree->operand_count > 0) {
        void *copy = schedule_elements(schedule, vector.count);
        copy_elements(schedule, copy, vector.in, vector.count);
        vector.in = copy;
    }
    for (int i = tree->operand_count - 2; i >= 0; i--)
        if (!row_await(&row, tree->operands[i].index, true))
            return;
    struct reducer reducer;
    reducer_init(&reducer, tree->operand_count, node->rank, vector.count);
    reducer.operands = tree->operands;
    char *own = row_slot(&row, node->rank)->data;
    if (tree->operand_count == 0)
        row_pack(&row, in, own);
    else if (publishes)
        reducer_run_packed(schedule, &reducer, row_slot(&row, 0)->data, row.stride,
                           (struct vector){vector.in, own, vector.count});
    else
        reducer_run(schedule, &reducer, row_slot(&row, 0)->data, row.stride, vector);
    if (publishes && !row_publish(&row, reader))
        return;
    if (node->rank == root && root != 0) {
        if (!row_await(&row, 0, false))
            return;
        row_unpack(&row, elements_of(schedule, vector.out, 0, vector.count), row_slot(&row, 0)->data);
    }
    row_end_up(&row, root);
}

void reduce_along_tree(struct schedule *schedule, struct team *team, struct vector vector, int root) {
    reduce(schedule, team->node, vector, root, false);
}

void reduce_banked(struct schedule *schedule, struct team *team, struct vector vector, int root) {
    reduce(schedule, team->node, vector, root, true);
}

void allreduce_along_tree(struct schedule *schedule, struct team *team, struct vector vector) {
    reduce_along_tree(schedule, team, vector, 0);
    if (!schedule->is_abandoned)
        release(schedule, team->node, elements_of(schedule, vector.out, 0, vector.count), 0, false);
}

void allreduce_banked(struct schedule *schedule, struct team *team, struct vector vector) {
    reduce_banked(schedule, team, vector, 0);
    bcast_banked(schedule, team, elements_of(schedule, vector.out, 0, vector.count), 0);
}

/* A slot holds the blocks of its rank's subtree in the tree's order, and its value is their length. The
 * root's go to `whole`. */
static bool gather_subtree(struct schedule *schedule, struct node *node, struct cursor mine,
                           struct cursor whole) {
    struct slot_row row = row_begin(schedule, node, PHASE_UP, cursor_left(&whole), false);
    struct tree_links links = tree_links(node->tree, node->rank, 0);
    struct node_slot *own = row_slot(&row, node->rank);
    bool is_root = links.parent < 0;
    if (!is_root && !row_make_room(&row, node_one_rank(node, links.parent)))
        return false;
    struct cursor to = is_root ? whole : cursor_of_bytes(own->data, cursor_left(&whole));
    int64_t bytes = cursor_left(&mine);
    schedule_copy(schedule, to, mine);
    for (int i = 0; i < links.children.count; i++) {
        const struct node_slot *slot = row_slot(&row, links.children.ranks[i]);
        if (!row_await(&row, links.children.ranks[i], true))
            return false;
        node_unpack(slice_of(to, bytes, bytes + slot->value), slot->data);
        bytes += slot->value;
    }
    if (!is_root) {
        own->value = bytes;
        if (!row_publish(&row, node_one_rank(node, links.parent)))
            return false;
    }
    row_end_up(&row, 0);
    return true;
}

void allgather_along_tree(struct schedule *schedule, struct team *team, struct cursor mine,
                          const struct blocks *all) {
    const struct node_tree *tree = team->node->tree;
    bool needs_reordering = all->spread || !tree->is_in_rank_order;
    struct cursor whole =
        needs_reordering ? schedule_bytes(schedule, blocks_total(all, team->size)) : all->whole;
    if (!schedule->is_abandoned && gather_subtree(schedule, team->node, mine, whole) &&
        release(schedule, team->node, whole, 0, false) && needs_reordering)
        blocks_reorder(schedule, all, tree->order, team->size, whole, true);
}

/* It has words of its own in each bank of slots, so it leaves the round's slots to the caller. */
bool node_sync_along_tree(struct schedule *schedule, struct node *node, struct sync_totals *totals) {
    struct sync_words *words = node->sync_words + (int64_t)node->bank * node->size, *own = &words[node->rank];
    struct tree_links links = tree_links(node->tree, node->rank, 0);
    for (int i = 0; i < links.children.count; i++) {
        struct sync_line *line = &words[links.children.ranks[i]].up;
        if (!node_wait_as(schedule, node, &line->stamp, links.children.ranks[i], true))
            return false;
        totals->largest = max64(totals->largest, line->totals.largest);
        totals->sum += line->totals.sum;
    }
    if (links.parent >= 0) {
        own->up.totals = *totals;
        node_publish(node, &own->up.stamp, node_one_rank(node, links.parent));
        if (!node_wait_as(schedule, node, &words[links.parent].down.stamp, links.parent, true))
            return false;
        *totals = words[links.parent].down.totals;
    }
    if (links.children.count > 0) {
        own->down.totals = *totals;
        node_publish(node, &own->down.stamp, links.children);
    }
    return true;
}
