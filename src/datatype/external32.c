#include "datatype/external32.h"

#include "datatype/signature.h"
#include "object/error.h"

#include <float.h>
#include <inttypes.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "conversion reverses the bytes of every number");

enum { PIECE_BYTES = 4096, X87_SIGNIFICANT_BYTES = 10 };

struct conversion {
    const char *from;
    char *to;
    bool packs;
    int error;
};

ALWAYS_INLINE void reverse_one(char *to, const char *from, int size) {
    uint64_t bits = 0;
    memcpy(&bits, from, (size_t)size);
    bits = __builtin_bswap64(bits) >> (64 - 8 * size);
    memcpy(to, &bits, (size_t)size);
}

ALWAYS_INLINE void reverse_each(char *to, const char *from, int64_t bytes, int size) {
    for (int64_t at = 0; at < bytes; at += size)
        reverse_one(to + at, from + at, size);
}

static void reverse(char *to, const char *from, int64_t bytes, int size) {
    if (size == 1)
        memcpy(to, from, (size_t)bytes);
    else if (size == 2)
        reverse_each(to, from, bytes, 2);
    else if (size == 4)
        reverse_each(to, from, bytes, 4);
    else if (size == 8)
        reverse_each(to, from, bytes, 8);
    else
        for (int64_t at = 0; at < bytes; at += 8) /* 16 bytes: the halves change places too */
            reverse_one(to + at, from + (at ^ 8), 8);
}

static void long_doubles_convert(char *to, const char *from, int64_t bytes, bool packing) {
#if LDBL_MANT_DIG == 64
    for (int64_t at = 0; at < bytes; at += 16) {
        __extension__ __float128 quad;
        long double native;
        if (packing) {
            memcpy(&native, from + at, sizeof native);
            quad = native;
            reverse(to + at, (const char *)&quad, 16, 16);
        } else {
            reverse((char *)&quad, from + at, 16, 16);
            native = (long double)quad;
            memset(to + at, 0, 16);
            memcpy(to + at, &native, X87_SIGNIFICANT_BYTES);
        }
    }
#else
    (void)packing;
    reverse(to, from, bytes, 16);
#endif
}

/* The value of the low `size` bytes, as a number of the type's sign. */
static uint64_t extend(uint64_t bits, int64_t size, const struct datatype *basic) {
    int64_t spare = 64 - 8 * size;
    bool is_signed = basic->primitive < PRIMITIVE_UINT8;
    return is_signed ? (uint64_t)((int64_t)(bits << spare) >> spare) : bits << spare >> spare;
}

static void integers_narrow(struct conversion *conversion, const struct datatype *basic, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        uint64_t bits = 0;
        memcpy(&bits, conversion->from + i * basic->size, (size_t)basic->size);
        if (extend(bits, basic->external_size, basic) != extend(bits, basic->size, basic) &&
            !conversion->error)
            conversion->error =
                error_new(MPI_ERR_CONVERSION,
                          "the value %#" PRIx64 " does not fit the %d bytes that %s has in external32", bits,
                          basic->external_size, datatype_describe(basic));
        reverse(conversion->to + i * basic->external_size, (const char *)&bits, basic->external_size,
                basic->external_size);
    }
}

static void integers_widen(const struct conversion *conversion, const struct datatype *basic, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        uint64_t bits = 0;
        reverse((char *)&bits, conversion->from + i * basic->external_size, basic->external_size,
                basic->external_size);
        bits = extend(bits, basic->external_size, basic);
        memcpy(conversion->to + i * basic->size, &bits, (size_t)basic->size);
    }
}

/* Any bit set is true outside; compilers may look at only the lowest. */
static void logicals_unpack(const struct conversion *conversion, int64_t size, int64_t count) {
    memset(conversion->to, 0, (size_t)(count * size));
    for (int64_t at = 0; at < count * size; at++)
        if (conversion->from[at])
            conversion->to[at - at % size] = 1;
}

static void convert_basics(void *context, const struct datatype *basic, int64_t count) {
    struct conversion *conversion = context;
    bool packs = conversion->packs;
    if (basic->external_size != basic->size && packs)
        integers_narrow(conversion, basic, count);
    else if (basic->external_size != basic->size)
        integers_widen(conversion, basic, count);
    else if (basic->family == FAMILY_LOGICAL && !packs)
        logicals_unpack(conversion, basic->size, count);
    else if (basic->primitive == PRIMITIVE_LONG_DOUBLE)
        long_doubles_convert(conversion->to, conversion->from, count * basic->size, packs);
    else
        reverse(conversion->to, conversion->from, count * basic->size, primitive_size(basic->primitive));
    conversion->from += count * (packs ? basic->size : basic->external_size);
    conversion->to += count * (packs ? basic->external_size : basic->size);
}

/* The native bytes to convert next: whole basic elements that fit both a piece and the external `room`. */
static int64_t next_piece(const struct cursor *cursor, const struct datatype *type, int64_t room) {
    int64_t end = cursor->position + min64(cursor_left(cursor), PIECE_BYTES);
    int64_t done = signature_convert(type, cursor->position, MEASURE_BYTES, MEASURE_EXTERNAL32, NULL);
    int64_t most = signature_convert(type, end, MEASURE_BYTES, MEASURE_EXTERNAL32, NULL) - done;
    return signature_convert(type, done + min64(most, room), MEASURE_EXTERNAL32, MEASURE_BYTES, NULL) -
           cursor->position;
}

int external32_pack(struct cursor *cursor, const struct datatype *type, void *external, int64_t bytes,
                    int64_t *used) {
    char native[PIECE_BYTES];
    *used = 0;
    for (int64_t piece; (piece = next_piece(cursor, type, bytes - *used)) > 0;) {
        struct conversion conversion = {.from = native, .to = (char *)external + *used, .packs = true};
        cursor_pack(cursor, native, piece);
        signature_visit(type, cursor->position - piece, piece, convert_basics, &conversion);
        TRY(conversion.error);
        *used = conversion.to - (char *)external;
    }
    return MPI_SUCCESS;
}

int64_t external32_unpack(struct cursor *cursor, const struct datatype *type, const void *external,
                          int64_t bytes) {
    char native[PIECE_BYTES];
    int64_t used = 0;
    for (int64_t piece; (piece = next_piece(cursor, type, bytes - used)) > 0;) {
        struct conversion conversion = {.from = (const char *)external + used, .to = native};
        signature_visit(type, cursor->position, piece, convert_basics, &conversion);
        cursor_unpack(cursor, native, piece);
        used = conversion.from - (const char *)external;
    }
    return used;
}
