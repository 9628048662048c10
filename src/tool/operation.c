#include "tool/operation.h"

#include "base/memory.h"

#include <stdlib.h>

/* Taken under a lane's lock too. */
static struct mutex lock;
static struct operation **table;
static uint32_t capacity;

static struct call_data hold_data(const struct call_facts *facts, const struct call_data *data) {
    if (facts->role != ROLE_MESSAGE || !call_data_moves(data))
        return (struct call_data){0};
    object_retain(&data->type->object);
    return *data;
}

struct operation *operation_new(const struct frame *frame) {
    const struct call_facts *facts = &frame->facts;
    struct operation *operation = memory_alloc(sizeof *operation);
    *operation = (struct operation){.name = frame->name,
                                    .site = frame->site,
                                    .is_persistent = facts->form == FORM_PERSISTENT,
                                    .is_buffered = facts->is_buffered,
                                    .bytes = frame->bytes,
                                    .peer = call_peer(facts),
                                    .send = hold_data(facts, &facts->send),
                                    .receive = hold_data(facts, &facts->receive)};
    return operation;
}

void operation_bind(struct operation *operation, handle_t handle) {
    uint32_t index = handle & HANDLE_INDEX_MASK;
    mutex_lock(&lock);
    if (index >= capacity)
        table = memory_grow(table, &capacity, index, sizeof(void *));
    operation->handle = handle;
    table[index] = operation;
    mutex_unlock(&lock);
}

void operation_free(struct operation *operation) {
    uint32_t index = operation->handle & HANDLE_INDEX_MASK;
    mutex_lock(&lock);
    if (index < capacity && table[index] == operation)
        table[index] = NULL;
    mutex_unlock(&lock);
    if (operation->send.type)
        object_release(&operation->send.type->object);
    if (operation->receive.type)
        object_release(&operation->receive.type->object);
    free(operation);
}

static struct operation *look_up(handle_t handle) {
    uint32_t index = handle & HANDLE_INDEX_MASK;
    return index < capacity && table[index] && table[index]->handle == handle ? table[index] : NULL;
}

struct operation *operation_find(handle_t handle) {
    mutex_lock(&lock);
    struct operation *found = look_up(handle);
    mutex_unlock(&lock);
    return found;
}

void operation_inspect(handle_t handle, void (*inspect)(const struct operation *, const void *),
                       const void *argument) {
    mutex_lock(&lock);
    if (look_up(handle))
        inspect(look_up(handle), argument);
    mutex_unlock(&lock);
}

void operations_visit(void (*visit)(const struct operation *)) {
    for (uint32_t i = 0; i < capacity; i++)
        if (table[i])
            visit(table[i]);
}
