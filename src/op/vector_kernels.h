/* The kernels for numbers that vector registers hold. Included once per instruction set, by a file that
 * defines VECTOR_BYTES, VECTOR_TARGET and VECTOR_LOOKUP. Vectors are explicit, so they do not depend on the
 * optimiser. Integers add and multiply as unsigned, which wraps and serves both signs. */
#include "op/kernels.h"

/* Comparing vectors gives a mask of all ones or all zeros per lane. */
#define PICK(mask) (vector)(((mask) & (__typeof__(mask))a) | (~(mask) & (__typeof__(mask))b))
#define TRUTH(mask) (vector)(-(mask))

#define STEPS(number, width, expression)                             \
    for (; at + (int64_t)(width) <= bytes; at += (int64_t)(width)) { \
        typedef number vector __attribute__((vector_size(width)));   \
        vector a, b;                                                 \
        memcpy(&a, left + at, width);                                \
        memcpy(&b, right + at, width);                               \
        a = expression;                                              \
        memcpy(out + at, &a, width);                                 \
    }

#define KERNEL(name, number, expression)                                                            \
    VECTOR_TARGET static void name(const char *left, const char *right, char *out, int64_t bytes) { \
        int64_t at = 0;                                                                             \
        STEPS(number, VECTOR_BYTES, expression)                                                     \
        STEPS(number, sizeof(number), expression)                                                   \
    }

#define ORDER_KERNELS(suffix, number)         \
    KERNEL(min_##suffix, number, PICK(a < b)) \
    KERNEL(max_##suffix, number, PICK(a > b))

#define NUMBER_KERNELS(suffix, number)     \
    KERNEL(sum_##suffix, number, a + b)    \
    KERNEL(prod_##suffix, number, (a * b)) \
    ORDER_KERNELS(suffix, number)

#define INTEGER_KERNELS(bits)                                       \
    NUMBER_KERNELS(u##bits, uint##bits##_t)                         \
    ORDER_KERNELS(i##bits, int##bits##_t)                           \
    KERNEL(land_##bits, uint##bits##_t, TRUTH((a != 0) & (b != 0))) \
    KERNEL(lor_##bits, uint##bits##_t, TRUTH((a | b) != 0))         \
    KERNEL(lxor_##bits, uint##bits##_t, TRUTH((a != 0) ^ (b != 0)))

INTEGER_KERNELS(8)
INTEGER_KERNELS(16)
INTEGER_KERNELS(32)
INTEGER_KERNELS(64)
NUMBER_KERNELS(f32, float)
NUMBER_KERNELS(f64, double)
KERNEL(band, uint8_t, (a & b))
KERNEL(bor, uint8_t, a | b)
KERNEL(bxor, uint8_t, a ^ b)

#define INTEGER_ROW(sign, bits) \
    { sum_u##bits, prod_u##bits, min_##sign##bits, max_##sign##bits, land_##bits, lor_##bits, lxor_##bits }

kernel *VECTOR_LOOKUP(enum op_code code, enum primitive primitive) {
    static kernel *const table[PRIMITIVE_LIMIT][OP_BAND] = {
        [PRIMITIVE_INT8] = INTEGER_ROW(i, 8),
        [PRIMITIVE_INT16] = INTEGER_ROW(i, 16),
        [PRIMITIVE_INT32] = INTEGER_ROW(i, 32),
        [PRIMITIVE_INT64] = INTEGER_ROW(i, 64),
        [PRIMITIVE_UINT8] = INTEGER_ROW(u, 8),
        [PRIMITIVE_UINT16] = INTEGER_ROW(u, 16),
        [PRIMITIVE_UINT32] = INTEGER_ROW(u, 32),
        [PRIMITIVE_UINT64] = INTEGER_ROW(u, 64),
        [PRIMITIVE_FLOAT32] = {sum_f32, prod_f32, min_f32, max_f32},
        [PRIMITIVE_FLOAT64] = {sum_f64, prod_f64, min_f64, max_f64},
    };
    if (code < OP_BAND)
        return table[primitive][code];
    return code == OP_BAND ? band : code == OP_BOR ? bor : bxor;
}
