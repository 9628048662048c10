/* Reducing with a device datatype. A driver's error goes to device_note_failure. */
#pragma once

#include "op/op.h"

/* As op_reduce_into. */
COLD void op_reduce_on_device(struct op *op, const void *left, const void *right, void *out, int64_t count,
                              struct datatype *type);

/* As op_accumulate, for an operation that combines. */
COLD void op_accumulate_on_device(const struct op *op, const void *packed, struct cursor *target,
                                  int64_t bytes, const struct datatype *element);

/* The device on which a reduction of that type would run, or NULL. */
struct device *op_device(const struct op *op, const struct datatype *type);
