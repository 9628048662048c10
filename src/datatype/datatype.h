/* Datatypes, as the rest of the library sees them. */
#pragma once

#include "object/object.h"

struct datatype {
    struct object object;
    int64_t size; /* bytes of data in one element */
    int64_t lb, extent, true_lb, true_extent;
    bool committed;
    bool dense; /* any number of elements is one run of bytes, in order, from true_lb */
};

/* MPI_BYTE, for the library's own messages. */
extern struct datatype *const datatype_byte;

static inline struct datatype *datatype_from_handle(MPI_Datatype handle) {
    return object_find(KIND_DATATYPE, handle_from(handle));
}

/* Whether `count` elements are one run of bytes, in order, from true_lb. */
static inline bool datatype_is_contiguous(const struct datatype *type, int64_t count) {
    return type->dense || count == 0;
}
