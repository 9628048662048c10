/* Decoding: gives back the arguments that a type was made from. */
#include "datatype/build.h"
#include "datatype/calls/calls.h"
#include "object/error.h"

#include <inttypes.h>
#include <limits.h>

int datatype_get_envelope_large(struct datatype *type, int64_t *integers, int64_t *addresses, int64_t *counts,
                                int64_t *types, int *combiner) {
    const struct type_contents *contents =
        type->contents ? type->contents : &(struct type_contents){.combiner = MPI_COMBINER_NAMED};
    *integers = contents->lengths[CONTENTS_INTEGERS];
    *addresses = contents->lengths[CONTENTS_ADDRESSES];
    *counts = contents->lengths[CONTENTS_COUNTS];
    *types = contents->type_count;
    *combiner = contents->combiner;
    return MPI_SUCCESS;
}

static int plain_form_check(const struct datatype *type) {
    if (type->contents &&
        (type->contents->lengths[CONTENTS_COUNTS] || type->contents->lengths[CONTENTS_INTEGERS] > INT_MAX))
        return error_new(MPI_ERR_TYPE, "the datatype was made with large counts; decode it with "
                                       "MPI_Type_get_envelope_c and MPI_Type_get_contents_c");
    return MPI_SUCCESS;
}

int datatype_get_envelope(struct datatype *type, int *integers, int *addresses, int *types, int *combiner) {
    int64_t wide[4];
    TRY(plain_form_check(type));
    datatype_get_envelope_large(type, &wide[0], &wide[1], &wide[2], &wide[3], combiner);
    *integers = (int)wide[0];
    *addresses = (int)wide[1];
    *types = (int)wide[3];
    return MPI_SUCCESS;
}

static int room_check(const char *parameter, int64_t room, int64_t needed) {
    if (room < needed)
        return error_new(MPI_ERR_ARG, "%s is %" PRId64 ", but the datatype has %" PRId64, parameter, room,
                         needed);
    return MPI_SUCCESS;
}

int datatype_get_contents_large(struct datatype *type, int64_t most_integers, int64_t most_addresses,
                                int64_t most_counts, int64_t most_types, int *integers, int64_t *addresses,
                                int64_t *counts, struct datatype **types) {
    const struct type_contents *contents = type->contents;
    if (!contents)
        return error_new(MPI_ERR_TYPE, "%s is a named type, so it has no contents", datatype_describe(type));
    TRY(room_check("max_integers", most_integers, contents->lengths[CONTENTS_INTEGERS]));
    TRY(room_check("max_addresses", most_addresses, contents->lengths[CONTENTS_ADDRESSES]));
    TRY(room_check("max_large_counts", most_counts, contents->lengths[CONTENTS_COUNTS]));
    TRY(room_check("max_datatypes", most_types, contents->type_count));
    for (int64_t i = 0; i < contents->lengths[CONTENTS_INTEGERS]; i++)
        integers[i] = (int)contents->numbers[CONTENTS_INTEGERS][i];
    for (int64_t i = 0; i < contents->lengths[CONTENTS_ADDRESSES]; i++)
        addresses[i] = contents->numbers[CONTENTS_ADDRESSES][i];
    for (int64_t i = 0; i < contents->lengths[CONTENTS_COUNTS]; i++)
        counts[i] = contents->numbers[CONTENTS_COUNTS][i];
    for (int64_t i = 0; i < contents->type_count; i++) {
        object_retain(&contents->types[i]->object);
        types[i] = contents->types[i];
    }
    return MPI_SUCCESS;
}

int datatype_get_contents(struct datatype *type, int most_integers, int most_addresses, int most_types,
                          int *integers, int64_t *addresses, struct datatype **types) {
    TRY(plain_form_check(type));
    return datatype_get_contents_large(type, most_integers, most_addresses, 0, most_types, integers,
                                       addresses, &(int64_t){0}, types);
}
