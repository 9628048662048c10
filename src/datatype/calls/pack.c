/* MPI_Pack and its kin. Packed data is the bare bytes, with no header, as they travel in a message. */
#include "datatype/calls/calls.h"
#include "datatype/device_copy.h"
#include "datatype/external32.h"
#include "object/error.h"
#include "object/tolerate.h"

#include <inttypes.h>

int datatype_packed_size(int64_t count, const struct datatype *type, enum measure measure, int64_t *size) {
    int64_t bytes;
    if (__builtin_mul_overflow(count, type->size, &bytes))
        return error_new(MPI_ERR_COUNT, "%" PRId64 " elements of %" PRId64 " bytes do not fit in 64 bits",
                         count, type->size);
    *size = measure == MEASURE_BYTES ? bytes : count * signature_measure(type, measure);
    return MPI_SUCCESS;
}

/* Checks that `count` elements fit in the packed buffer from `position` on, and gives their size there. */
static int room_check(const void *packed, int64_t room, int64_t position, int64_t count,
                      const struct datatype *type, enum measure measure, int64_t *size) {
    TRY(datatype_packed_size(count, type, measure, size));
    if (position > room && *size == 0) {
        tolerate("position is %" PRId64 ", beyond the packed buffer of %" PRId64 " bytes", position, room);
        return MPI_SUCCESS;
    }
    if (position < 0 || position > room)
        return error_new(MPI_ERR_ARG,
                         "position is %" PRId64 ", outside the packed buffer of %" PRId64 " bytes", position,
                         room);
    if (*size > room - position)
        return error_new(MPI_ERR_TRUNCATE,
                         "the data takes %" PRId64 " bytes, but the packed buffer has only %" PRId64
                         " after position %" PRId64,
                         *size, room - position, position);
    if (*size && !packed)
        return error_new(MPI_ERR_ARG, "the packed buffer is a null pointer");
    return MPI_SUCCESS;
}

int datatype_pack(bool packs, const void *buffer, int64_t count, struct datatype *type, const void *packed,
                  int64_t room, int64_t *position) {
    int64_t size = 0;
    TRY(room_check(packed, room, *position, count, type, MEASURE_BYTES, &size));
    struct cursor data = cursor_of(buffer, count, type);
    struct cursor bytes = cursor_of_bytes(address_add(packed, *position), size);
    if (unlikely(type->original)) { /* the packed buffer may be on a device too */
        struct device_cursor user = cursor_locate(data), other = cursor_locate_any(bytes);
        TRY(packs ? device_cursor_copy(other, user, size) : device_cursor_copy(user, other, size));
    } else if (packs) {
        cursor_pack(&data, bytes.base, size);
    } else {
        cursor_unpack(&data, bytes.base, size);
    }
    *position += size;
    return MPI_SUCCESS;
}

/* As in MPICH, any name stands for external32. */
static void representation_check(const char *representation) {
    if (!representation || strcmp(representation, "external32") != 0)
        tolerate("datarep is \"%.64s\", and is taken as \"external32\"",
                 representation ? representation : "");
}

static int convert(bool packs, const void *buffer, int64_t count, struct datatype *type, void *packed,
                   int64_t size) {
    struct cursor cursor = cursor_of(buffer, count, type);
    if (packs)
        return external32_pack(&cursor, type, packed, size, &size);
    external32_unpack(&cursor, type, packed, size);
    return MPI_SUCCESS;
}

/* The host converts, between copies of whichever buffers are on a device. */
static int convert_anywhere(bool packs, const void *buffer, int64_t count, struct datatype *type,
                            void *packed, int64_t size) {
    if (likely(!type->original))
        return convert(packs, buffer, count, type, packed, size);
    struct datatype *bytes = device_type_new(datatype_byte);
    struct staging_buffer native = {0}, external = {0};
    int error = staging_buffer_open(&native, buffer, count, type);
    if (!error && !(error = staging_buffer_open(&external, packed, size, bytes)) &&
        !(error = convert(packs, native.buffer, count, type->original, external.buffer, size)))
        error = staging_buffer_write_back(packs ? &external : &native);
    staging_buffer_close(&native);
    staging_buffer_close(&external);
    object_release(&bytes->object);
    return error;
}

int datatype_pack_external(bool packs, const char *representation, const void *buffer, int64_t count,
                           struct datatype *type, const void *packed, int64_t room, int64_t *position) {
    int64_t size = 0;
    representation_check(representation);
    TRY(room_check(packed, room, *position, count, type, MEASURE_EXTERNAL32, &size));
    TRY(convert_anywhere(packs, buffer, count, type, address_add(packed, *position), size));
    *position += size;
    return MPI_SUCCESS;
}

int datatype_pack_external_size(const char *representation, int64_t count, struct datatype *type,
                                int64_t *size) {
    representation_check(representation);
    return datatype_packed_size(count, type, MEASURE_EXTERNAL32, size);
}
