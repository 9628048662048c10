#include "io/counter.h"

#include "coll/coll.h"
#include "rma/rma.h"
#include "transport/shm/segment.h"

#include <errno.h>

static int start_in_window(struct counter *counter, struct comm *comm) {
    void *base;
    TRY(window_allocate(FLAVOR_ALLOCATED, comm->rank ? 0 : sizeof(int64_t), 1, NULL, comm, &base,
                        &counter->window));
    return window_lock_all(MPI_MODE_NOCHECK, counter->window);
}

static int start_in_memory(struct counter *counter, struct comm *comm) {
    counter->owner = group_peer(comm->group, 0);
    counter->is_owner = comm->rank == 0;
    if (counter->is_owner)
        counter->word = shared_alloc(sizeof *counter->word, &counter->block);
    int failure = errno;
    struct shared_block block = counter->word ? counter->block : (struct shared_block){0};
    TRY(coll_bcast_bytes(comm, 0, &block, sizeof block));
    counter->block = block;
    if (!counter->is_owner && block.bytes) {
        counter->word = shared_map(counter->owner, block);
        failure = errno;
    }
    /* Where the owner had none, its error reaches the others when they agree. */
    if (counter->word || (!counter->is_owner && !block.bytes))
        return MPI_SUCCESS;
    return error_new(MPI_ERR_NO_MEM, "there is no shared memory for the shared file pointer: %s",
                     segment_failure_text(failure));
}

int counter_start(struct counter *counter, struct comm *comm, bool spans_nodes, int64_t initial) {
    TRY(spans_nodes ? start_in_window(counter, comm) : start_in_memory(counter, comm));
    return comm->rank == 0 ? counter_update(counter, OP_REPLACE, initial, &(int64_t){0}) : MPI_SUCCESS;
}

void counter_end(struct counter *counter, bool is_unused) {
    if (counter->window)
        window_discard(counter->window);
    if (counter->word)
        shared_unmap((void *)counter->word, counter->block);
    if (counter->word && counter->is_owner && is_unused)
        shared_free(counter->owner, counter->block);
    *counter = (struct counter){0};
}

int counter_update(struct counter *counter, enum op_code code, int64_t value, int64_t *before) {
    if (counter->window) {
        TRY(rma_fetch_and_op(&value, before, datatype_int64, 0, 0, op_predefined(code), counter->window));
        return window_flush(0, counter->window, true);
    }
    *before = code == OP_SUM ? atomic_fetch_add(counter->word, value) : atomic_exchange(counter->word, value);
    return MPI_SUCCESS;
}
