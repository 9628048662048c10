/* Checking a collective's arguments, and turning them into cursors and blocks. A `side` is "send " or
 * "receive " for messages, or empty. */
#pragma once

#include "base/settings.h"
#include "coll/schedule/blocks.h"
#include "coll/schedule/team.h"
#include "object/error.h"
#include "object/tolerate.h"

COLD int arguments_explain(const char *side, const void *buffer, int64_t count, const struct datatype *type);

/* The same, or MPI_SUCCESS for what does no harm. */
COLD int arguments_unusual(const char *side, const void *buffer, int64_t count, const struct datatype *type);

/* A null buffer is MPI_BOTTOM, which makes sense only if the datatype holds addresses. */
static inline int check_buffer(const char *side, const void *buffer, int64_t count,
                               const struct datatype *type) {
    int64_t bytes;
    if (likely(type && type->committed && count >= 0 && !__builtin_mul_overflow(count, type->size, &bytes) &&
               buffer != MPI_IN_PLACE && (buffer || bytes == 0 || type->true_lb != 0)))
        return MPI_SUCCESS;
    return arguments_unusual(side, buffer, count, type);
}

static inline int take_buffer(const char *side, const void *buffer, int64_t count, struct datatype *type,
                              struct cursor *data) {
    TRY(check_buffer(side, buffer, count, type));
    *data = cursor_of(buffer, count, type);
    return MPI_SUCCESS;
}

/* What a call says of one side: a count for all blocks, or else arrays. */
struct call_side {
    const char *name;
    bool varies;
    int64_t count;
    struct scattered spread;
};

static inline struct call_side side_even(const char *name, const void *buffer, int64_t count,
                                         struct datatype *type) {
    return (struct call_side){name, false, count, {.buffer = buffer, .type = type}};
}

static inline struct call_side side_v(const char *name, const void *buffer, const int64_t *counts,
                                      const int64_t *displacements, struct datatype *type) {
    return (struct call_side){name, true, 0, {buffer, counts, displacements, .type = type}};
}

static inline struct call_side side_w(const char *name, const void *buffer, const int64_t *counts,
                                      const int64_t *displacements, struct datatype *const *types) {
    return (struct call_side){name, true, 0, {buffer, counts, displacements, .types = types}};
}

int check_scattered(const char *side, const struct scattered *spread, int block_count);
COLD int arguments_explain_total(const char *side, int64_t count, int block_count);

/* The blocks point into `side`. */
ALWAYS_INLINE int take_blocks(const struct call_side *side, int block_count, struct blocks *blocks) {
    const struct scattered *spread = &side->spread;
    if (side->varies) {
        *blocks = blocks_scattered(spread);
        return check_scattered(side->name, spread, block_count);
    }
    int64_t total;
    TRY(check_buffer(side->name, spread->buffer, block_count ? side->count : min64(side->count, 0),
                     spread->type));
    if (unlikely(__builtin_mul_overflow(side->count * spread->type->size, block_count, &total)))
        return arguments_explain_total(side->name, side->count, block_count);
    *blocks = blocks_even(cursor_of(spread->buffer, side->count * block_count, spread->type),
                          side->count * spread->type->size);
    return MPI_SUCCESS;
}

/* Of an even side, as one block. */
static inline int take_one_block(const struct call_side *side, struct cursor *data) {
    return take_buffer(side->name, side->spread.buffer, side->count, side->spread.type, data);
}

COLD int arguments_explain_root(const struct comm *comm, int root);

static inline int check_root(const struct comm *comm, int root) {
    if (likely(root >= 0 && root < comm->target_count) ||
        (comm_is_inter(comm) && (root == MPI_ROOT || root == MPI_PROC_NULL)))
        return MPI_SUCCESS;
    return arguments_explain_root(comm, root);
}

/* Between two groups the root has one name in its own, and another in the other. */
static inline struct shared_arguments shared_with_root(const struct comm *comm, enum coll_kind kind, int root,
                                                       int64_t bytes) {
    if (likely(!comm_is_inter(comm)))
        return (struct shared_arguments){kind, root, .bytes = bytes};
    return (struct shared_arguments){kind, root == MPI_ROOT ? comm->rank : root, bytes,
                                     .others = (uint64_t)((root == MPI_ROOT) == comm->is_low_group) << 63};
}

/* For a send and a receive buffer that are the same memory. As on MPICH that is an error only if the two have
 * the same count and datatype, and the check is on. */
COLD int arguments_aliased(bool are_alike);

COLD int arguments_unequal_own_block(int64_t sent, int64_t expected, bool may_be_shorter);

/* What a rank sends to itself must fit what it receives from itself. */
ALWAYS_INLINE int check_own_block(struct cursor send, struct cursor receive, bool may_be_shorter) {
    if (unlikely(cursor_left(&send) != cursor_left(&receive)))
        return arguments_unequal_own_block(cursor_left(&send), cursor_left(&receive), may_be_shorter);
    return MPI_SUCCESS;
}

/* For a call whose arguments were rejected. The pointers are the buffers of a root, and NULL on other ranks.
 */
COLD int arguments_reject(struct comm *comm, enum coll_kind kind, enum coll_form form, int error,
                          const void *send, const void *receive);
