#include "fortran/call.h"

#include "fortran/staging.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

struct temporary {
    struct temporary *next;
    void *memory;
    MPI_Datatype datatype;
};

void *allocate_items(int64_t count, size_t size) {
    void *memory = calloc(count > 0 ? (size_t)count : 1, size);
    if (!memory) {
        (void)fprintf(stderr, "tern: out of memory: a call from Fortran needs %" PRId64 " times %zu bytes\n",
                      count, size);
        PMPI_Abort(MPI_COMM_WORLD, MPI_ERR_NO_MEM);
        abort();
    }
    return memory;
}

static void add_temporary(struct fortran_call *call, void *memory, MPI_Datatype datatype) {
    struct temporary *temporary = allocate_items(1, sizeof *temporary);
    *temporary = (struct temporary){call->temporaries, memory, datatype};
    call->temporaries = temporary;
}

void *call_allocate(struct fortran_call *call, int64_t count, size_t size) {
    void *memory = allocate_items(count, size);
    add_temporary(call, memory, MPI_DATATYPE_NULL);
    return memory;
}

MPI_Datatype call_own_datatype(struct fortran_call *call, MPI_Datatype datatype) {
    add_temporary(call, NULL, datatype);
    return datatype;
}

void call_set_fault(struct fortran_call *call, const char *format, ...) {
    char *text = call_allocate(call, MPI_MAX_ERROR_STRING, 1);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, MPI_MAX_ERROR_STRING, format, arguments);
    va_end(arguments);
    call->fault = text;
}

int error_with_text(int error_class, const char *name, const char *cause) {
    char text[MPI_MAX_ERROR_STRING];
    int code;
    if (PMPI_Add_error_code(error_class, &code) != MPI_SUCCESS)
        return error_class;
    (void)snprintf(text, sizeof text, "%s: %s", name, cause);
    PMPI_Add_error_string(code, text);
    return code;
}

void call_release(struct fortran_call *call, const int *request) {
    staging_hand_over(call->stagings, request);
    for (struct temporary *temporary = call->temporaries, *next; temporary; temporary = next) {
        next = temporary->next;
        if (temporary->datatype != MPI_DATATYPE_NULL)
            PMPI_Type_free(&temporary->datatype);
        free(temporary->memory);
        free(temporary);
    }
}
