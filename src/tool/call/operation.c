#include "tool/call/operation.h"

#include "base/memory.h"

#include <stdlib.h>

/* Taken under a lane's lock too. */
static struct mutex lock;
static struct tracked_operation **table;
static uint32_t capacity;

/* How many are pending, by the low bits of their handles. */
enum { PENDING_BUCKETS = 4096 };
static _Atomic int pending[PENDING_BUCKETS];

static struct call_data hold(struct call_data data) {
    if (!call_data_moves(&data))
        return (struct call_data){0};
    object_retain(&data.type->object);
    return data;
}

/* Only what is sure to be in use: the first block. */
static void hold_collective_output(struct tracked_operation *operation, const struct call_facts *facts) {
    const struct call_data *receive = &facts->receive;
    if (comm_is_inter(facts->comm) || facts->flow == FLOW_NEIGHBORS)
        return;
    bool is_own_source = facts->flow == FLOW_FROM_ROOT && collective_sends(facts);
    if (collective_receives(facts) && !receive->counts && receive->buffer != MPI_IN_PLACE && !is_own_source)
        operation->receive = hold(*receive);
}

static bool is_sent_nowhere(const struct call_facts *facts, int block) {
    const struct neighbors *neighbors = facts->comm->neighbors;
    return facts->flow == FLOW_NEIGHBORS && facts->send.blocks == neighbors->destination_count &&
           neighbors->destinations[block] == MPI_PROC_NULL;
}

static int input_block_count(const struct call_facts *facts) {
    const struct call_data *send = &facts->send;
    bool is_broadcast = facts->flow == FLOW_FROM_ROOT && send->buffer == facts->receive.buffer;
    if (!collective_sends(facts) || send->buffer == MPI_IN_PLACE ||
        (send->buffer == facts->receive.buffer && !is_broadcast))
        return 0;
    return facts->scatters_result ? facts->comm->size : send->blocks;
}

void operation_hold_inputs(struct tracked_operation *operation, const struct call_facts *facts) {
    const struct call_data *send = &facts->send;
    int count = input_block_count(facts);
    struct collective_inputs *inputs =
        memory_zeroed(1, sizeof *inputs + (size_t)count * sizeof *inputs->blocks);
    int64_t next = 0;
    for (int i = 0; i < count; i++) {
        struct call_data block = {.count = send->counts ? send->counts[i] : send->count,
                                  .type = send->types ? send->types[i] : send->type};
        int64_t displacement = facts->send_displacements ? facts->send_displacements[i] : next;
        next += block.count;
        if (block.count == 0 || !block.type || is_sent_nowhere(facts, i))
            continue;
        block.buffer = address_add(send->buffer, displacement * (send->types ? 1 : block.type->extent));
        inputs->blocks[inputs->block_count++] = hold(block);
    }
    operation->inputs = inputs;
}

struct tracked_operation *operation_new(const struct call_frame *frame) {
    const struct call_facts *facts = &frame->facts;
    struct tracked_operation *operation = memory_alloc(sizeof *operation);
    *operation = (struct tracked_operation){.name = frame->name,
                                            .site = frame->site,
                                            .is_persistent = facts->form == FORM_PERSISTENT,
                                            .is_buffered = facts->is_buffered,
                                            .bytes = frame->bytes,
                                            .peer = call_peer(facts)};
    if (facts->role == ROLE_MESSAGE) {
        operation->send = hold(facts->send);
        operation->receive = hold(facts->receive);
    } else if (facts->role == ROLE_COLLECTIVE) {
        hold_collective_output(operation, facts);
    }
    return operation;
}

void operation_bind(struct tracked_operation *operation, handle_t handle) {
    uint32_t index = handle & HANDLE_INDEX_MASK;
    mutex_lock(&lock);
    if (index >= capacity)
        table = memory_grow(table, &capacity, index, sizeof(void *));
    operation->handle = handle;
    table[index] = operation;
    mutex_unlock(&lock);
}

void operation_set_pending(struct tracked_operation *operation, bool is_pending) {
    if (operation->is_pending != is_pending)
        object_count(&pending[operation->handle % PENDING_BUCKETS], is_pending ? 1 : -1);
    operation->is_pending = is_pending;
}

bool operations_may_be_pending(int count, const MPI_Request *requests) {
    int any = 0;
    for (int i = 0; i < count; i++)
        any |= load_relaxed(&pending[handle_from(requests[i]) % PENDING_BUCKETS]);
    return any;
}

void operation_free(struct tracked_operation *operation) {
    if (!operation)
        return;
    operation_set_pending(operation, false);
    uint32_t index = operation->handle & HANDLE_INDEX_MASK;
    mutex_lock(&lock);
    if (index < capacity && table[index] == operation)
        table[index] = NULL;
    mutex_unlock(&lock);
    if (operation->send.type)
        object_release(&operation->send.type->object);
    if (operation->receive.type)
        object_release(&operation->receive.type->object);
    for (int i = 0; operation->inputs && i < operation->inputs->block_count; i++)
        object_release(&operation->inputs->blocks[i].type->object);
    free(operation->inputs);
    free(operation);
}

static struct tracked_operation *look_up(handle_t handle) {
    uint32_t index = handle & HANDLE_INDEX_MASK;
    return index < capacity && table[index] && table[index]->handle == handle ? table[index] : NULL;
}

struct tracked_operation *operation_find(handle_t handle) {
    mutex_lock(&lock);
    struct tracked_operation *found = look_up(handle);
    mutex_unlock(&lock);
    return found;
}

void operation_inspect(handle_t handle, void (*inspect)(const struct tracked_operation *, const void *),
                       const void *argument) {
    mutex_lock(&lock);
    if (look_up(handle))
        inspect(look_up(handle), argument);
    mutex_unlock(&lock);
}

void operations_visit(void (*visit)(const struct tracked_operation *)) {
    for (uint32_t i = 0; i < capacity; i++)
        if (table[i])
            visit(table[i]);
}
