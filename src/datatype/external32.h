/* The standard's portable representation: big-endian, unpadded, of fixed sizes. signature.h measures it. */
#pragma once

#include "datatype/cursor.h"

/* Each converts as many whole basic elements as `bytes` of external32 hold, but not past the cursor's end,
 * advances the cursor, and sets `used` to the external bytes taken. The cursor is one over `type`. Packing
 * gives MPI_ERR_CONVERSION for an integer that does not fit its external size. */
int external32_pack(struct cursor *cursor, const struct datatype *type, void *external, int64_t bytes,
                    int64_t *used);
int external32_unpack(struct cursor *cursor, const struct datatype *type, const void *external, int64_t bytes,
                      int64_t *used);
