/* MPI_MINLOC and MPI_MAXLOC. One loop serves all formats, and is specialised for the common ones. */
#include "op/kernels.h"
#include "op/numbers.h"

typedef bool comparison(const char *a, const char *b);

#define LESS(name, stored, widen)                               \
    static bool name(const char *a, const char *b) {            \
        return widen(LOAD(stored, a)) < widen(LOAD(stored, b)); \
    }

LESS(less_i8, int8_t, SAME)
LESS(less_i16, int16_t, SAME)
LESS(less_i32, int32_t, SAME)
LESS(less_i64, int64_t, SAME)
LESS(less_i128, int128, SAME)
LESS(less_u8, uint8_t, SAME)
LESS(less_u16, uint16_t, SAME)
LESS(less_u32, uint32_t, SAME)
LESS(less_u64, uint64_t, SAME)
LESS(less_f16, uint16_t, float_of_float16)
LESS(less_bf16, uint16_t, float_of_bfloat16)
LESS(less_f32, float, SAME)
LESS(less_f64, double, SAME)
LESS(less_long_double, long double, SAME)
LESS(less_f128, float128, SAME)

/* In the order of enum primitive. */
static comparison *const less[PRIMITIVE_LIMIT] = {
    less_i8,  less_i16, less_i32,  less_i64, less_i128, less_u8,          less_u16,  less_u32,
    less_u64, less_f16, less_bf16, less_f32, less_f64,  less_long_double, less_f128,
};

struct pair_operands {
    const char *left, *right;
    char *out;
    int64_t count, stride, index_offset;
    bool largest_wins;
};

/* A NaN ties with everything. */
ALWAYS_INLINE void reduce_pairs(struct pair_operands pairs, enum primitive value, enum primitive index) {
    const char *wins_if_less = pairs.largest_wins ? pairs.right : pairs.left;
    const char *other = pairs.largest_wins ? pairs.left : pairs.right;
    for (int64_t at = 0, end = pairs.count * pairs.stride; at < end; at += pairs.stride) {
        int64_t index_at = at + pairs.index_offset;
        bool left_wins = less[value](wins_if_less + at, other + at) ||
                         (!less[value](other + at, wins_if_less + at) &&
                          less[index](pairs.left + index_at, pairs.right + index_at));
        const char *winner = left_wins ? pairs.left : pairs.right;
        if (winner == pairs.out)
            continue;
        memcpy(pairs.out + at, winner + at, (size_t)primitive_size(value));
        memcpy(pairs.out + index_at, winner + index_at, (size_t)primitive_size(index));
    }
}

void kernel_minloc_maxloc(enum op_code code, const char *left, const char *right, char *out, int64_t count,
                          const struct datatype *pair, bool packed) {
    struct pair_operands pairs = {.left = left, .right = right, .out = out, .count = count};
    pairs.stride = packed ? pair->size : pair->extent;
    pairs.index_offset = packed ? pair->value->size : pair->index_offset;
    pairs.largest_wins = code == OP_MAXLOC;
    enum primitive value = pair->value->primitive, index = pair->index->primitive;
    if (index == PRIMITIVE_INT32 && value == PRIMITIVE_FLOAT64)
        reduce_pairs(pairs, PRIMITIVE_FLOAT64, PRIMITIVE_INT32);
    else if (index == PRIMITIVE_INT32 && value == PRIMITIVE_FLOAT32)
        reduce_pairs(pairs, PRIMITIVE_FLOAT32, PRIMITIVE_INT32);
    else if (index == PRIMITIVE_INT32 && value == PRIMITIVE_INT32)
        reduce_pairs(pairs, PRIMITIVE_INT32, PRIMITIVE_INT32);
    else if (index == PRIMITIVE_INT32 && value == PRIMITIVE_INT64)
        reduce_pairs(pairs, PRIMITIVE_INT64, PRIMITIVE_INT32);
    else if (index == PRIMITIVE_INT32 && value == PRIMITIVE_UINT64)
        reduce_pairs(pairs, PRIMITIVE_UINT64, PRIMITIVE_INT32);
    else
        reduce_pairs(pairs, value, index);
}
