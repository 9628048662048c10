/* The datatype calls one by one: decoding, names, attributes, limits and bad input. */
#include "check.h"

#include <complex.h>
#include <limits.h>
#include <wchar.h>

#define LENGTH(array) ((int)(sizeof(array) / sizeof((array)[0])))

static void check_shape(MPI_Datatype type, MPI_Count size, MPI_Count lb, MPI_Count extent) {
    MPI_Count got_size, got_lb, got_extent;
    CHECK_SUCCESS(MPI_Type_size_x(type, &got_size));
    CHECK_SUCCESS(MPI_Type_get_extent_x(type, &got_lb, &got_extent));
    CHECK_EQUAL(got_size, size);
    CHECK_EQUAL(got_lb, lb);
    CHECK_EQUAL(got_extent, extent);
}

static void check_name(MPI_Datatype type, const char *expected) {
    char name[MPI_MAX_OBJECT_NAME];
    int length;
    CHECK_SUCCESS(MPI_Type_get_name(type, name, &length));
    CHECK_TEXT(name, expected);
    CHECK_EQUAL(length, strlen(expected));
}

static void named_types(void) {
#define ROW(constant, c_type, external) \
    { constant, #constant, sizeof(c_type), external }
    const struct {
        MPI_Datatype type;
        const char *name;
        int size, external;
    } rows[] = {ROW(MPI_CHAR, char, 1),
                ROW(MPI_WCHAR, wchar_t, 2),
                ROW(MPI_LONG, long, 4),
                ROW(MPI_UNSIGNED_LONG, long, 4),
                ROW(MPI_LONG_LONG_INT, long long, 8),
                ROW(MPI_C_BOOL, bool, 1),
                ROW(MPI_LONG_DOUBLE, long double, 16),
                ROW(MPI_AINT, MPI_Aint, 8),
                ROW(MPI_PACKED, char, 1),
                ROW(MPI_C_LONG_DOUBLE_COMPLEX, long double complex, 32),
                ROW(MPI_2REAL, float[2], 8)};
    for (int i = 0; i < LENGTH(rows); i++) {
        MPI_Aint external;
        MPI_Datatype copy = rows[i].type;
        check_shape(copy, rows[i].size, 0, rows[i].size);
        check_name(copy, rows[i].name);
        MPI_Pack_external_size("external32", 3, copy, &external);
        CHECK_EQUAL(external, 3 * rows[i].external);
        CHECK_CLASS(MPI_Type_free(&copy), MPI_ERR_TYPE);
        CHECK(copy == rows[i].type);
    }
    check_shape(MPI_LONG_DOUBLE_INT, 20, 0, 32);
    check_name(MPI_DATATYPE_NULL, "MPI_DATATYPE_NULL");
}

/* `numbers` are the integers, the addresses and the large counts, each ended by INT_MIN. Frees the type. */
static void check_contents(MPI_Datatype type, int combiner, MPI_Count type_count, const int *numbers) {
    MPI_Count lengths[4], counts[16];
    MPI_Aint addresses[16];
    MPI_Datatype types[2];
    int integers[16], got, plain[3];
    CHECK_SUCCESS(MPI_Type_get_envelope_c(type, &lengths[0], &lengths[1], &lengths[2], &lengths[3], &got));
    CHECK_EQUAL(got, combiner);
    CHECK_EQUAL(lengths[3], type_count);
    int expected = lengths[2] ? MPI_ERR_TYPE : MPI_SUCCESS;
    CHECK_CLASS(MPI_Type_get_envelope(type, &plain[0], &plain[1], &plain[2], &got), expected);
    CHECK(expected || (plain[0] == lengths[0] && plain[1] == lengths[1] && plain[2] == lengths[3]));
    CHECK_CLASS(MPI_Type_get_contents(type, 16, 16, 2, integers, addresses, types), expected);
    CHECK_SUCCESS(MPI_Type_get_contents_c(type, 16, 16, 16, 2, integers, addresses, counts, types));
    for (int array = 0; array < 3; array++) {
        for (int i = 0; i < lengths[array]; i++)
            CHECK_EQUAL(array == 0 ? integers[i] : array == 1 ? addresses[i] : counts[i], *numbers++);
        CHECK_EQUAL(*numbers++, INT_MIN);
    }
    CHECK(type_count < 1 || types[0] == MPI_DOUBLE);
    CHECK(type_count < 2 || types[1] == MPI_SHORT);
    bool predefined = combiner == MPI_COMBINER_NAMED || combiner == MPI_COMBINER_VALUE_INDEX;
    CHECK_CLASS(MPI_Type_free(&type), predefined ? MPI_ERR_TYPE : MPI_SUCCESS);
}

#define END INT_MIN
#define DECODES(call, combiner, type_count, ...) \
    (CHECK_SUCCESS(call), check_contents(t, MPI_COMBINER_##combiner, type_count, (int[]){__VA_ARGS__}))

static void decoding(void) {
    MPI_Datatype t, d = MPI_DOUBLE, both[] = {MPI_DOUBLE, MPI_SHORT};
    int a[] = {5, 6}, b[] = {2, 3}, c[] = {1, 0}, grid[] = {2, 1}, order = MPI_ORDER_C;
    int how[] = {MPI_DISTRIBUTE_CYCLIC, MPI_DISTRIBUTE_CYCLIC};
    MPI_Aint at[] = {-8, 64};
    MPI_Count la[] = {5, 6}, lb[] = {2, 3}, lc[] = {1, 0};
    DECODES(MPI_Type_dup(d, &t), DUP, 1, END, END, END);
    DECODES(MPI_Type_contiguous(4, d, &t), CONTIGUOUS, 1, 4, END, END, END);
    DECODES(MPI_Type_contiguous_c(4, d, &t), CONTIGUOUS, 1, END, END, 4, END);
    DECODES(MPI_Type_vector(4, 2, -3, d, &t), VECTOR, 1, 4, 2, -3, END, END, END);
    DECODES(MPI_Type_vector_c(4, 2, -3, d, &t), VECTOR, 1, END, END, 4, 2, -3, END);
    DECODES(MPI_Type_create_hvector(4, 2, 24, d, &t), HVECTOR, 1, 4, 2, END, 24, END, END);
    DECODES(MPI_Type_create_hvector_c(4, 2, 24, d, &t), HVECTOR, 1, END, END, 4, 2, 24, END);
    DECODES(MPI_Type_indexed(2, b, a, d, &t), INDEXED, 1, 2, 2, 3, 5, 6, END, END, END);
    DECODES(MPI_Type_indexed(0, NULL, NULL, d, &t), INDEXED, 1, 0, END, END, END);
    DECODES(MPI_Type_indexed_c(2, lb, la, d, &t), INDEXED, 1, END, END, 2, 2, 3, 5, 6, END);
    DECODES(MPI_Type_create_hindexed(2, b, at, d, &t), HINDEXED, 1, 2, 2, 3, END, -8, 64, END, END);
    DECODES(MPI_Type_create_indexed_block(2, 7, a, d, &t), INDEXED_BLOCK, 1, 2, 7, 5, 6, END, END, END);
    DECODES(MPI_Type_create_hindexed_block(2, 7, at, d, &t), HINDEXED_BLOCK, 1, 2, 7, END, -8, 64, END, END);
    DECODES(MPI_Type_create_struct(2, b, at, both, &t), STRUCT, 2, 2, 2, 3, END, -8, 64, END, END);
    DECODES(MPI_Type_create_struct_c(2, lb, la, both, &t), STRUCT, 2, END, END, 2, 2, 3, 5, 6, END);
    DECODES(MPI_Type_create_resized(d, -1, 9, &t), RESIZED, 1, END, -1, 9, END, END);
    DECODES(MPI_Type_create_resized_c(d, -1, 9, &t), RESIZED, 1, END, END, -1, 9, END);
    DECODES(MPI_Type_create_subarray(2, a, b, c, order, d, &t), SUBARRAY, 1, 2, 5, 6, 2, 3, 1, 0, order, END,
            END, END);
    DECODES(MPI_Type_create_subarray_c(2, la, lb, lc, order, d, &t), SUBARRAY, 1, 2, order, END, END, 5, 6, 2,
            3, 1, 0, END);
    DECODES(MPI_Type_create_darray(2, 1, 2, a, how, b, grid, order, d, &t), DARRAY, 1, 2, 1, 2, 5, 6, how[0],
            how[1], 2, 3, 2, 1, order, END, END, END);
    DECODES(MPI_Type_create_darray_c(2, 1, 2, la, how, b, grid, order, d, &t), DARRAY, 1, 2, 1, 2, how[0],
            how[1], 2, 3, 2, 1, order, END, END, 5, 6, END);
    DECODES(MPI_Type_create_f90_integer(9, &t), F90_INTEGER, 0, 9, END, END, END);
    DECODES(MPI_Type_create_f90_real(7, MPI_UNDEFINED, &t), F90_REAL, 0, 7, MPI_UNDEFINED, END, END, END);
    DECODES(MPI_Type_create_f90_complex(7, 9, &t), F90_COMPLEX, 0, 7, 9, END, END, END);
    DECODES(MPI_Type_get_value_index(d, MPI_SHORT, &t), VALUE_INDEX, 2, END, END, END);
}

static void contents_outlive_their_handles(void) {
    MPI_Datatype inner, outer, again;
    int count;
    MPI_Type_vector(3, 1, 2, MPI_INT, &inner);
    MPI_Type_contiguous(2, inner, &outer);
    MPI_Datatype stale = inner;
    MPI_Type_free(&inner);
    CHECK_CLASS(MPI_Type_free(&stale), MPI_ERR_TYPE);
    CHECK_CLASS(MPI_Type_get_contents(outer, 0, 0, 1, NULL, NULL, &again), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Type_get_contents(MPI_INT, 1, 0, 1, &count, NULL, &again), MPI_ERR_TYPE);
    CHECK_SUCCESS(MPI_Type_get_contents(outer, 1, 0, 1, &count, NULL, &again));
    MPI_Type_free(&outer);
    check_shape(again, 12, 0, 20);
    CHECK_SUCCESS(MPI_Type_free(&again));
}

static void unnamed_types(void) {
    MPI_Datatype type, same;
    const int reals[][3] = {{6, 37, 4}, {7, 1, 8}, {MPI_UNDEFINED, 38, 8}, {16, 1, 16}, {33, 4931, 16}};
    for (int i = 0; i < LENGTH(reals); i++) {
        MPI_Type_create_f90_real(reals[i][0], reals[i][1], &type);
        MPI_Type_create_f90_real(reals[i][0], reals[i][1], &same);
        CHECK(type == same);
        check_shape(type, reals[i][2], 0, reals[i][2]);
        MPI_Type_create_f90_complex(reals[i][0], reals[i][1], &type);
        check_shape(type, 2L * reals[i][2], 0, 2L * reals[i][2]);
    }
    const int ranges[] = {2, 4, 9, 18, 38};
    for (int i = 0; i < LENGTH(ranges); i++) {
        MPI_Type_create_f90_integer(ranges[i], &type);
        check_shape(type, 1 << i, 0, 1 << i);
    }
    CHECK_CLASS(MPI_Type_create_f90_integer(39, &type), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Type_create_f90_real(34, 1, &type), MPI_ERR_ARG);
    CHECK(!MPI_Type_match_size(MPI_TYPECLASS_COMPLEX, 16, &type) && type == MPI_COMPLEX16);
    CHECK_CLASS(MPI_Type_match_size(MPI_TYPECLASS_REAL, 3, &type), MPI_ERR_ARG);
    CHECK(!MPI_Type_get_value_index(MPI_SHORT, MPI_INT, &type) && type == MPI_SHORT_INT);
    CHECK(!MPI_Type_get_value_index(MPI_INTEGER, MPI_INTEGER, &type) && type == MPI_2INTEGER);
    CHECK(!MPI_Type_get_value_index(MPI_FLOAT, MPI_FLOAT, &type) && type == MPI_DATATYPE_NULL);
    CHECK(!MPI_Type_get_value_index(MPI_COMPLEX, MPI_INT, &type) && type == MPI_DATATYPE_NULL);
    CHECK_CLASS(MPI_Type_get_value_index(MPI_DATATYPE_NULL, MPI_INT, &type), MPI_ERR_TYPE);
}

static int deletions, deletion_result;

static int count_deletion(MPI_Datatype type, int key, void *value, void *state) {
    (void)type, (void)key, (void)value, (void)state;
    deletions++;
    return deletion_result;
}

static void names_and_attributes(void) {
    MPI_Datatype type, copy;
    int key, found;
    void *value;
    MPI_Type_create_keyval(MPI_TYPE_DUP_FN, count_deletion, &key, NULL);
    MPI_Type_contiguous(2, MPI_INT, &type);
    check_name(type, "");
    MPI_Type_set_name(type, "two ints  ");
    check_name(type, "two ints");
    MPI_Type_set_attr(type, key, &key);
    MPI_Type_dup(type, &copy);
    check_name(copy, "");
    CHECK(!MPI_Type_get_attr(copy, key, &value, &found) && found && value == &key);
    MPI_Type_delete_attr(copy, key);
    CHECK(!MPI_Type_get_attr(copy, key, &value, &found) && !found && deletions == 1);
    MPIX_Type_set_attr_as_fortran(MPI_INT, key, (void *)42);
    CHECK(!MPI_Type_get_attr(MPI_INT, key, &value, &found) && *(MPI_Aint *)value == 42);
    CHECK(!MPIX_Type_get_attr_as_fortran(MPI_INT, key, &value, &found) && value == (void *)42);
    MPI_Type_delete_attr(MPI_INT, key);
    deletion_result = MPI_ERR_OTHER;
    CHECK_CLASS(MPI_Type_free(&type), MPI_ERR_OTHER);
    deletion_result = MPI_SUCCESS;
    CHECK_SUCCESS(MPI_Type_free(&type));
    CHECK_EQUAL(deletions, 4);
    MPI_Type_free(&copy);
    MPI_Type_free_keyval(&key);
}

/* Any of these would exhaust memory if its data were spelled out. */
static void huge_types_are_cheap(void) {
    const MPI_Count many = (MPI_Count)1 << 40, side = 1 << 19;
    MPI_Datatype type;
    MPI_Count count, bytes;
    MPI_Status status = {0};
    MPIX_Iov last;
    int small;
    MPI_Type_vector_c(many, 1, 3, MPI_SHORT_INT, &type);
    MPI_Type_commit(&type);
    check_shape(type, 6 * many, 0, 24 * many - 16);
    CHECK(!MPI_Type_size(type, &small) && small == MPI_UNDEFINED);
    CHECK(!MPI_Pack_size(1, type, MPI_COMM_SELF, &small) && small == MPI_UNDEFINED);
    MPI_Status_set_elements_c(&status, type, 2 * many - 1);
    CHECK(!MPI_Get_count_c(&status, MPI_BYTE, &count) && count == 6 * many - 4);
    CHECK(!MPI_Get_elements(&status, type, &small) && small == MPI_UNDEFINED);
    CHECK(!MPI_Get_elements_x(&status, type, &count) && count == 2 * many - 1);
    CHECK(!MPIX_Type_iov_len(type, -1, &count, &bytes) && count == 2 * many);
    CHECK(!MPIX_Type_iov(type, count - 1, &last, 1, &count) && count == 1);
    CHECK_EQUAL(last.iov_base, 24 * many - 20);
    MPI_Type_free(&type);
    int cyclic[] = {MPI_DISTRIBUTE_CYCLIC, MPI_DISTRIBUTE_CYCLIC, MPI_DISTRIBUTE_CYCLIC};
    MPI_Type_create_darray_c(8, 0, 3, (MPI_Count[]){side + 1, side + 1, side + 1}, cyclic, (int[]){2, 2, 2},
                             (int[]){2, 2, 2}, MPI_ORDER_C, MPI_INT, &type);
    MPI_Type_commit(&type);
    count = side / 2 + 1;
    check_shape(type, 4 * count * count * count, 0, 4 * (side + 1) * (side + 1) * (side + 1));
    MPI_Type_free(&type);
}

static void part_of_an_element_has_no_count(void) {
    MPI_Status status = {0};
    int count;
    MPI_Status_set_elements(&status, MPI_BYTE, 20);
    CHECK(!MPI_Get_elements(&status, MPI_DOUBLE_INT, &count) && count == 3);
    CHECK(!MPI_Get_count(&status, MPI_DOUBLE_INT, &count) && count == MPI_UNDEFINED);
    CHECK(!MPI_Get_elements(&status, MPI_DOUBLE, &count) && count == MPI_UNDEFINED);
}

static void overflow_is_an_error(void) {
    const MPI_Count half = (MPI_Count)1 << 62;
    MPI_Datatype big, type;
    MPI_Count size;
    MPI_Status status = {0};
    CHECK_SUCCESS(MPI_Type_contiguous_c(half, MPI_BYTE, &big));
    CHECK_CLASS(MPI_Type_contiguous(2, big, &type), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Type_vector(2, 1, 0, big, &type), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Type_vector_c(2, 1, half, MPI_INT, &type), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Type_create_hindexed_block(2, 1, (MPI_Aint[]){-half, half}, MPI_INT, &type), MPI_ERR_ARG);
    CHECK_CLASS(
        MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 1}, (MPI_Datatype[]){big, big}, &type),
        MPI_ERR_ARG);
    CHECK_CLASS(MPI_Type_create_resized(MPI_INT, half, half, &type), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Type_create_subarray(1, (int[]){4}, (int[]){1}, (int[]){0}, MPI_ORDER_C, big, &type),
                MPI_ERR_ARG);
    CHECK_CLASS(MPI_Pack_size_c(2, big, MPI_COMM_SELF, &size), MPI_ERR_COUNT);
    CHECK_CLASS(MPI_Status_set_elements_c(&status, MPI_INT, half), MPI_ERR_COUNT);
    MPI_Type_free(&big);
}

static void absolute_addresses(void) {
    static double far = 2.5;
    int near[2] = {7, 8}, position = 0;
    char packed[16];
    MPI_Aint at[2];
    MPI_Datatype type;
    MPI_Get_address(&far, &at[0]);
    MPI_Get_address(near, &at[1]);
    CHECK_EQUAL(MPI_Aint_diff(MPI_Aint_add(at[1], 4), at[1]), 4);
    MPI_Type_create_struct(2, (int[]){1, 2}, at, (MPI_Datatype[]){MPI_DOUBLE, MPI_INT}, &type);
    MPI_Type_commit(&type);
    CHECK_SUCCESS(MPI_Pack(MPI_BOTTOM, 1, type, packed, 16, &position, MPI_COMM_SELF));
    far = near[0] = near[1] = position = 0;
    CHECK_SUCCESS(MPI_Unpack(packed, 16, &position, MPI_BOTTOM, 1, type, MPI_COMM_SELF));
    CHECK(far == 2.5 && near[0] == 7 && near[1] == 8);
    MPI_Type_free(&type);
}

static void check_external(const void *value, MPI_Datatype type, const char *expected, int bytes) {
    char external[32] = {0}, back[32] = {0};
    int size;
    MPI_Aint position = 0;
    MPI_Type_size(type, &size);
    CHECK_SUCCESS(MPI_Pack_external("external32", value, 1, type, external, 32, &position));
    CHECK(position == bytes && memcmp(external, expected, (size_t)bytes) == 0);
    CHECK_SUCCESS(MPI_Unpack_external("external32", external, bytes, &(MPI_Aint){0}, back, 1, type));
    CHECK(memcmp(back, value, (size_t)size) == 0);
}

static void external32_formats(void) {
    static const long double fraction = -1.5L - 0x1p-63L;
    static const struct {
        long value;
        int index;
    } pair = {-2, 3};
    check_external(&(unsigned long){0xfffffffe}, MPI_UNSIGNED_LONG, "\xff\xff\xff\xfe", 4);
    check_external(&pair, MPI_LONG_INT, "\xff\xff\xff\xfe\0\0\0\3", 8);
    check_external(&(wchar_t){0xfb01}, MPI_WCHAR, "\xfb\x01", 2);
    check_external((float[]){1, -2}, MPI_C_FLOAT_COMPLEX, "\x3f\x80\0\0\xc0\0\0\0", 8);
    check_external(&fraction, MPI_LONG_DOUBLE, "\xbf\xff\x80\0\0\0\0\0\0\x02\0\0\0\0\0\0", 16);
    int truth;
    MPI_Aint position = 0;
    MPI_Unpack_external("external32", "\x10\0\0\0", 4, &(MPI_Aint){0}, &truth, 1, MPI_LOGICAL);
    CHECK_EQUAL(truth, 1);
    CHECK_CLASS(MPI_Pack_external("external32", &(long){1L << 31}, 1, MPI_LONG, &truth, 4, &position),
                MPI_ERR_CONVERSION);
    CHECK_EQUAL(position, 0);
}

static int darray(int size, int rank, int distribution, int argument, int processes) {
    MPI_Datatype type;
    return MPI_Type_create_darray(size, rank, 1, (int[]){10}, &distribution, &argument, &processes,
                                  MPI_ORDER_C, MPI_INT, &type);
}

static void bad_input(void) {
    MPI_Datatype type;
    int data[2] = {1, 2}, room[2] = {0}, position = 1;
    CHECK_CLASS(MPI_Pack(data, 2, MPI_INT, room, 8, &position, MPI_COMM_SELF), MPI_ERR_TRUNCATE);
    CHECK_CLASS(MPI_Unpack(data, 8, &position, room, 2, MPI_INT, MPI_COMM_SELF), MPI_ERR_TRUNCATE);
    CHECK(position == 1 && !room[0] && !room[1]);
    CHECK_CLASS(MPI_Pack(data, 1, MPI_INT, room, 0, &position, MPI_COMM_SELF), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Pack(data, 1, MPI_INT, NULL, 8, &position, MPI_COMM_SELF), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Type_contiguous(-1, MPI_INT, &type), MPI_ERR_COUNT);
    CHECK_CLASS(MPI_Type_indexed(2, (int[]){1, -1}, data, MPI_INT, &type), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Type_create_subarray(1, (int[]){4}, (int[]){3}, (int[]){2}, MPI_ORDER_C, MPI_INT, &type),
                MPI_ERR_ARG);
    CHECK_CLASS(MPI_Type_create_subarray(1, (int[]){4}, (int[]){1}, (int[]){0}, -5, MPI_INT, &type),
                MPI_ERR_ARG);
    CHECK_CLASS(MPI_Type_create_subarray(0, NULL, NULL, NULL, MPI_ORDER_C, MPI_INT, &type), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Type_match_size(-5, 4, &type), MPI_ERR_ARG);
    CHECK_CLASS(MPIX_Type_iov_len(MPI_INT, -2, &(MPI_Count){0}, &(MPI_Count){0}), MPI_ERR_ARG);
    CHECK_CLASS(darray(2, 0, -5, 1, 2), MPI_ERR_ARG);
    CHECK_CLASS(darray(0, 0, MPI_DISTRIBUTE_CYCLIC, 1, 0), MPI_ERR_ARG);
    CHECK_CLASS(darray(2, 2, MPI_DISTRIBUTE_BLOCK, 5, 2), MPI_ERR_RANK);
    CHECK_CLASS(darray(2, 0, MPI_DISTRIBUTE_BLOCK, 4, 2), MPI_ERR_ARG);
    CHECK_CLASS(darray(2, 0, MPI_DISTRIBUTE_CYCLIC, 0, 2), MPI_ERR_ARG);
    CHECK_CLASS(darray(2, 0, MPI_DISTRIBUTE_CYCLIC, 1, 3), MPI_ERR_ARG);
    CHECK_CLASS(darray(3, 0, MPI_DISTRIBUTE_CYCLIC, 1, 2), MPI_ERR_ARG);
    MPI_Type_contiguous(1, MPI_INT, &type);
    CHECK_CLASS(MPI_Pack(data, 1, type, room, 8, &position, MPI_COMM_SELF), MPI_ERR_TYPE);
    MPI_Type_free(&type);
}

#ifndef MPI_ABI_VERSION
static void removed_calls(void) {
    MPI_Datatype marked, twice, strided;
    MPI_Aint lb, ub, extent;
    MPI_Type_struct(3, (int[]){1, 1, 1}, (MPI_Aint[]){-3, 0, 6}, (MPI_Datatype[]){MPI_LB, MPI_INT, MPI_UB},
                    &marked);
    MPI_Type_hindexed(1, (int[]){2}, (MPI_Aint[]){0}, marked, &twice);
    MPI_Type_hvector(2, 1, -100, twice, &strided);
    CHECK(!MPI_Type_lb(strided, &lb) && !MPI_Type_ub(strided, &ub) && !MPI_Type_extent(strided, &extent));
    CHECK(lb == -103 && ub == 15 && extent == 118);
    CHECK(!MPI_Address(&ub, &lb) && lb == (MPI_Aint)&ub);
    MPI_Type_free(&marked), MPI_Type_free(&twice), MPI_Type_free(&strided);
}
#endif

int main(int argc, char **argv) {
    static const struct test_case cases[] = {
        CASE(named_types),
        CASE(decoding),
        CASE(contents_outlive_their_handles),
        CASE(unnamed_types),
        CASE(names_and_attributes),
        CASE(huge_types_are_cheap),
        CASE(part_of_an_element_has_no_count),
        CASE(overflow_is_an_error),
        CASE(absolute_addresses),
        CASE(external32_formats),
        CASE(bad_input),
#ifndef MPI_ABI_VERSION
        CASE(removed_calls),
#endif
    };
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    RUN_CASES(cases, argc, argv);
    return MPI_Finalize();
}
