/* The names by which Fortran programs reach a C function. No other C function here is exported. */
#pragma once

#define VISIBLE __attribute__((visibility("default")))

/* The name goes to the assembler alone, since mpi.h has macros of some such names. */
#define EXPORT_AS(function, name) \
    VISIBLE extern __typeof__(function) exported_##name __asm__(#name) __attribute__((alias(#function)))

/* An external procedure, as gfortran spells it by default, under -fno-underscoring and under
 * -fsecond-underscore. */
#define EXPORT_LOWER(function, lower) \
    EXPORT_AS(function, lower);       \
    EXPORT_AS(function, lower##_);    \
    EXPORT_AS(function, lower##__)

/* The same, and as other compilers spell it. `upper` lacks its `MPI`, so as not to be a macro. */
#define EXPORT_EXTERNAL(function, lower, prefix, upper) \
    EXPORT_LOWER(function, lower);                      \
    EXPORT_AS(function, prefix##upper)

/* A predefined callback, which in MPICH's mpi_f08 is a module's procedure. */
#define EXPORT_CALLBACK(function, lower, upper)            \
    EXPORT_EXTERNAL(function, mpi_##lower, MPI_, upper);   \
    EXPORT_EXTERNAL(function, pmpi_##lower, PMPI_, upper); \
    EXPORT_AS(function, __mpi_f08_callbacks_MOD_mpi_##lower)
