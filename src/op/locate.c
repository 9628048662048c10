/* MPI_MINLOC and MPI_MAXLOC. One loop serves every pair of formats, and is specialised for the common ones.
 */
#include "op/kernels.h"
#include "op/numbers.h"

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))
#define ORDER_AS(number) ORDER(LOAD(number, a), LOAD(number, b))

/* -1, 0 or 1. A NaN ties with everything. */
ALWAYS_INLINE int compare(enum primitive primitive, const char *a, const char *b) {
    switch (primitive) {
    case PRIMITIVE_INT8:
        return ORDER_AS(int8_t);
    case PRIMITIVE_INT16:
        return ORDER_AS(int16_t);
    case PRIMITIVE_INT32:
        return ORDER_AS(int32_t);
    case PRIMITIVE_INT64:
        return ORDER_AS(int64_t);
    case PRIMITIVE_INT128:
        return ORDER_AS(int128);
    case PRIMITIVE_UINT8:
        return ORDER_AS(uint8_t);
    case PRIMITIVE_UINT16:
        return ORDER_AS(uint16_t);
    case PRIMITIVE_UINT32:
        return ORDER_AS(uint32_t);
    case PRIMITIVE_UINT64:
        return ORDER_AS(uint64_t);
    case PRIMITIVE_FLOAT16:
        return ORDER(float_of_float16(LOAD(uint16_t, a)), float_of_float16(LOAD(uint16_t, b)));
    case PRIMITIVE_BFLOAT16:
        return ORDER(float_of_bfloat16(LOAD(uint16_t, a)), float_of_bfloat16(LOAD(uint16_t, b)));
    case PRIMITIVE_FLOAT32:
        return ORDER_AS(float);
    case PRIMITIVE_FLOAT64:
        return ORDER_AS(double);
    case PRIMITIVE_LONG_DOUBLE:
        return ORDER_AS(long double);
    default:
        return ORDER_AS(float128);
    }
}

struct pairs {
    const char *left, *right;
    char *out;
    int64_t count, stride, index_offset;
    int better; /* what `compare` returns when the left value wins */
};

ALWAYS_INLINE void locate(struct pairs pairs, enum primitive value, enum primitive index) {
    for (int64_t at = 0; at < pairs.count * pairs.stride; at += pairs.stride) {
        const char *left = pairs.left + at, *right = pairs.right + at;
        int order = compare(value, left, right) * pairs.better;
        if (!order)
            order = compare(index, right + pairs.index_offset, left + pairs.index_offset);
        const char *winner = order > 0 ? left : right;
        memmove(pairs.out + at, winner, (size_t)primitive_size(value));
        memmove(pairs.out + at + pairs.index_offset, winner + pairs.index_offset,
                (size_t)primitive_size(index));
    }
}

void kernel_locate(enum op_code code, const char *left, const char *right, char *out, int64_t count,
                   const struct datatype *pair, bool packed) {
    struct pairs pairs = {.left = left, .right = right, .out = out, .count = count};
    pairs.stride = packed ? pair->size : pair->extent;
    pairs.index_offset = packed ? pair->value->size : pair->index_offset;
    pairs.better = code == OP_MAXLOC ? 1 : -1;
    enum primitive value = pair->value->primitive, index = pair->index->primitive;
    if (index == PRIMITIVE_INT32 && value == PRIMITIVE_FLOAT64)
        locate(pairs, PRIMITIVE_FLOAT64, PRIMITIVE_INT32);
    else if (index == PRIMITIVE_INT32 && value == PRIMITIVE_FLOAT32)
        locate(pairs, PRIMITIVE_FLOAT32, PRIMITIVE_INT32);
    else if (index == PRIMITIVE_INT32 && value == PRIMITIVE_INT32)
        locate(pairs, PRIMITIVE_INT32, PRIMITIVE_INT32);
    else if (index == PRIMITIVE_INT32 && value == PRIMITIVE_INT64)
        locate(pairs, PRIMITIVE_INT64, PRIMITIVE_INT32);
    else if (index == PRIMITIVE_INT32 && value == PRIMITIVE_UINT64)
        locate(pairs, PRIMITIVE_UINT64, PRIMITIVE_INT32);
    else
        locate(pairs, value, index);
}
