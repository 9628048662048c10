#include "io/representation.h"

#include "base/memory.h"
#include "base/text.h"
#include "datatype/calls/calls.h"
#include "datatype/external32.h"
#include "datatype/signature.h"
#include "object/error.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <strings.h>

static const struct representation external32 = {.name = "external32"};
static const struct representation internal = {.name = "internal", .next = &external32};
static const struct representation native = {.name = "native", .next = &internal};

const struct representation *const representation_native = &native;

static const struct representation *_Atomic newest = &native;

/* The built-in names are also taken in capitals, as MPICH does. */
static const struct representation *look_up(const struct representation *list, const char *name) {
    while (list && (list->extent ? strcmp(list->name, name) : strcasecmp(list->name, name)) != 0)
        list = list->next;
    return list;
}

int representation_find(const char *name, const struct representation **representation) {
    *representation = look_up(load_acquire(&newest), name);
    if (!*representation)
        return error_new(MPI_ERR_UNSUPPORTED_DATAREP,
                         "datarep \"%.128s\" is not native, internal, external32 or a registered one", name);
    return MPI_SUCCESS;
}

int64_t representation_fingerprint(const struct representation *representation) {
    return (int64_t)text_hash(representation == &internal ? native.name : representation->name);
}

static int add(const struct representation *model) {
    size_t length = strlen(model->name);
    if (!length || length >= MPI_MAX_DATAREP_STRING)
        return error_new(MPI_ERR_ARG, "datarep has %zu characters, but must have from 1 to %d", length,
                         MPI_MAX_DATAREP_STRING - 1);
    struct representation *added = memory_alloc(sizeof *added + length + 1);
    *added = *model;
    added->name = memcpy(added + 1, model->name, length + 1);
    added->next = load_acquire(&newest);
    while (!look_up(added->next, model->name))
        if (atomic_compare_exchange_strong(&newest, &added->next, added))
            return MPI_SUCCESS;
    free(added);
    return error_new(MPI_ERR_DUP_DATAREP, "datarep \"%s\" is defined already", model->name);
}

int representation_register(const char *name, MPI_Datarep_conversion_function *read,
                            MPI_Datarep_conversion_function *write, MPI_Datarep_extent_function *extent,
                            void *state) {
    return add(&(struct representation){name, .extent = extent, .convert = {read, write}, .state = state});
}

int representation_register_large(const char *name, MPI_Datarep_conversion_function_c *read,
                                  MPI_Datarep_conversion_function_c *write,
                                  MPI_Datarep_extent_function *extent, void *state) {
    return add(
        &(struct representation){name, .extent = extent, .convert_large = {read, write}, .state = state});
}

static MPI_Datatype handle_of(const struct datatype *type) {
    return handle_as(MPI_Datatype, object_handle(&type->object));
}

static int size_in_file(const void *context, struct datatype *basic, int64_t *size) {
    const struct representation *representation = context;
    MPI_Aint extent = basic->external_size;
    int code =
        representation->extent ? representation->extent(handle_of(basic), &extent, representation->state) : 0;
    if (code)
        return error_new(MPI_ERR_CONVERSION, "the extent function of \"%s\" returned %d for %s",
                         representation->name, code, datatype_describe(basic));
    if (extent <= 0)
        return error_new(extent == MPI_UNDEFINED ? MPI_ERR_VALUE_TOO_LARGE : MPI_ERR_CONVERSION,
                         "the extent function of \"%s\" gave %" PRId64 " bytes for %s", representation->name,
                         (int64_t)extent, datatype_describe(basic));
    *size = extent;
    return MPI_SUCCESS;
}

int representation_lay_out(const struct representation *representation, struct datatype *type,
                           struct datatype **stored) {
    if (representation == &external32 || representation->extent)
        return datatype_rescale(type, size_in_file, representation, stored);
    object_retain(&type->object);
    *stored = type;
    return MPI_SUCCESS;
}

