#include "fortran/sentinels.h"

#include "fortran/export.h"

/* The modules define these. A program has its own copies, which take their place when it is loaded. */
#define COMMON_BLOCK(name) __asm__(#name "_") VISIBLE
#define MODULE_VARIABLE(name) __asm__("__mpi_f08_link_constants_MOD_mpi_" #name) VISIBLE
#define BOUND_VARIABLE(name) __asm__(#name) VISIBLE

extern struct first_block {
    int bottom, in_place;
    MPI_Status status;
} first_block COMMON_BLOCK(mpipriv1);

extern struct second_block {
    MPI_Status statuses;
    int errcodes;
} second_block COMMON_BLOCK(mpipriv2);

extern char null_arguments[2] COMMON_BLOCK(mpiprivc);
extern int unweighted COMMON_BLOCK(mpifcmb5);
extern int weights_empty COMMON_BLOCK(mpifcmb9);
extern int automatic COMMON_BLOCK(mpifcmba);

extern int f08_bottom BOUND_VARIABLE(MPIR_F08_MPI_BOTTOM);
extern int f08_in_place BOUND_VARIABLE(MPIR_F08_MPI_IN_PLACE);
extern MPI_Status f08_status BOUND_VARIABLE(MPIR_F08_MPI_STATUS_IGNORE_OBJ);
extern MPI_Status f08_statuses BOUND_VARIABLE(MPIR_F08_MPI_STATUSES_IGNORE_OBJ);
extern int f08_errcodes MODULE_VARIABLE(errcodes_ignore);
extern int f08_unweighted MODULE_VARIABLE(unweighted);
extern int f08_weights_empty MODULE_VARIABLE(weights_empty);
extern int f08_automatic MODULE_VARIABLE(buffer_automatic);
extern char f08_null_argv MODULE_VARIABLE(argv_null);
extern char f08_null_argvs MODULE_VARIABLE(argvs_null);

void *buffer_to_c(void *buffer) {
    if (buffer == &first_block.bottom || buffer == &f08_bottom)
        return MPI_BOTTOM;
    if (buffer == &first_block.in_place || buffer == &f08_in_place)
        return MPI_IN_PLACE;
    return buffer == &automatic || buffer == &f08_automatic ? MPI_BUFFER_AUTOMATIC : buffer;
}

void *buffer_to_fortran(void *buffer) {
    return buffer == MPI_BUFFER_AUTOMATIC ? &f08_automatic : buffer;
}

MPI_Status *status_to_c(MPI_Status *status) {
    if (status == &first_block.status || status == &f08_status)
        return MPI_STATUS_IGNORE;
    return status == &second_block.statuses || status == &f08_statuses ? MPI_STATUSES_IGNORE : status;
}

int *weights_to_c(int *weights) {
    if (weights == &unweighted || weights == &f08_unweighted)
        return MPI_UNWEIGHTED;
    return weights == &weights_empty || weights == &f08_weights_empty ? MPI_WEIGHTS_EMPTY : weights;
}

int *errcodes_to_c(int *errcodes) {
    return errcodes == &second_block.errcodes || errcodes == &f08_errcodes ? MPI_ERRCODES_IGNORE : errcodes;
}

bool arguments_are_null(const char *arguments) {
    return arguments == &null_arguments[0] || arguments == &null_arguments[1] ||
           arguments == &f08_null_argv || arguments == &f08_null_argvs;
}

#ifndef MPI_ABI_VERSION
__attribute__((constructor)) static void show_sentinels_to_c(void) {
    MPI_F_STATUS_IGNORE = (MPI_Fint *)&first_block.status;
    MPI_F_STATUSES_IGNORE = (MPI_Fint *)&second_block.statuses;
    MPI_F08_STATUS_IGNORE = (MPI_F08_status *)&f08_status;
    MPI_F08_STATUSES_IGNORE = (MPI_F08_status *)&f08_statuses;
}
#endif
