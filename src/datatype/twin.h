/* Buffers that a GPU's driver manages.
 *
 * An entry point that is given one passes on a *twin* of its datatype: the same layout, but never dense. So
 * no cursor over it is one run, no fast path or system call takes its memory, and every copy comes to
 * cursor.c, which asks the driver where the bytes are. A twin may therefore describe host memory too, such as
 * the scratch space of a reduction. */
#pragma once

#include "datatype/cursor.h"
#include "device/device.h"

struct twin {
    struct datatype type;
    struct device *device; /* of the first of the call's buffers that is on one, or NULL */
    struct twin *next;     /* of the same call */
    char element[16];      /* for a value that has to stay in host memory for as long as the twin is held */
};

static inline struct twin *twin_of(const struct datatype *type) {
    return container_of(type, struct twin, type);
}

static inline struct datatype *datatype_original(struct datatype *type) {
    return type->original ? type->original : type;
}

static inline bool cursor_has_twin(const struct cursor *cursor) {
    return cursor->type && unlikely(cursor->type->original);
}

/* With one reference. */
struct datatype *twin_new(struct datatype *original);

/* The twins of one call, and the errors of the driver in the copies that it makes. */
struct twins {
    struct twin *first;
    int outer_failure;
};

COLD void twins_begin(struct twins *twins);

/* The type for that buffer: a twin, or `type` itself, which may be NULL or a twin already. */
COLD struct datatype *twins_add(struct twins *twins, const void *buffer, struct datatype *type);

/* The same, in place, for the arrays of a w call. Any of them may be NULL. */
COLD void twins_add_all(struct twins *twins, const void *buffer, const int64_t *displacements,
                        struct datatype **types, int count);

/* Returns `error`, or else the driver's. */
COLD int twins_end(struct twins *twins, int error);

/* A copy in host memory of elements that are on a device, in the same layout, for functions of the user's. */
struct mirror {
    void *buffer; /* the user's own if that is not on a device */
    char *memory;
    struct cursor source;
};

int mirror_open(struct mirror *mirror, const void *buffer, int64_t count, struct datatype *twin);
int mirror_write_back(const struct mirror *mirror);
void mirror_close(const struct mirror *mirror);
