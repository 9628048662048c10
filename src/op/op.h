/* Reduction operations. */
#pragma once

#include "datatype/datatype.h"

struct op {
    struct object object;
    bool commutative;
};

static inline struct op *op_from_handle(MPI_Op handle) {
    return object_find(KIND_OP, handle_from(handle));
}

/* MPI_ERR_OP unless the operation is defined on the type. */
int op_check(const struct op *op, const struct datatype *type);

/* inout = in op inout, for buffers in the type's own layout, after op_check. A user's function may run, so no
 * lock may be held. */
void op_reduce(struct op *op, const void *in, void *inout, int64_t count, struct datatype *type);

/* out = left op right. `out` may be the same buffer as either operand. */
void op_reduce_into(struct op *op, const void *left, const void *right, void *out, int64_t count,
                    struct datatype *type);
