/* Operations, error handlers and generalized requests. The state of the first two is the procedure itself. */
#include "fortran/proxies.h"

#include "fortran/handles.h"

#include <limits.h>
#include <stdlib.h>

typedef void reduce_procedure(void *in, void *inout, void *length, int *datatype);
typedef void handler_procedure(int *object, int *code);

static void reduce_large(void *in, void *inout, MPI_Count length, MPI_Datatype datatype, void *state) {
    ((reduce_procedure *)state)(in, inout, &length, &(int){HANDLE_TO_FORTRAN(Type, datatype)});
}

static void reduce(void *in, void *inout, MPI_Count length, MPI_Datatype datatype, void *state) {
    MPI_Count lower, extent = 0;
    if (length > INT_MAX)
        PMPI_Type_get_extent_c(datatype, &lower, &extent);
    for (MPI_Count done = 0; done < length; done += INT_MAX) {
        int part = length - done < INT_MAX ? (int)(length - done) : INT_MAX;
        ((reduce_procedure *)state)((char *)in + done * extent, (char *)inout + done * extent, &part,
                                    &(int){HANDLE_TO_FORTRAN(Type, datatype)});
    }
}

int proxy_create_op(procedure *function, int commute, MPI_Op *op) {
    return PMPIX_Op_create_x(reduce, NULL, commute, (void *)function, op);
}

int proxy_create_large_op(procedure *function, int commute, MPI_Op *op) {
    return PMPIX_Op_create_x(reduce_large, NULL, commute, (void *)function, op);
}

static void handle_error(int object, int code, void *state) {
    ((handler_procedure *)state)(&object, &code);
}

static void handle_comm_error(MPI_Comm comm, int code, void *state) {
    handle_error(HANDLE_TO_FORTRAN(Comm, comm), code, state);
}

static void handle_win_error(MPI_Win win, int code, void *state) {
    handle_error(HANDLE_TO_FORTRAN(Win, win), code, state);
}

static void handle_file_error(MPI_File file, int code, void *state) {
    handle_error(PMPI_File_toint(file), code, state);
}

static void handle_session_error(MPI_Session session, int code, void *state) {
    handle_error(HANDLE_TO_FORTRAN(Session, session), code, state);
}

int proxy_create_comm_errhandler(procedure *function, MPI_Errhandler *errhandler) {
    return PMPIX_Comm_create_errhandler_x(handle_comm_error, NULL, (void *)function, errhandler);
}

int proxy_create_win_errhandler(procedure *function, MPI_Errhandler *errhandler) {
    return PMPIX_Win_create_errhandler_x(handle_win_error, NULL, (void *)function, errhandler);
}

int proxy_create_file_errhandler(procedure *function, MPI_Errhandler *errhandler) {
    return PMPIX_File_create_errhandler_x(handle_file_error, NULL, (void *)function, errhandler);
}

int proxy_create_session_errhandler(procedure *function, MPI_Errhandler *errhandler) {
    return PMPIX_Session_create_errhandler_x(handle_session_error, NULL, (void *)function, errhandler);
}

struct grequest_proxy {
    procedure *query, *release, *cancel;
    MPI_Aint extra_state;
    MPI_Aint *variable; /* where the extra state came from, which may be gone by now */
};

/* Calls back with `argument`, if there is one, between the extra state and the error. MPICH passes the
 * program's own variable as the state, and programs count on seeing what their callbacks store in it. */
static int call_back(struct grequest_proxy *proxy, procedure *callback, void *argument) {
    MPI_Aint extra_state = proxy->extra_state;
    int error = MPI_SUCCESS;
    if (argument)
        ((void (*)(MPI_Aint *, void *, int *))callback)(&extra_state, argument, &error);
    else
        ((void (*)(MPI_Aint *, int *))callback)(&extra_state, &error);
    if (extra_state != proxy->extra_state)
        *proxy->variable = proxy->extra_state = extra_state;
    return error;
}

static int query_request(void *state, MPI_Status *status) {
    return call_back(state, ((struct grequest_proxy *)state)->query, status);
}

static int cancel_request(void *state, int is_complete) {
    return call_back(state, ((struct grequest_proxy *)state)->cancel, &(int){is_complete != 0});
}

static int release_request(void *state) {
    int error = call_back(state, ((struct grequest_proxy *)state)->release, NULL);
    free(state);
    return error;
}

int proxy_start_request(procedure *query, procedure *release, procedure *cancel, MPI_Aint *extra_state,
                        MPI_Request *request) {
    struct grequest_proxy *proxy = allocate_items(1, sizeof *proxy);
    *proxy = (struct grequest_proxy){query, release, cancel, *extra_state, extra_state};
    int error = PMPI_Grequest_start(query_request, release_request, cancel_request, proxy, request);
    if (error)
        free(proxy);
    return error;
}
