/* Repeats a type's constructor calls on new basic types. */
#include "base/log.h"
#include "base/memory.h"
#include "datatype/build.h"
#include "datatype/calls/calls.h"
#include "object/error.h"

#include <search.h>
#include <stdlib.h>

struct rescaling {
    basic_sizer *size_of;
    const void *context;
    void *done; /* a search tree, so that a type that is used twice is rebuilt once */
};

struct rebuilt {
    const struct datatype *original;
    struct datatype *rescaled;
};

/* Reads the recorded numbers in the order of its call's arguments. */
struct contents_reader {
    const int64_t *next[CONTENTS_ARRAYS];
    enum contents_array counts, addresses;
};

static struct contents_reader reader_of(const struct type_contents *contents) {
    bool large = contents->lengths[CONTENTS_COUNTS] > 0;
    return (struct contents_reader){{contents->numbers[0], contents->numbers[1], contents->numbers[2]},
                                    large ? CONTENTS_COUNTS : CONTENTS_INTEGERS,
                                    large ? CONTENTS_COUNTS : CONTENTS_ADDRESSES};
}

static const int64_t *take(struct contents_reader *reader, enum contents_array array, int64_t length) {
    reader->next[array] += length;
    return reader->next[array] - length;
}

static int repeat_subarray(struct contents_reader *reader, struct datatype *old, struct datatype **type) {
    int64_t dimensions = *take(reader, CONTENTS_INTEGERS, 1);
    const int64_t *sizes = take(reader, reader->counts, 3 * dimensions);
    return datatype_subarray((int)dimensions, sizes, sizes + dimensions, sizes + 2 * dimensions,
                             (int)*take(reader, CONTENTS_INTEGERS, 1), old, type, true);
}

static int repeat_darray(struct contents_reader *reader, struct datatype *old, struct datatype **type) {
    const int64_t *leading = take(reader, CONTENTS_INTEGERS, 3);
    int64_t dimensions = leading[2];
    const int64_t *sizes = take(reader, reader->counts, dimensions);
    int *rest = memory_zeroed(3 * (size_t)dimensions + 1, sizeof *rest);
    for (int64_t i = 0; i <= 3 * dimensions; i++)
        rest[i] = (int)*take(reader, CONTENTS_INTEGERS, 1);
    int error =
        datatype_darray((int)leading[0], (int)leading[1], (int)dimensions, sizes, rest, rest + dimensions,
                        rest + 2 * dimensions, rest[3 * dimensions], old, type, true);
    free(rest);
    return error;
}

static int repeat_blocks(struct contents_reader *reader, int combiner, struct datatype *const *old,
                         struct datatype **type) {
    int64_t count = *take(reader, reader->counts, 1);
    bool is_listed = combiner == MPI_COMBINER_INDEXED || combiner == MPI_COMBINER_HINDEXED ||
                     combiner == MPI_COMBINER_STRUCT;
    const int64_t *lengths = take(reader, reader->counts, is_listed ? count : 1);
    const int64_t *in_elements = reader->next[reader->counts], *in_bytes = reader->next[reader->addresses];
    switch (combiner) {
    case MPI_COMBINER_VECTOR:
        return datatype_vector(count, *lengths, *in_elements, *old, type, true);
    case MPI_COMBINER_HVECTOR:
        return datatype_hvector(count, *lengths, *in_bytes, *old, type, true);
    case MPI_COMBINER_INDEXED:
        return datatype_indexed(count, lengths, in_elements, *old, type, true);
    case MPI_COMBINER_HINDEXED:
        return datatype_hindexed(count, lengths, in_bytes, *old, type, true);
    case MPI_COMBINER_INDEXED_BLOCK:
        return datatype_indexed_block(count, *lengths, in_elements, *old, type, true);
    case MPI_COMBINER_HINDEXED_BLOCK:
        return datatype_hindexed_block(count, *lengths, in_bytes, *old, type, true);
    default:
        return datatype_struct(count, lengths, in_bytes, old, type, true);
    }
}

