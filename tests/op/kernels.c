/* What the public calls do not reach directly: each instruction set, three operands, and accumulation. */
#include "op/kernels.h"
#include "check.h"
#include "datatype/calls/calls.h"
#include "op/numbers.h"
#include "op/user.h"

#include <math.h>

/* The bytes are not NaNs, whose payloads depend on the order in which the compiler names the operands. */
static void check_like_portable(kernel *(*lookup)(enum op_code, enum primitive)) {
    enum { BYTES = 64 * 5 + 48 };
    struct random random = {1};
    char left[BYTES], right[BYTES], expected[BYTES], got[BYTES];
    for (int i = 0; i < BYTES; i++) {
        left[i] = (char)(i / 8 % 5 ? random_next(&random) & 0xbf : 0);
        right[i] = (char)(i / 8 % 3 ? random_next(&random) & 0xbf : 0);
    }
    for (enum op_code code = 0; code <= OP_BXOR; code++)
        for (enum primitive primitive = 0; primitive < PRIMITIVE_LIMIT; primitive++) {
            kernel *portable = kernel_portable(code, primitive), *other = lookup(code, primitive);
            CHECK(!portable == !other);
            if (!portable || !other)
                continue;
            portable(left, right, expected, BYTES);
            memcpy(got, left, BYTES);
            other(got, right, got, BYTES);
            CHECK(memcmp(got, expected, BYTES) == 0);
        }
}

static void instruction_sets_agree(void) {
    check_like_portable(kernel_portable);
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2"))
        check_like_portable(kernel_avx2);
    if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq"))
        check_like_portable(kernel_avx512);
#endif
}

/* Every number survives the round trip, and the point between two neighbours goes to the even one. */
static void check_rounding(float (*widen)(uint16_t), uint16_t (*narrow)(float), uint16_t infinity) {
    for (uint16_t bits = 0; bits < infinity; bits++) {
        float value = widen(bits),
              step = bits + 1 < infinity ? widen(bits + 1) - value : value - widen(bits - 1);
        float middle = value + step / 2;
        CHECK(step > 0 && narrow(value) == bits && narrow(-value) == (bits | 0x8000));
        CHECK(narrow(nextafterf(middle, 0)) == bits && narrow(nextafterf(middle, INFINITY)) == bits + 1);
        CHECK_EQUAL(narrow(middle), bits + bits % 2);
    }
    CHECK(widen(infinity) == INFINITY && narrow(INFINITY) == infinity && isnan(widen(narrow(NAN))));
}

static void sixteen_bit_formats_round_to_nearest_even(void) {
    CHECK(float_of_float16(0x3c00) == 1 && float_of_float16(1) == 0x1p-24F && float_of_bfloat16(0x3f80) == 1);
    check_rounding(float_of_float16, float16_of_float, 0x7c00);
    check_rounding(float_of_bfloat16, bfloat16_of_float, 0x7f80);
}

/* For a type of one int that lies before its element's address, with elements going backwards. */
static void subtract(void *in, void *inout, MPI_Count count, MPI_Datatype type, void *state) {
    (void)type, (void)state;
    for (MPI_Count i = 0; i < count; i++)
        ((int *)inout)[-2 * i - 1] = ((int *)in)[-2 * i - 1] - ((int *)inout)[-2 * i - 1];
}

static void check_three_operands(struct op *op, struct datatype *type, int sign) {
    enum { COUNT = 20000, INTS = 2 * COUNT };
    static int buffers[3][INTS];
    for (int out = 0; out < 3; out++) {
        for (int i = 0; i < INTS; i++)
            buffers[0][i] = 7 * i, buffers[1][i] = i + 1, buffers[2][i] = -1;
        op_reduce_into(op, buffers[0] + INTS, buffers[1] + INTS, buffers[out] + INTS, COUNT, type);
        for (int i = 0; i < INTS; i++)
            for (int k = 0; k < 3; k++)
                CHECK_EQUAL(buffers[k][i],
                            k == out && i % 2 ? 7 * i + sign * (i + 1) : ((int[]){7 * i, i + 1, -1})[k]);
    }
}

static void the_result_may_replace_either_operand(void) {
    struct datatype *shifted, *type;
    struct op *op;
    CHECK(!datatype_hindexed_block(1, 1, (int64_t[]){-4}, datatype_int, &shifted, false));
    CHECK(!datatype_resized(shifted, 0, -8, &type, false));
    CHECK(!op_create_with_state(subtract, NULL, 0, NULL, &op));
    check_three_operands(op, type, -1);
    check_three_operands(op_predefined(OP_SUM), type, 1);
    object_release(&op->object), object_release(&type->object), object_release(&shifted->object);
}

static void accumulating_leaves_padding_alone(void) {
    enum { COUNT = 1000 };
    static struct {
        uint64_t time;
        int rank, padding;
    } target[COUNT];
    static struct __attribute__((packed)) {
        uint64_t time;
        int rank;
    } packed[COUNT];
    struct datatype *pair;
    datatype_get_value_index(datatype_uint64, datatype_int, &pair);
    for (int i = 0; i < COUNT; i++) {
        target[i].time = (uint64_t)1 << 63, target[i].rank = 5, target[i].padding = i;
        packed[i].time = target[i].time + (uint64_t)(i % 3) - 1, packed[i].rank = i % 9;
    }
    struct cursor cursor = cursor_of(target, COUNT, pair);
    op_accumulate(op_predefined(OP_NO_OP), packed, &cursor, 12, pair);
    op_accumulate(op_predefined(OP_REPLACE), &packed[3], &cursor, 12, pair);
    op_accumulate(op_predefined(OP_MAXLOC), &packed[2], &cursor, cursor_left(&cursor), pair);
    CHECK(!cursor_left(&cursor) && target[0].rank == 5 && target[1].rank == 3);
    for (int i = 2; i < COUNT; i++) {
        CHECK_EQUAL(target[i].time, ((uint64_t)1 << 63) + (i % 3 == 2));
        CHECK_EQUAL(target[i].rank, i % 3 == 2 || (i % 3 == 1 && i % 9 < 5) ? i % 9 : 5);
        CHECK_EQUAL(target[i].padding, i);
    }
    int sums[] = {1, 2};
    cursor = cursor_of(sums, 2, datatype_int);
    op_accumulate(op_predefined(OP_SUM), (int[]){10, 20}, &cursor, sizeof sums, datatype_int);
    CHECK(sums[0] == 11 && sums[1] == 22 && !cursor_left(&cursor));
    CHECK(!op_check_accumulate(op_predefined(OP_REPLACE), pair) &&
          op_check_accumulate(op_predefined(OP_SUM), pair));
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {
        CASE(instruction_sets_agree), CASE(sixteen_bit_formats_round_to_nearest_even),
        CASE(the_result_may_replace_either_operand), CASE(accumulating_leaves_padding_alone)};
    RUN_CASES(cases, argc, argv);
    return 0;
}
