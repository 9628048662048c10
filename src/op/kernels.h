/* The arithmetic of the predefined operations. No kernel needs aligned buffers. */
#pragma once

#include "op/op.h"

/* out = left op right, for `bytes` of numbers. `out` may be either operand. */
typedef void kernel(const char *left, const char *right, char *out, int64_t bytes);

/* Each returns NULL for what it does not have. The first three are one source, vector_kernels.h, and give the
 * same results. */
kernel *kernel_portable(enum op_code code, enum primitive primitive);
kernel *kernel_avx2(enum op_code code, enum primitive primitive);
kernel *kernel_avx512(enum op_code code, enum primitive primitive);
kernel *kernel_scalar(enum op_code code, enum primitive primitive);
kernel *kernel_complex_product(enum primitive primitive);

/* MPI_MINLOC or MPI_MAXLOC on pairs that are `packed`, or else laid out as their type says. */
void kernel_minloc_maxloc(enum op_code code, const char *left, const char *right, char *out, int64_t count,
                          const struct datatype *pair, bool packed);
