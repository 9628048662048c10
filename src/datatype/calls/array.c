/* Parts of multidimensional arrays: subarrays and distributed arrays. */
#include "datatype/build.h"
#include "datatype/calls/calls.h"
#include "object/error.h"
#include "object/tolerate.h"

#include <inttypes.h>

/* What one dimension of `size` takes: `blocks` of `length`, `period` apart from `first` on, and then, where
 * the next would start, a shorter one of `rest`. */
struct dimension_part {
    int64_t size, first, blocks, length, period, rest;
};

/* Built from the fastest dimension outwards. `stride` is the next dimension's, and at last the extent. */
struct array {
    struct builder builder;
    struct loop loop;
    int64_t stride;
};

static struct array array_start(const struct datatype *old) {
    return (struct array){
        .builder.alignment = old->alignment, .loop = loop_share(&old->loop), .stride = old->extent};
}

static void array_place(struct array *array, struct loop_list *list, int64_t first, int64_t blocks,
                        int64_t length, int64_t period) {
    struct build_errors *errors = &array->builder.errors;
    if (!blocks || !length)
        return;
    int64_t offset = checked_multiply(first, array->stride, errors);
    int64_t stride = blocks > 1 ? checked_multiply(period, array->stride, errors) : 0;
    struct loop block = loop_repeat(loop_share(&array->loop), 0, length, array->stride, errors);
    loop_list_add(list, loop_repeat(block, offset, blocks, stride, errors), errors);
}

static void array_select(struct array *array, struct dimension_part taken) {
    struct loop_list list = {0};
    array_place(array, &list, taken.first, taken.blocks, taken.length, taken.period);
    if (taken.rest)
        array_place(array, &list, taken.first + taken.blocks * taken.period, 1, taken.rest, 0);
    loop_release(array->loop);
    array->loop = loop_list_finish(&list, &array->builder.errors);
    array->stride = checked_multiply(array->stride, taken.size, &array->builder.errors);
}

static int array_finish(struct array *array, const struct constructor_call *call, struct datatype **type) {
    loop_list_add(&array->builder.loops, array->loop, &array->builder.errors);
    builder_resize(&array->builder, 0, array->stride);
    return builder_finish(&array->builder, call, type);
}

static int shape_check(int dimensions, int order) {
    if (dimensions < 1)
        return error_new(MPI_ERR_ARG, "ndims is %d, but must be at least 1", dimensions);
    if (order != MPI_ORDER_C && order != MPI_ORDER_FORTRAN)
        return error_new(MPI_ERR_ARG, "order is %d, but must be MPI_ORDER_C or MPI_ORDER_FORTRAN", order);
    return MPI_SUCCESS;
}

int datatype_subarray(int dimensions, const int64_t *sizes, const int64_t *subsizes, const int64_t *starts,
                      int order, struct datatype *old, struct datatype **type, bool large) {
    TRY(shape_check(dimensions, order));
    for (int i = 0; i < dimensions; i++)
        if (sizes[i] >= 0 && subsizes[i] == 0 && starts[i] > sizes[i])
            tolerate("in dimension %d, the empty subarray starts beyond the array", i);
        else if (sizes[i] < 0 || subsizes[i] < 0 || starts[i] < 0 || starts[i] > sizes[i] - subsizes[i])
            return error_new(MPI_ERR_ARG,
                             "in dimension %d, %" PRId64 " elements from %" PRId64
                             " on do not lie within the array's %" PRId64,
                             i, subsizes[i], starts[i], sizes[i]);
    struct array array = array_start(old);
    for (int step = 0; step < dimensions; step++) {
        int i = order == MPI_ORDER_C ? dimensions - 1 - step : step;
        array_select(&array, (struct dimension_part){
                                 .size = sizes[i], .first = starts[i], .blocks = 1, .length = subsizes[i]});
    }
    struct constructor_call call = {MPI_COMBINER_SUBARRAY,
                                    large,
                                    1,
                                    &old,
                                    {INTEGERS(1, &dimensions), COUNTS(dimensions, sizes),
                                     COUNTS(dimensions, subsizes), COUNTS(dimensions, starts),
                                     INTEGERS(1, &order)}};
    return array_finish(&array, &call, type);
}

static int64_t divide_up(int64_t value, int64_t divisor) {
    return value / divisor + (value % divisor != 0);
}

