/* The standard's portable representation: big-endian, unpadded, of fixed sizes. signature.h measures it.
 *
 * Each function converts as many whole basic elements as `bytes` of external32 hold, but not past the end of
 * the cursor, which is one over `type`, and advances it. */
#pragma once

#include "datatype/cursor.h"

/* Sets `used` to the external bytes written. MPI_ERR_CONVERSION if an integer is too large for its external
 * size. */
int external32_pack(struct cursor *cursor, const struct datatype *type, void *external, int64_t bytes,
                    int64_t *used);

/* Returns the external bytes read. */
int64_t external32_unpack(struct cursor *cursor, const struct datatype *type, const void *external,
                          int64_t bytes);
