/* Questions about a datatype, its name, and counts in statuses. */
#include "datatype/build.h"
#include "datatype/calls/calls.h"
#include "datatype/signature.h"
#include "object/error.h"
#include "object/name.h"

#include <inttypes.h>

int datatype_get_extent(struct datatype *type, int64_t *lb, int64_t *extent) {
    *lb = type->lb;
    *extent = type->extent;
    return MPI_SUCCESS;
}

int datatype_get_true_extent(struct datatype *type, int64_t *lb, int64_t *extent) {
    *lb = type->true_lb;
    *extent = type->true_extent;
    return MPI_SUCCESS;
}

int datatype_get_count(const MPI_Status *status, struct datatype *type, int64_t *count) {
    int64_t bytes = status_bytes(status);
    if (!type->size)
        *count = 0;
    else
        *count = bytes % type->size ? MPI_UNDEFINED : bytes / type->size;
    return MPI_SUCCESS;
}

int datatype_get_elements(const MPI_Status *status, struct datatype *type, int64_t *count) {
    bool exact;
    *count = signature_convert(type, status_bytes(status), MEASURE_BYTES, MEASURE_ELEMENTS, &exact);
    if (!exact && type->size)
        *count = MPI_UNDEFINED;
    return MPI_SUCCESS;
}

int datatype_set_elements(MPI_Status *status, struct datatype *type, int64_t count) {
    if (type->size && count > signature_convert(type, INT64_MAX, MEASURE_BYTES, MEASURE_ELEMENTS, NULL))
        return error_new(MPI_ERR_COUNT, "the bytes of %" PRId64 " elements do not fit in 64 bits", count);
    int64_t bytes = signature_convert(type, count, MEASURE_ELEMENTS, MEASURE_BYTES, NULL);
    status_set_count(status, bytes, status_is_cancelled(status));
    return MPI_SUCCESS;
}

int datatype_set_name(struct datatype *type, const char *name) {
    name_set(&type->name, name);
    return MPI_SUCCESS;
}

int datatype_get_name(struct datatype *type, char *name, int *length) {
    if (type)
        name_get(&type->name, predefined_name(type), name, length);
    else
        name_get(&(char *){NULL}, "MPI_DATATYPE_NULL", name, length);
    return MPI_SUCCESS;
}

int64_t address_sum(int64_t base, int64_t displacement) {
    return (int64_t)((uint64_t)base + (uint64_t)displacement);
}

int64_t address_difference(int64_t first, int64_t second) {
    return (int64_t)((uint64_t)first - (uint64_t)second);
}
