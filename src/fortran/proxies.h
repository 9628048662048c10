/* Objects with callbacks in Fortran. C calls a proxy, which calls Fortran with every argument by reference.
 * The callbacks of all three bindings are called alike. */
#pragma once

#include <mpi.h>

typedef void procedure(void);

int proxy_create_op(procedure *function, int commute, MPI_Op *op);
int proxy_create_large_op(procedure *function, int commute, MPI_Op *op);

int proxy_create_comm_errhandler(procedure *function, MPI_Errhandler *errhandler);
int proxy_create_win_errhandler(procedure *function, MPI_Errhandler *errhandler);
int proxy_create_file_errhandler(procedure *function, MPI_Errhandler *errhandler);
int proxy_create_session_errhandler(procedure *function, MPI_Errhandler *errhandler);

int proxy_create_comm_keyval(procedure *copy, procedure *delete, int *key, MPI_Aint extra_state);
int proxy_create_type_keyval(procedure *copy, procedure *delete, int *key, MPI_Aint extra_state);
int proxy_create_win_keyval(procedure *copy, procedure *delete, int *key, MPI_Aint extra_state);

/* The deprecated calls, whose values and extra state are default integers. */
int proxy_create_integer_keyval(procedure *copy, procedure *delete, int *key, int extra_state);
int attribute_put_integer(MPI_Comm comm, int key, int value);
int attribute_get_integer(MPI_Comm comm, int key, int *value, int *found);

int proxy_start_request(procedure *query, procedure *release, procedure *cancel, MPI_Aint *extra_state,
                        MPI_Request *request);

int proxy_register_datarep(const char *name, procedure *read, procedure *write, procedure *extent,
                           MPI_Aint extra_state);
int proxy_register_large_datarep(const char *name, procedure *read, procedure *write, procedure *extent,
                                 MPI_Aint extra_state);
