/* The user's operations, and the entry points' view of all operations. */
#pragma once

#include "op/op.h"

/* out = left op right, as op_reduce_into. */
void op_reduce_user(struct op *op, const void *left, const void *right, void *out, int64_t count,
                    struct datatype *type);

int op_create(MPI_User_function *plain, MPI_User_function_c *large, int commute, struct op **op);
int op_create_with_state(MPIX_User_function_x *function, MPIX_Destructor_function *destructor, int commute,
                         void *state, struct op **op);
int op_commutative(struct op *op, int *commute);
int op_reduce_local(const void *in, void *inout, int64_t count, struct datatype *type, struct op *op);
