/* The common blocks of mpif.h and the mpi module, also as -fno-underscoring spells them.
 *
 * They are initialized data, for which GNU ld makes a library that has the same block refer to this one. Were
 * they zeroed like any common block, each library would get a copy. The alignment is the most that gfortran
 * asks. */
#include "fortran/common_blocks.h"

#include "fortran/export.h"

#define DEFINE(name, bytes)                                                     \
    VISIBLE __attribute__((section(".data"), aligned(64))) char name##_[bytes]; \
    VISIBLE extern char name[bytes] __attribute__((alias(#name "_")));

COMMON_BLOCKS(DEFINE)