static int distribution_check(int dimension, int64_t size, int distribution, int argument, int processes) {
    if (size < 0 || processes < 1)
        return error_new(MPI_ERR_ARG, "dimension %d cannot have %" PRId64 " elements on %d processes",
                         dimension, size, processes);
    if (distribution == MPI_DISTRIBUTE_NONE && processes > 1)
        tolerate("dimension %d is not distributed but has %d processes, so it is divided into blocks",
                 dimension, processes);
    if (distribution == MPI_DISTRIBUTE_NONE)
        return MPI_SUCCESS;
    if (distribution != MPI_DISTRIBUTE_BLOCK && distribution != MPI_DISTRIBUTE_CYCLIC)
        return error_new(MPI_ERR_ARG,
                         "array_of_distribs[%d] is %d, but must be MPI_DISTRIBUTE_BLOCK, _CYCLIC or _NONE",
                         dimension, distribution);
    if (argument == MPI_DISTRIBUTE_DFLT_DARG)
        return MPI_SUCCESS;
    if (argument < 1)
        return error_new(MPI_ERR_ARG,
                         "array_of_dargs[%d] is %d, but must be positive or MPI_DISTRIBUTE_DFLT_DARG",
                         dimension, argument);
    if (distribution == MPI_DISTRIBUTE_BLOCK && (int64_t)argument * processes < size)
        return error_new(MPI_ERR_ARG, "in dimension %d, %d blocks of %d do not cover %" PRId64 " elements",
                         dimension, processes, argument, size);
    return MPI_SUCCESS;
}

/* Where `size` is a multiple of the grid's, that many ranks in a row have each place, as in MPICH. */
static int grid_check(int size, int rank, int dimensions, const int *grid, int *copies) {
    int64_t product = 1;
    for (int i = 0; i < dimensions && product <= size; i++)
        product *= grid[i];
    if (size < product || size % product != 0)
        return error_new(MPI_ERR_ARG, "the product of array_of_psizes must be size, which is %d", size);
    *copies = (int)(size / product);
    if (*copies > 1)
        tolerate("size is %d, but the product of array_of_psizes is %" PRId64, size, product);
    if (rank < 0 || rank >= size)
        return error_new(MPI_ERR_RANK, "rank is %d, but must be from 0 to %d", rank, size - 1);
    return MPI_SUCCESS;
}

/* Every distribution is block-cyclic; they differ in the block's length. */
static struct dimension_part distribute(int64_t size, int distribution, int argument, int processes,
                                        int place) {
    int64_t length = argument;
    if (distribution == MPI_DISTRIBUTE_NONE || argument == MPI_DISTRIBUTE_DFLT_DARG)
        length = distribution == MPI_DISTRIBUTE_CYCLIC ? 1 : max64(divide_up(size, processes), 1);
    int64_t full = size / length;
    struct dimension_part taken = {.size = size, .length = length};
    if (place > full)
        return taken;
    taken.first = place * length;
    taken.blocks = divide_up(full - place, processes);
    taken.period = full >= processes ? length * processes : 0;
    taken.rest = full % processes == place ? size % length : 0;
    return taken;
}

int datatype_darray(int size, int rank, int dimensions, const int64_t *sizes, const int *distributions,
                    const int *arguments, const int *grid, int order, struct datatype *old,
                    struct datatype **type, bool large) {
    TRY(shape_check(dimensions, order));
    for (int i = 0; i < dimensions; i++)
        TRY(distribution_check(i, sizes[i], distributions[i], arguments[i], grid[i]));
    int copies = 1;
    TRY(grid_check(size, rank, dimensions, grid, &copies));
    struct array array = array_start(old);
    /* The process grid is in C order whatever the array's order is. */
    for (int step = 0, seen = 1; step < dimensions; step++) {
        int i = order == MPI_ORDER_C ? dimensions - 1 - step : step;
        int ranks_per_place = order == MPI_ORDER_C ? seen * copies : size / seen / grid[i];
        array_select(&array, distribute(sizes[i], distributions[i], arguments[i], grid[i],
                                        rank / ranks_per_place % grid[i]));
        seen *= grid[i];
    }
    int leading[] = {size, rank, dimensions};
    struct constructor_call call = {MPI_COMBINER_DARRAY,
                                    large,
                                    1,
                                    &old,
                                    {INTEGERS(3, leading), COUNTS(dimensions, sizes),
                                     INTEGERS(dimensions, distributions), INTEGERS(dimensions, arguments),
                                     INTEGERS(dimensions, grid), INTEGERS(1, &order)}};
    return array_finish(&array, &call, type);
}
