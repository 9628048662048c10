/* What the constructors share. A type is compiled as it is built, so committing only sets a flag. */
#pragma once

#include "datatype/datatype.h"

#include <string.h>

extern const struct object_class datatype_class;

/* Zeroed, with a handle and one reference. */
struct datatype *datatype_new(void);

/* Hands the new type over, or after an error frees it. Returns the error. */
int datatype_deliver(struct datatype *made, int error, struct datatype **type);

/* The three arrays of numbers that MPI_Type_get_contents_c fills. */
enum contents_array { CONTENTS_INTEGERS, CONTENTS_ADDRESSES, CONTENTS_COUNTS, CONTENTS_ARRAYS };

/* A constructor's call, kept for decoding. Holds references on its types. */
struct type_contents {
    int combiner;
    int64_t lengths[CONTENTS_ARRAYS], type_count;
    int64_t *numbers[CONTENTS_ARRAYS];
    struct datatype **types;
    struct type_contents *next_to_free;
};

/* A numeric argument. Counts and addresses go to CONTENTS_COUNTS if the call was a _c form. */
struct argument {
    enum { ARGUMENT_INTEGER, ARGUMENT_COUNT, ARGUMENT_ADDRESS } kind;
    int64_t length;
    const int64_t *values;
    const int *integers; /* in place of `values`, for ARGUMENT_INTEGER */
};

#define INTEGERS(length, array) ((struct argument){ARGUMENT_INTEGER, length, NULL, array})
#define COUNTS(length, array) ((struct argument){ARGUMENT_COUNT, length, array, NULL})
#define ADDRESSES(length, array) ((struct argument){ARGUMENT_ADDRESS, length, array, NULL})

enum { MOST_ARGUMENTS = 6 };

struct constructor_call {
    int combiner;
    bool large;
    int64_t type_count;
    struct datatype *const *types;
    struct argument arguments[MOST_ARGUMENTS];
};

/* NULL if memory is short. */
struct type_contents *contents_new(const struct constructor_call *call);

/* A type under construction. Starts zeroed, and must reach builder_finish. */
struct builder {
    struct build_errors errors;
    struct loop_list loops;
    struct byte_bounds entries, markers;
    bool has_entries, lb_marked, ub_marked;
    int alignment;
    const int64_t *member_lengths; /* of a structure: how many of each of the call's types */
};

/* Adds `blocks` blocks of `length` elements, `stride` bytes apart from `offset` on. */
void builder_place(struct builder *builder, const struct datatype *type, int64_t offset, int64_t blocks,
                   int64_t stride, int64_t length);

/* Replaces all bounds, as MPI_Type_create_resized does. */
void builder_resize(struct builder *builder, int64_t lb, int64_t extent);

int builder_finish(struct builder *builder, const struct constructor_call *call, struct datatype **type);

/* Takes over the loop, and sets what follows from it and from `extent`. */
void datatype_set_loop(struct datatype *type, struct loop loop, struct build_errors *errors);

/* For tsearch, over structures that start with a pointer as their key. */
static inline int compare_first_pointers(const void *left, const void *right) {
    return memcmp(left, right, sizeof(void *));
}

/* predefined.c */

/* The constant's name, or "" for a type that has none. */
const char *predefined_name(const struct datatype *type);

/* A basic type with the format of the named type `model`, or without one, the pair of the call's types. The
 * same call always gives the same type. */
struct datatype *predefined_unnamed(const struct constructor_call *call, const struct datatype *model);

/* NULL if the types cannot form a value-index pair. */
struct datatype *predefined_pair(struct datatype *value, struct datatype *index);
