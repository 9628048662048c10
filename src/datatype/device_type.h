/* Device datatypes, for buffers that a GPU's driver manages.
 *
 * An entry point that is given such a buffer passes on a copy of its datatype, with the same layout but never
 * dense. So no cursor over it is one run, no fast path or system call takes its memory, and every copy comes
 * to cursor.c, which asks the driver where the bytes are. A device datatype may therefore describe host
 * memory too, such as the scratch space of a reduction. */
#pragma once

#include "datatype/cursor.h"
#include "device/device.h"

struct device_type {
    struct datatype type;
    struct device *device;    /* of the first of the call's buffers that is on one, or NULL */
    struct device_type *next; /* of the same call */
    char element[16];         /* host memory for a value that must last as long as the type */
};

static inline struct device_type *device_type_of(const struct datatype *type) {
    return container_of(type, struct device_type, type);
}

static inline struct datatype *datatype_original(struct datatype *type) {
    return type->original ? type->original : type;
}

static inline bool cursor_has_device_type(const struct cursor *cursor) {
    return cursor->type && unlikely(cursor->type->original);
}

/* With one reference. */
struct datatype *device_type_new(struct datatype *original);

/* The device datatypes of one call, and the errors of the driver in the copies that it makes. */
struct device_types {
    struct device_type *first;
    int outer_failure;
};

COLD void device_types_begin(struct device_types *held);

/* The type for that buffer: a device datatype, or `type` itself, which may be NULL or be one already. */
COLD struct datatype *device_types_add(struct device_types *held, const void *buffer, struct datatype *type);

/* The same, in place, for the arrays of a w call. Any of them may be NULL. */
COLD void device_types_add_all(struct device_types *held, const void *buffer, const int64_t *displacements,
                               struct datatype **types, int count);

/* Returns `error`, or else the driver's. */
COLD int device_types_end(struct device_types *held, int error);

/* A copy in host memory of elements that are on a device, in the same layout, for functions of the user's. */
struct staging_buffer {
    void *buffer; /* the user's own if that is not on a device */
    char *memory;
    struct cursor source;
};

int staging_buffer_open(struct staging_buffer *staged, const void *buffer, int64_t count,
                        struct datatype *device_type);
int staging_buffer_write_back(const struct staging_buffer *staged);
void staging_buffer_close(const struct staging_buffer *staged);
