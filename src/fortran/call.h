/* One call from Fortran: the temporaries that its arguments need, and the fault that one of them may have.
 * The generated procedures declare a zeroed `struct fortran_call`, convert, call C, and then end the call. */
#pragma once

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct fortran_call {
    struct temporary *temporaries;
    struct section_copy *stagings;
    const char *fault; /* if not NULL, C is not called */
};

/* Zeroed memory for `count` items, none if that is negative. Ends the process if there is no memory. */
void *allocate_items(int64_t count, size_t size);

/* The same, until the call ends. */
void *call_allocate(struct fortran_call *call, int64_t count, size_t size);

/* Frees the datatype when the call ends, and returns it. */
MPI_Datatype call_own_datatype(struct fortran_call *call, MPI_Datatype datatype);

void call_set_fault(struct fortran_call *call, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* A new code of that class, whose string names the procedure and the cause. */
int error_with_text(int error_class, const char *name, const char *cause);

/* Raises the fault as MPI_ERR_BUFFER on a Comm, Win, File or Session, and gives its code. */
#define CALL_RAISE(kind, call, name, handle)                               \
    ({                                                                     \
        int raised = error_with_text(MPI_ERR_BUFFER, name, (call)->fault); \
        PMPI_##kind##_call_errhandler(handle, raised);                     \
        raised;                                                            \
    })

/* `request` is that of the operation which the call has begun, or NULL. */
void call_release(struct fortran_call *call, const int *request);

static inline void call_end(struct fortran_call *call, const int *request) {
    if (__builtin_expect(call->temporaries || call->stagings, 0))
        call_release(call, request);
}

/* An absent optional argument is a null pointer. */
static inline void give_error(int *ierror, int error) {
    if (ierror)
        *ierror = error;
}
