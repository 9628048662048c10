/* What the tools remember of an operation while it has a request, found by that request's handle. The checker
 * keeps one for every request and blocking message; without it, only persistent requests have one. */
#pragma once

#include "tool/call/frame.h"

/* What a nonblocking or persistent collective reads, for the checker. */
struct collective_inputs {
    int array_count, block_count;
    struct call_array arrays[MOST_ARRAYS];
    uint64_t array_checksum;
    struct call_data blocks[]; /* with references on their types */
};

struct tracked_operation {
    handle_t handle; /* 0 until it is bound */
    const char *name;
    uint64_t site;
    bool is_persistent, is_buffered;
    uint64_t bytes;                 /* that it sends */
    int peer;                       /* to which it sends them, or -1 */
    struct call_data send, receive; /* it holds references on their types */

    /* For the checker */
    bool has_checksum, is_in_tree, is_awaited, is_pending;
    struct collective_inputs *inputs; /* in place of `send`, or NULL */
    uint64_t checksum;
    int64_t checksum_step;
    struct address_range {
        uintptr_t first, end;
    } range; /* of its receive buffer */
};

struct tracked_operation *operation_new(const struct call_frame *frame);

/* For a collective whose arguments have been accepted. */
void operation_hold_inputs(struct tracked_operation *operation, const struct call_facts *facts);

/* Binding ends that of an earlier operation whose request had the same place in the table of handles. */
void operation_bind(struct tracked_operation *operation, handle_t handle);

/* Takes NULL. May run the user's destructors, so no lock may be held. */
void operation_free(struct tracked_operation *operation);

/* NULL if there is none. It lives for as long as its request does. */
struct tracked_operation *operation_find(handle_t handle);

/* For a request that another thread may be freeing. Does nothing if there is no operation. */
void operation_inspect(handle_t handle, void (*inspect)(const struct tracked_operation *, const void *),
                       const void *argument);

/* A pending operation is one whose completion the checker has to see. The test takes no lock, and may err
 * towards true. */
void operation_set_pending(struct tracked_operation *operation, bool is_pending);
bool operations_may_be_pending(int count, const MPI_Request *requests);

/* For when no thread is in MPI. */
void operations_visit(void (*visit)(const struct tracked_operation *));

/* The peer that a message or a one-sided call addresses, or -1. */
static inline int call_peer(const struct call_facts *facts) {
    bool has_peer = facts->role != ROLE_COLLECTIVE && facts->comm && call_data_moves(&facts->send);
    return has_peer && (unsigned)facts->send.rank < (unsigned)facts->comm->target_count
               ? group_peer(facts->comm->targets, facts->send.rank)
               : -1;
}
