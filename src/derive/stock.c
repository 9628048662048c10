#include "derive/stock.h"

#include "base/memory.h"
#include "derive/derive.h"
#include "engine/engine.h"
#include "object/error.h"

#include <stdlib.h>

enum { MOST_CONTEXTS = 16, MOST_ROUTES = 4096 };

/* In the first context id of a member on which the call has failed. */
#define LANE_OF_FAILURE UINT32_MAX

struct stock {
    struct comm_part part;
    int count, next;  /* of `contexts` */
    int earned_count; /* how many duplicates there have been, up to MOST_CONTEXTS */
    uint32_t first_turn;
    struct context *contexts[MOST_CONTEXTS];
    struct context_id *context_ids; /* `count` from each rank */
};

static void close_unused(struct stock *stock) {
    while (stock->next < stock->count)
        context_close(stock->contexts[stock->next++], NULL);
}

static void stock_destroy(struct comm_part *part) {
    struct stock *stock = (struct stock *)part;
    close_unused(stock);
    free(stock->context_ids);
    free(stock);
}

/* Takes as many as have been used so far, so that at most half are wasted. Every member counts the same. */
static int refill(struct comm *comm, struct stock *stock, bool has_failed) {
    struct context_id mine[MOST_CONTEXTS];
    stock->count = (int)max64(1, min64(stock->earned_count, MOST_ROUTES / comm->size));
    stock->next = 0;
    stock->first_turn = comm->last_turn + 1;
    for (int i = 0; i < stock->count; i++) {
        stock->contexts[i] = context_open(lane_of_turn(comm_next_turn(comm)));
        mine[i] = stock->contexts[i]->id;
    }
    if (has_failed)
        mine[0].lane = LANE_OF_FAILURE;
    stock->context_ids =
        memory_resize(stock->context_ids, (size_t)comm->size, (size_t)stock->count * sizeof *mine);
    int error = coll_allgather_bytes(comm, mine, stock->count * (int64_t)sizeof *mine, stock->context_ids);
    for (int rank = 0; !error && rank < comm->size; rank++)
        if (stock->context_ids[(ptrdiff_t)rank * stock->count].lane == LANE_OF_FAILURE)
            error = error_of_member(rank, comm->size);
    if (error)
        close_unused(stock);
    return error;
}

int stock_take(struct comm *comm, bool has_failed, struct comm **copy) {
    if (!comm->stock) {
        comm->stock = memory_zeroed(1, sizeof(struct stock));
        comm->stock->destroy = stock_destroy;
    }
    struct stock *stock = (struct stock *)comm->stock;
    if (stock->next == stock->count)
        TRY(refill(comm, stock, has_failed));
    stock->earned_count += stock->earned_count < MOST_CONTEXTS;
    *copy = comm_on_context(stock->contexts[stock->next], comm->session,
                            stock->first_turn + (uint32_t)stock->next);
    comm_set_group(*copy, group_retain(comm->group));
    comm_set_context_ids(*copy, &stock->context_ids[stock->next++],
                         (size_t)stock->count * sizeof(struct context_id));
    return MPI_SUCCESS;
}
