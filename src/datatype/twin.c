#include "datatype/twin.h"

#include "base/memory.h"
#include "datatype/located.h"
#include "object/error.h"

#include <inttypes.h>
#include <stdlib.h>

static void twin_destroy(struct object *object) {
    struct twin *twin = container_of(object, struct twin, type.object);
    object_release(&twin->type.original->object);
    free(twin);
}

/* It has the original's handle, for the user's functions, but no place in the table. */
struct datatype *twin_new(struct datatype *original) {
    static const struct object_class class = {.kind = KIND_DATATYPE, .destroy = twin_destroy};
    enum { FIRST = offsetof(struct datatype, size), END = offsetof(struct datatype, name) };
    struct twin *twin = memory_zeroed(1, sizeof *twin);
    struct datatype *type = &twin->type;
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

void twins_begin(struct twins *twins) {
    *twins = (struct twins){NULL, device_swap_failure(MPI_SUCCESS)};
}

struct datatype *twins_add(struct twins *twins, const void *buffer, struct datatype *type) {
    if (!type || !type->size || !devices_are_loaded())
        return type;
    const void *first = address_add(buffer, type->true_lb);
    if (!device_knows(first))
        return type;
    if (!type->original) {
        type = twin_new(type);
        twin_of(type)->next = twins->first;
        twins->first = twin_of(type);
    }
    if (!twin_of(type)->device)
        twin_of(type)->device = device_holding(first);
    return type;
}

void twins_add_all(struct twins *twins, const void *buffer, const int64_t *displacements,
                   struct datatype **types, int count) {
    for (int i = 0; types && displacements && i < count; i++)
        types[i] = twins_add(twins, address_add(buffer, displacements[i]), types[i]);
}

int twins_end(struct twins *twins, int error) {
    error = first_error(error, device_swap_failure(twins->outer_failure));
    for (struct twin *twin = twins->first, *next; twin; twin = next) {
        next = twin->next;
        object_release(&twin->type.object);
    }
    return error;
}

static struct cursor mirror_cursor(const struct mirror *mirror) {
    return (struct cursor){mirror->buffer, mirror->source.type->original, 0, mirror->source.bytes};
}

int mirror_open(struct mirror *mirror, const void *buffer, int64_t count, struct datatype *twin) {
    *mirror = (struct mirror){(void *)buffer, NULL, cursor_of(buffer, count, twin)};
    struct located from = locate(mirror->source);
    if (!from.device)
        return MPI_SUCCESS;
    struct span room = datatype_room(twin, count);
    if (!(mirror->memory = malloc((size_t)room.bytes)))
        return error_new(MPI_ERR_NO_MEM, "no host memory for a copy of %" PRId64 " bytes of a GPU's",
                         room.bytes);
    mirror->buffer = address_add(mirror->memory, -room.low);
    return located_copy(locate(mirror_cursor(mirror)), from, mirror->source.bytes);
}

int mirror_write_back(const struct mirror *mirror) {
    if (!mirror->memory)
        return MPI_SUCCESS;
    return located_copy(locate(mirror->source), locate(mirror_cursor(mirror)), mirror->source.bytes);
}

void mirror_close(const struct mirror *mirror) {
    free(mirror->memory);
}
