/* Predefined types that are asked for by their properties: Fortran kinds, and value-index pairs. */
#include "base/log.h"
#include "base/memory.h"
#include "datatype/build.h"
#include "datatype/calls.h"
#include "datatype/predefined.h"
#include "object/error.h"
#include "object/tolerate.h"

#include <float.h>

/* The same request always gives the same type. */
struct unnamed {
    struct datatype type;
    struct unnamed *next;
};

/* Locked at every thread level, since the one-sided helper thread looks up pairs. */
static pthread_mutex_t unnamed_lock = PTHREAD_MUTEX_INITIALIZER;
static struct unnamed *unnamed_types;

static bool recipe_matches(const struct recipe *recipe, const struct call *call) {
    bool same = recipe->combiner == call->combiner;
    for (int64_t i = 0; same && i < call->type_count; i++)
        same = recipe->types[i] == call->types[i];
    for (int64_t i = 0; same && i < call->arguments[0].length; i++)
        same = recipe->numbers[RECIPE_INTEGERS][i] == call->arguments[0].integers[i];
    return same;
}

static void fill_like(struct datatype *type, const struct datatype *model) {
    type->family = model->family;
    type->primitive = model->primitive;
    type->external_size = model->external_size;
    type->identity = model->identity;
    type->alignment = model->alignment;
    type->extent = model->extent;
    type->element = type;
    type->committed = true;
    datatype_set_loop(type, model->loop, &(struct hazards){0});
}

static void fill(struct datatype *type, const struct call *call, const struct datatype *model) {
    if (model) {
        fill_like(type, model);
    } else {
        predefined_fill_pair(type, call->types[0], call->types[1]);
        type->identity = type->value->identity << IDENTITY_BITS | type->index->identity;
    }
    type->recipe = recipe_new(call);
    if (!type->recipe)
        log_fatal("out of memory for a predefined datatype");
    type->object.predefined = true;
    object_init(&type->object, &datatype_class);
}

/* A basic type with the format of `model`, or without one, the pair of the call's types. */
static struct datatype *unnamed_get(const struct call *call, const struct datatype *model) {
    pthread_mutex_lock(&unnamed_lock);
    struct unnamed *found = unnamed_types;
    while (found && !recipe_matches(found->type.recipe, call))
        found = found->next;
    if (!found) {
        found = memory_zeroed(1, sizeof *found);
        fill(&found->type, call, model);
        found->next = unnamed_types;
        unnamed_types = found;
    }
    pthread_mutex_unlock(&unnamed_lock);
    return &found->type;
}

int datatype_f90_integer(int range, struct datatype **type) {
    if (range > 38)
        return error_new(MPI_ERR_ARG, "r is %d, but the widest integer has a range of 38", range);
    MPI_Datatype model = range > 18  ? MPI_INTEGER16
                         : range > 9 ? MPI_INTEGER8
                         : range > 4 ? MPI_INTEGER4
                         : range > 2 ? MPI_INTEGER2
                                     : MPI_INTEGER1;
    struct call call = {.combiner = MPI_COMBINER_F90_INTEGER, .arguments = {INTEGERS(1, &range)}};
    *type = unnamed_get(&call, datatype_from_handle(model));
    return MPI_SUCCESS;
}

/* Chooses as selected_real_kind does. MPI_UNDEFINED is negative, so it asks for nothing. */
static int f90_floating(int combiner, int precision, int range, struct datatype **type) {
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
        struct call call = {.combiner = combiner, .arguments = {INTEGERS(2, both)}};
        MPI_Datatype model = combiner == MPI_COMBINER_F90_REAL ? kinds[i].real : kinds[i].complex_number;
        *type = unnamed_get(&call, datatype_from_handle(model));
        return MPI_SUCCESS;
    }
    return error_new(MPI_ERR_ARG, "p is %d and r is %d, but the widest real has precision 33 and range 4931",
                     precision, range);
}

int datatype_f90_real(int precision, int range, struct datatype **type) {
    return f90_floating(MPI_COMBINER_F90_REAL, precision, range, type);
}

int datatype_f90_complex(int precision, int range, struct datatype **type) {
    return f90_floating(MPI_COMBINER_F90_COMPLEX, precision, range, type);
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

static struct datatype *pair_get(struct datatype *value, struct datatype *index) {
    if (index->family != FAMILY_INTEGER || (value->family != FAMILY_INTEGER && value->family != FAMILY_REAL))
        return NULL;
    struct datatype *named = predefined_find_pair(value, index);
    if (named)
        return named;
    struct datatype *members[] = {value, index};
    return unnamed_get(
        &(struct call){.combiner = MPI_COMBINER_VALUE_INDEX, .type_count = 2, .types = members}, NULL);
}

int datatype_get_value_index(struct datatype *value, struct datatype *index, struct datatype **pair) {
    *pair = pair_get(value, index);
    return MPI_SUCCESS;
}

struct datatype *datatype_from_identity(int identity) {
    if (identity < 1 << IDENTITY_BITS)
        return predefined_by_identity(identity);
    struct datatype *value = predefined_by_identity(identity >> IDENTITY_BITS);
    struct datatype *index = predefined_by_identity(identity % (1 << IDENTITY_BITS));
    return value && index ? pair_get(value, index) : NULL;
}
