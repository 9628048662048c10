/* A type as it would be on a machine whose basic types have other sizes and need no alignment, which is how a
 * file in another representation sees it. Displacements in elements follow the new sizes, and those in bytes
 * stay. */
#pragma once

#include "datatype/datatype.h"

/* Sets the size of a basic type on that machine, which is positive. */
typedef int basic_sizer(const void *context, struct datatype *basic, int64_t *size);

/* Gives a reference to a type with the same number of basic elements, which serves for its layout and for
 * measuring its signature. It is not for the user's eyes. */
int datatype_rescale(struct datatype *type, basic_sizer *size_of, const void *context,
                     struct datatype **rescaled);