static void *host_buffer(const struct converted *converted) {
    return converted->type->original ? converted->staged.buffer : converted->buffer;
}

static int call_users_conversion(const struct converted *converted, int64_t elements) {
    const struct representation *representation = converted->representation;
    MPI_Datarep_conversion_function *plain = representation->convert[converted->writes];
    MPI_Datarep_conversion_function_c *large = representation->convert_large[converted->writes];
    MPI_Datatype type = handle_of(converted->type);
    for (int64_t done = 0, count; done < elements; done += count) {
        char *stored = converted->copy +
                       signature_convert(converted->stored, done, MEASURE_ELEMENTS, MEASURE_BYTES, NULL);
        count = min64(elements - done, plain ? INT_MAX : INT64_MAX);
        int code = plain
                       ? plain(host_buffer(converted), type, (int)count, stored, done, representation->state)
                       : large(host_buffer(converted), type, count, stored, done, representation->state);
        if (code)
            return error_new(MPI_ERR_CONVERSION, "the %s conversion function of \"%s\" returned %d",
                             converted->writes ? "write" : "read", representation->name, code);
    }
    return MPI_SUCCESS;
}

static int64_t elements_in(const struct converted *converted, int64_t stored_bytes) {
    return signature_convert(converted->stored, stored_bytes, MEASURE_BYTES, MEASURE_ELEMENTS, NULL);
}

/* Between the user's buffer and the first `bytes` of the copy. */
static int convert(const struct converted *converted, int64_t bytes) {
    if (converted->representation->extent)
        return call_users_conversion(converted, elements_in(converted, bytes));
    struct cursor user =
        cursor_of(host_buffer(converted), converted->count, datatype_original(converted->type));
    if (converted->writes)
        return external32_pack(&user, converted->type, converted->copy, bytes, &(int64_t){0});
    external32_unpack(&user, converted->type, converted->copy, bytes);
    return MPI_SUCCESS;
}

static int make_copy(struct converted *converted) {
    int64_t bytes;
    TRY(representation_lay_out(converted->representation, datatype_original(converted->type),
                               &converted->stored));
    if (__builtin_mul_overflow(converted->count, converted->stored->size, &bytes) ||
        !(converted->copy = malloc((size_t)bytes)))
        return error_new(MPI_ERR_NO_MEM, "there is no memory for a copy of the data in \"%s\"",
                         converted->representation->name);
    if (converted->type->original)
        TRY(staging_buffer_open(&converted->staged, converted->buffer, converted->count, converted->type));
    if (converted->writes)
        TRY(convert(converted, bytes));
    converted->data = cursor_of_bytes(converted->copy, bytes);
    return MPI_SUCCESS;
}

int converted_start(struct converted *converted) {
    const struct representation *representation = converted->representation;
    object_retain(&converted->type->object);
    bool converts = representation == &external32 || representation->convert[converted->writes] ||
                    representation->convert_large[converted->writes];
    if (converts && converted->count && converted->type->size)
        return make_copy(converted);
    converted->data = cursor_of(converted->buffer, converted->count, converted->type);
    return MPI_SUCCESS;
}

int converted_deliver(const struct converted *converted, int64_t *bytes) {
    if (!converted->copy)
        return MPI_SUCCESS;
    int error = converted->writes ? MPI_SUCCESS : convert(converted, *bytes);
    if (!error && !converted->writes && *bytes)
        error = staging_buffer_write_back(&converted->staged);
    int64_t elements = error ? 0 : elements_in(converted, *bytes);
    *bytes = signature_convert(converted->type, elements, MEASURE_ELEMENTS, MEASURE_BYTES, NULL);
    return error;
}

void converted_end(struct converted *converted) {
    staging_buffer_close(&converted->staged);
    free(converted->copy);
    if (converted->stored)
        object_release(&converted->stored->object);
    object_release(&converted->type->object);
}
