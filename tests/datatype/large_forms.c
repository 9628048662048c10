/* The _c and _x forms of the datatype and status calls, with values that do not fit 32 bits. */
#include "check.h"

static const MPI_Count big = (MPI_Count)1 << 33;

static void check_shape(MPI_Datatype type, MPI_Count bytes, MPI_Count lower, MPI_Count span) {
    MPI_Count size, lb, extent;
    MPI_Aint address_lb, address_extent;
    MPI_Type_size_c(type, &size);
    CHECK_EQUAL(size, bytes);
    MPI_Type_get_true_extent_x(type, &lb, &extent);
    CHECK_EQUAL(lb, lower);
    CHECK_EQUAL(extent, span);
    MPI_Type_get_true_extent(type, &address_lb, &address_extent);
    CHECK_EQUAL(address_lb, lower);
    CHECK_EQUAL(address_extent, span);
    MPI_Type_free(&type);
}

static void indexed_types(void) {
    const MPI_Count lengths[] = {big, 1}, places[] = {-big, 4 * big};
    MPI_Datatype type;
    MPI_Type_create_hindexed_c(2, lengths, places, MPI_SHORT, &type);
    check_shape(type, 2 * big + 2, -big, 5 * big + 2);
    MPI_Type_create_hindexed_block_c(2, big, places, MPI_SHORT, &type);
    check_shape(type, 4 * big, -big, 7 * big);
    MPI_Type_create_indexed_block_c(2, big, places, MPI_SHORT, &type);
    check_shape(type, 4 * big, -2 * big, 12 * big);
}

static void packing(void) {
    const short values[] = {0x0102, 0x0304};
    short unpacked[2] = {0};
    unsigned char packed[9];
    MPI_Count position = 1, bytes;
    MPI_Pack_c(values, 2, MPI_SHORT, packed, sizeof packed, &position, MPI_COMM_SELF);
    CHECK_EQUAL(position, 5);
    MPI_Pack_external_c("external32", values, 2, MPI_SHORT, packed, sizeof packed, &position);
    CHECK_EQUAL(position, 9);
    CHECK(memcmp(packed + 5, "\1\2\3\4", 4) == 0);

    position = 1;
    MPI_Unpack_c(packed, sizeof packed, &position, unpacked, 2, MPI_SHORT, MPI_COMM_SELF);
    CHECK(memcmp(unpacked, values, sizeof values) == 0);
    memset(unpacked, 0, sizeof unpacked);
    MPI_Unpack_external_c("external32", packed, sizeof packed, &position, unpacked, 2, MPI_SHORT);
    CHECK(memcmp(unpacked, values, sizeof values) == 0);
    CHECK_EQUAL(position, 9);

    MPI_Pack_external_size_c("external32", big, MPI_LONG, &bytes);
    CHECK_EQUAL(bytes, 4 * big);
}

static void a_status_keeps_its_fields_apart(void) {
    MPI_Status status = {0};
    MPI_Count elements;
    int source, tag, error;
    MPI_Status_set_source(&status, 11);
    MPI_Status_set_tag(&status, 12);
    MPI_Status_set_error(&status, MPI_ERR_IO);
    MPI_Status_set_elements_x(&status, MPI_DOUBLE, big + 1);
    MPI_Status_get_source(&status, &source);
    MPI_Status_get_tag(&status, &tag);
    MPI_Status_get_error(&status, &error);
    MPI_Get_elements_c(&status, MPI_DOUBLE, &elements);
    CHECK(source == 11 && status.MPI_SOURCE == 11);
    CHECK(tag == 12 && status.MPI_TAG == 12);
    CHECK(error == MPI_ERR_IO && status.MPI_ERROR == MPI_ERR_IO);
    CHECK_EQUAL(elements, big + 1);
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {CASE(indexed_types), CASE(packing),
                                             CASE(a_status_keeps_its_fields_apart)};
    MPI_Init(&argc, &argv);
    RUN_CASES(cases, argc, argv);
    return MPI_Finalize();
}
