/* The common blocks that hold the sentinels. Names and layout are part of MPICH's ABI. */
#pragma once

#include <mpi.h>

#define COMMON_BLOCKS(F)                              \
    F(mpipriv1, 2 * sizeof(int) + sizeof(MPI_Status)) \
    F(mpipriv2, sizeof(MPI_Status) + sizeof(int))     \
    F(mpiprivc, 2)                                    \
    F(mpifcmb5, sizeof(int))                          \
    F(mpifcmb9, sizeof(int))                          \
    F(mpifcmba, sizeof(int))
