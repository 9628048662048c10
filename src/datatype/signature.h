/* Type signatures: which basic types a datatype's packed bytes hold, wherever they lie in memory. Only
 * structures and pairs mix types; every other constructor just repeats its old type's signature. */
#pragma once

#include "datatype/datatype.h"

/* Three ways to say how far into the data a place is. */
enum measure { MEASURE_BYTES, MEASURE_ELEMENTS, MEASURE_EXTERNAL32, MEASURE_LIMIT };

/* Converts an amount of data, which may be many elements of the type. Only whole basic elements count; if
 * `exact` is not NULL, it tells whether nothing was left over. The result must fit, as it does when `from` is
 * MEASURE_BYTES. */
int64_t signature_convert(const struct datatype *type, int64_t amount, enum measure from, enum measure to,
                          bool *exact);

/* One element of the type. */
static inline int64_t signature_measure(const struct datatype *type, enum measure measure) {
    return signature_convert(type, type->size, MEASURE_BYTES, measure, NULL);
}

typedef void signature_visitor(void *context, const struct datatype *basic, int64_t count);

/* Visits the basic elements in a range of packed bytes, which must start and end between two of them. */
void signature_visit(const struct datatype *type, int64_t position, int64_t bytes, signature_visitor *visit,
                     void *context);

/* For a structure with data, whose size has been checked. Holds no references, and goes to free(). NULL if
 * memory is short. */
struct signature *signature_new(int64_t length, const int64_t *counts, struct datatype *const *types);
