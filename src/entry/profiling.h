/* The profiling interface, beyond the PMPI_ names. */
#pragma once

#include <mpi.h>

/* The standard has the library ignore MPI_Pcontrol, which exists for tools to replace. */
static inline int profiling_control(int level) {
    (void)level;
    return MPI_SUCCESS;
}