static NOINLINE int repeat_call(const struct type_contents *contents, struct datatype *const *old,
                                struct datatype **type) {
    struct contents_reader reader = reader_of(contents);
    const int64_t *bounds = reader.next[reader.addresses];
    switch (contents->combiner) {
    case MPI_COMBINER_DUP:
        return datatype_dup(*old, type);
    case MPI_COMBINER_CONTIGUOUS:
        return datatype_contiguous(*reader.next[reader.counts], *old, type, true);
    case MPI_COMBINER_RESIZED:
        return datatype_resized(*old, bounds[0], bounds[1], type, true);
    case MPI_COMBINER_SUBARRAY:
        return repeat_subarray(&reader, *old, type);
    case MPI_COMBINER_DARRAY:
        return repeat_darray(&reader, *old, type);
    default:
        return repeat_blocks(&reader, contents->combiner, old, type);
    }
}

static int make_basic(const struct rescaling *rescaling, struct datatype *basic, struct datatype **type) {
    int64_t size;
    TRY(rescaling->size_of(rescaling->context, basic, &size));
    struct datatype *made = *type = datatype_new();
    made->extent = size;
    made->alignment = 1;
    made->element = made;
    made->external_size = basic->external_size;
    datatype_set_loop(made, loop_of_run(0, size), &(struct build_errors){0});
    return MPI_SUCCESS;
}

/* NULL if it has not been rebuilt yet. The tree holds the reference. */
static struct datatype *find_rebuilt(struct rescaling *rescaling, struct datatype *original) {
    if (original->object.predefined && !original->size)
        return original;
    struct rebuilt key = {original, NULL}, **found = tfind(&key, &rescaling->done, compare_first_pointers);
    return found ? (*found)->rescaled : NULL;
}

static int64_t member_count(const struct datatype *type) {
    return !type->object.predefined ? type->contents->type_count : type->family == FAMILY_PAIR ? 2 : 0;
}

static struct datatype *member_of(const struct datatype *type, int64_t index) {
    return !type->object.predefined ? type->contents->types[index] : index ? type->index : type->value;
}

/* Its members have been rebuilt. */
static int rebuild_one(struct rescaling *rescaling, struct datatype *original) {
    struct rebuilt rebuilt = {original, NULL};
    struct datatype **members = memory_zeroed((size_t)member_count(original) + 1, sizeof(struct datatype *));
    for (int64_t i = 0; i < member_count(original); i++)
        members[i] = find_rebuilt(rescaling, member_of(original, i));
    int error;
    if (!original->object.predefined)
        error = repeat_call(original->contents, members, &rebuilt.rescaled);
    else if (original->family == FAMILY_PAIR)
        error = datatype_struct(2, (int64_t[]){1, 1}, (int64_t[]){0, members[0]->size}, members,
                                &rebuilt.rescaled, true);
    else
        error = make_basic(rescaling, original, &rebuilt.rescaled);
    free(members);
    if (!error && !tsearch(memory_copy(&rebuilt, sizeof rebuilt), &rescaling->done, compare_first_pointers))
        log_fatal("out of memory while rescaling a datatype");
    return error;
}

/* Rebuilds each type after its members, without recursing. */
static int rebuild(struct rescaling *rescaling, struct datatype *type) {
    struct unbuilt {
        struct datatype *type;
        int64_t next_member;
    } *path = NULL;
    uint32_t length = 0, capacity = 0;
    int error = MPI_SUCCESS;
    do {
        if (type && !find_rebuilt(rescaling, type)) {
            if (length == capacity)
                path = memory_grow(path, &capacity, length, sizeof *path);
            path[length++] = (struct unbuilt){type, 0};
        }
        struct unbuilt *top = length ? &path[length - 1] : NULL;
        type = top && top->next_member < member_count(top->type) ? member_of(top->type, top->next_member++)
                                                                 : NULL;
        if (top && !type)
            error = rebuild_one(rescaling, path[--length].type);
    } while (length && !error);
    free(path);
    return error;
}

static void rebuilt_free(void *rebuilt) {
    object_release(&((struct rebuilt *)rebuilt)->rescaled->object);
    free(rebuilt);
}

int datatype_rescale(struct datatype *type, basic_sizer *size_of, const void *context,
                     struct datatype **rescaled) {
    struct rescaling rescaling = {size_of, context, NULL};
    int error = rebuild(&rescaling, type);
    if (!error) {
        *rescaled = find_rebuilt(&rescaling, type);
        object_retain(&(*rescaled)->object);
    }
    tdestroy(rescaling.done, rebuilt_free);
    return error;
}
