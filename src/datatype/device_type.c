#include "datatype/device_type.h"

#include "base/memory.h"
#include "datatype/device_copy.h"
#include "object/error.h"

#include <inttypes.h>
#include <stdlib.h>

static void device_type_destroy(struct object *object) {
    struct device_type *device_type = container_of(object, struct device_type, type.object);
    object_release(&device_type->type.original->object);
    free(device_type);
}

/* It has the original's handle, for the user's functions, but no place in the table. */
struct datatype *device_type_new(struct datatype *original) {
    static const struct object_class class = {.kind = KIND_DATATYPE, .destroy = device_type_destroy};
    enum { FIRST = offsetof(struct datatype, size), END = offsetof(struct datatype, name) };
    struct device_type *device_type = memory_zeroed(1, sizeof *device_type);
    struct datatype *type = &device_type->type;
    memcpy((char *)type + FIRST, (char *)original + FIRST, END - FIRST);
    type->object.handle = object_handle(&original->object);
    type->object.class = &class;
    type->object.references = 1;
    type->dense = false;
    type->family = FAMILY_OPAQUE;
    type->original = original;
    object_retain(&original->object);
    return type;
}

void device_types_begin(struct device_types *held) {
    *held = (struct device_types){NULL, device_swap_failure(MPI_SUCCESS)};
}

struct datatype *device_types_add(struct device_types *held, const void *buffer, struct datatype *type) {
    if (!type || !type->size || !devices_are_loaded())
        return type;
    const void *first = address_add(buffer, type->true_lb);
    if (!device_knows(first))
        return type;
    if (!type->original) {
        type = device_type_new(type);
        device_type_of(type)->next = held->first;
        held->first = device_type_of(type);
    }
    if (!device_type_of(type)->device)
        device_type_of(type)->device = device_holding(first);
    return type;
}

void device_types_add_all(struct device_types *held, const void *buffer, const int64_t *displacements,
                          struct datatype **types, int count) {
    for (int i = 0; types && displacements && i < count; i++)
        types[i] = device_types_add(held, address_add(buffer, displacements[i]), types[i]);
}

int device_types_end(struct device_types *held, int error) {
    error = first_error(error, device_swap_failure(held->outer_failure));
    for (struct device_type *device_type = held->first, *next; device_type; device_type = next) {
        next = device_type->next;
        object_release(&device_type->type.object);
    }
    return error;
}

static struct cursor staging_buffer_cursor(const struct staging_buffer *staged) {
    return (struct cursor){staged->buffer, staged->source.type->original, 0, staged->source.bytes};
}

int staging_buffer_open(struct staging_buffer *staged, const void *buffer, int64_t count,
                        struct datatype *device_type) {
    *staged = (struct staging_buffer){(void *)buffer, NULL, cursor_of(buffer, count, device_type)};
    struct device_cursor from = cursor_locate(staged->source);
    if (!from.device)
        return MPI_SUCCESS;
    struct span room = datatype_room(device_type, count);
    if (!(staged->memory = malloc((size_t)room.bytes)))
        return error_new(MPI_ERR_NO_MEM, "no host memory for a copy of %" PRId64 " bytes of a GPU's",
                         room.bytes);
    staged->buffer = address_add(staged->memory, -room.low);
    return device_cursor_copy(cursor_locate(staging_buffer_cursor(staged)), from, staged->source.bytes);
}

int staging_buffer_write_back(const struct staging_buffer *staged) {
    if (!staged->memory)
        return MPI_SUCCESS;
    return device_cursor_copy(cursor_locate(staged->source), cursor_locate(staging_buffer_cursor(staged)),
                              staged->source.bytes);
}

void staging_buffer_close(const struct staging_buffer *staged) {
    free(staged->memory);
}
