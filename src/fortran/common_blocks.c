/* The common blocks of mpif.h and the mpi module, also as -fno-underscoring spells them. They hold the
 * sentinels, and their names and layout are part of MPICH's ABI.
 *
 * They are initialized data, for which GNU ld makes a library that has the same block refer to this one. Were
 * they zeroed like any common block, each library would get a copy. The alignment is the most that gfortran
 * asks. */
#include "fortran/export.h"

#include <mpi.h>

#define DEFINE(name, bytes)                                                     \
    VISIBLE __attribute__((section(".data"), aligned(64))) char name##_[bytes]; \
    VISIBLE extern char name[bytes] __attribute__((alias(#name "_")))

DEFINE(mpipriv1, 2 * sizeof(int) + sizeof(MPI_Status));
DEFINE(mpipriv2, sizeof(MPI_Status) + sizeof(int));
DEFINE(mpiprivc, 2);
DEFINE(mpifcmb5, sizeof(int));
DEFINE(mpifcmb9, sizeof(int));
DEFINE(mpifcmba, sizeof(int));
