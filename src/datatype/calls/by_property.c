/* Predefined types that are asked for by their properties: Fortran kinds, and value-index pairs. */
#include "datatype/build.h"
#include "datatype/calls/calls.h"
#include "object/error.h"
#include "object/tolerate.h"

#include <float.h>

int datatype_f90_integer(int range, struct datatype **type) {
    if (range > 38)
        return error_new(MPI_ERR_ARG, "r is %d, but the widest integer has a range of 38", range);
    MPI_Datatype model = range > 18  ? MPI_INTEGER16
                         : range > 9 ? MPI_INTEGER8
                         : range > 4 ? MPI_INTEGER4
                         : range > 2 ? MPI_INTEGER2
                                     : MPI_INTEGER1;
    struct constructor_call call = {.combiner = MPI_COMBINER_F90_INTEGER, .arguments = {INTEGERS(1, &range)}};
    *type = predefined_unnamed(&call, datatype_from_handle(model));
    return MPI_SUCCESS;
}

/* Chooses as selected_real_kind does. MPI_UNDEFINED is negative, so it asks for nothing. */
int datatype_f90_floating(int combiner, int precision, int range, struct datatype **type) {
    static const struct {
        int precision, range;
        MPI_Datatype real, complex_number;
    } kinds[] = {
        {6, 37, MPI_REAL4, MPI_COMPLEX8},
        {15, 307, MPI_REAL8, MPI_COMPLEX16},
        {LDBL_DIG, 4931, MPI_LONG_DOUBLE, MPI_C_LONG_DOUBLE_COMPLEX},
        {33, 4931, MPI_REAL16, MPI_COMPLEX32},
    };
    if (precision == MPI_UNDEFINED && range == MPI_UNDEFINED)
        tolerate("p and r are both MPI_UNDEFINED");
    for (size_t i = 0; i < count_of(kinds); i++) {
        if (precision > kinds[i].precision || range > kinds[i].range)
            continue;
        int both[] = {precision, range};
        struct constructor_call call = {.combiner = combiner, .arguments = {INTEGERS(2, both)}};
        MPI_Datatype model = combiner == MPI_COMBINER_F90_REAL ? kinds[i].real : kinds[i].complex_number;
        *type = predefined_unnamed(&call, datatype_from_handle(model));
        return MPI_SUCCESS;
    }
    return error_new(MPI_ERR_ARG, "p is %d and r is %d, but the widest real has precision 33 and range 4931",
                     precision, range);
}

int datatype_match_size(int type_class, int size, struct datatype **type) {
    static const struct {
        int type_class;
        MPI_Datatype types[5];
    } classes[] = {
        {MPI_TYPECLASS_INTEGER, {MPI_INTEGER1, MPI_INTEGER2, MPI_INTEGER4, MPI_INTEGER8, MPI_INTEGER16}},
        {MPI_TYPECLASS_REAL, {MPI_REAL2, MPI_REAL4, MPI_REAL8, MPI_REAL16, MPI_DATATYPE_NULL}},
        {MPI_TYPECLASS_COMPLEX,
         {MPI_COMPLEX4, MPI_COMPLEX8, MPI_COMPLEX16, MPI_COMPLEX32, MPI_DATATYPE_NULL}},
#ifdef MPI_ABI_VERSION
        {MPIX_TYPECLASS_LOGICAL, {MPI_LOGICAL1, MPI_LOGICAL2, MPI_LOGICAL4, MPI_LOGICAL8, MPI_LOGICAL16}},
#endif
    };
    size_t row = 0;
    while (row < count_of(classes) && classes[row].type_class != type_class)
        row++;
    if (row == count_of(classes))
        return error_new(MPI_ERR_ARG, "typeclass is %d, but must be MPI_TYPECLASS_INTEGER, _REAL or _COMPLEX",
                         type_class);
    for (size_t i = 0; i < count_of(classes[row].types); i++) {
        *type = datatype_from_handle(classes[row].types[i]);
        if (*type && (*type)->size == size)
            return MPI_SUCCESS;
    }
    return error_new(MPI_ERR_ARG, "no type of that class has %d bytes", size);
}

int datatype_get_value_index(struct datatype *value, struct datatype *index, struct datatype **pair) {
    *pair = predefined_pair(value, index);
    return MPI_SUCCESS;
}
