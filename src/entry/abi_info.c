/* The queries of the chapter on the ABI. */
#include "datatype/datatype.h"
#include "entry/calls.h"
#include "object/error.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { LARGEST_LOGICAL = 16 };

static const struct {
    const char *key;
    MPI_Datatype type;
} default_kinds[] = {
    {"mpi_logical_size", MPI_LOGICAL},
    {"mpi_integer_size", MPI_INTEGER},
    {"mpi_real_size", MPI_REAL},
    {"mpi_double_precision_size", MPI_DOUBLE_PRECISION},
};

static const char optional_kinds[][16] = {
    "logical1", "logical2", "logical4",  "logical8",  "logical16",      "integer1", "integer2",
    "integer4", "integer8", "integer16", "real2",     "real4",          "real8",    "real16",
    "complex4", "complex8", "complex16", "complex32", "double_complex",
};

int abi_get_info(struct info **info) {
    *info = info_new();
    info_put_number(*info, "mpi_aint_size", sizeof(MPI_Aint));
    info_put_number(*info, "mpi_count_size", sizeof(MPI_Count));
    info_put_number(*info, "mpi_offset_size", sizeof(MPI_Offset));
    return MPI_SUCCESS;
}

int abi_get_fortran_info(struct info **info) {
    *info = info_new();
    for (size_t i = 0; i < count_of(default_kinds); i++)
        info_put_number(*info, default_kinds[i].key, datatype_from_handle(default_kinds[i].type)->size);
    for (size_t i = 0; i < count_of(optional_kinds); i++) {
        char key[MPI_MAX_INFO_KEY];
        (void)snprintf(key, sizeof key, "mpi_%.15s_supported", optional_kinds[i]);
        info_put_flag(*info, key, true);
    }
    return MPI_SUCCESS;
}

static int claim_once(atomic_flag *claimed) {
    if (atomic_flag_test_and_set(claimed))
        return error_new(MPI_ERR_ABI, "these properties of Fortran have been set already; that works once");
    return MPI_SUCCESS;
}

int abi_set_fortran_info(struct info *info) {
    static atomic_flag claimed = ATOMIC_FLAG_INIT;
    for (size_t i = 0; i < count_of(default_kinds); i++) {
        const char *key = default_kinds[i].key;
        int64_t size = datatype_from_handle(default_kinds[i].type)->size;
        if (info_find(info, key) && info_find_number(info, key, -1) != size)
            return error_new(MPI_ERR_ABI, "%s is %s; this library supports only %" PRId64, key,
                             info_find(info, key), size);
    }
    return claim_once(&claimed);
}

static int check_logical_size(int size) {
    if (size < 1 || size > LARGEST_LOGICAL || (size & (size - 1)))
        return error_new(MPI_ERR_ARG, "logical_size is %d; it must be 1, 2, 4, 8 or 16", size);
    return MPI_SUCCESS;
}

int abi_get_fortran_booleans(int size, void *true_bits, void *false_bits, int *is_set) {
    TRY(check_logical_size(size));
    memset(false_bits, 0, (size_t)size);
    memset(true_bits, 0, (size_t)size);
    ((char *)true_bits)[__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? 0 : size - 1] = 1;
    *is_set = true;
    return MPI_SUCCESS;
}

int abi_set_fortran_booleans(int size, const void *true_bits, const void *false_bits) {
    static atomic_flag claimed = ATOMIC_FLAG_INIT;
    char own_true[LARGEST_LOGICAL];
    char own_false[LARGEST_LOGICAL];
    int is_set;
    TRY(abi_get_fortran_booleans(size, own_true, own_false, &is_set));
    if (memcmp(true_bits, own_true, (size_t)size) != 0 || memcmp(false_bits, own_false, (size_t)size) != 0)
        return error_new(MPI_ERR_ABI,
                         "this library supports only 1 for logical_true and 0 for logical_false");
    return claim_once(&claimed);
}
