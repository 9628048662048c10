/* The procedures that only Fortran has. */
#pragma once

/* A status has one layout in C and in all of Fortran. */
int status_copy(const void *from, void *to);

/* MPI_F_SYNC_REG works by being a call that the program's compiler cannot see into. */
static inline void sync_register(const void *buffer) {
    (void)buffer;
}
