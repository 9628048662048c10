/* MPI_Dims_create: of all ways to write a number as that many factors, the one whose largest and smallest
 * factors are closest. Among equals, as in MPICH, the one with the largest last factor, then last but one,
 * and so on. */
#include "derive/topologies.h"
#include "object/error.h"
#include "object/tolerate.h"

#include <string.h>

enum {
    MOST_DIVISORS = 1600, /* of any int */
    MOST_FACTORS = 31,    /* more than any int has primes, so from here on the smallest factor is 1 */
};

struct dims_search {
    int divisors[MOST_DIVISORS], divisor_count; /* ascending */
    int factor_count;
    int trial[MOST_FACTORS], best[MOST_FACTORS];
    int best_spread;
};

static void list_divisors(struct dims_search *search, int number) {
    int count = 0;
    for (int divisor = 1; divisor <= number / divisor; divisor++)
        if (number % divisor == 0)
            search->divisors[count++] = divisor;
    for (int i = count - 1; i >= 0; i--)
        if (number / search->divisors[i] != search->divisors[i])
            search->divisors[count++] = number / search->divisors[i];
    search->divisor_count = count;
}

/* Exact as far as an int goes, and above that merely too large for one. */
static int64_t power(int64_t base, int exponent) {
    int64_t product = 1;
    while (exponent-- > 0 && product <= INT32_MAX)
        product *= base;
    return product;
}

static void keep_if_better(struct dims_search *search) {
    int last = search->factor_count - 1, spread = search->trial[0] - search->trial[last];
    while (last > 0 && search->trial[last] == search->best[last])
        last--;
    if (spread > search->best_spread ||
        (spread == search->best_spread && search->trial[last] < search->best[last]))
        return;
    search->best_spread = spread;
    memcpy(search->best, search->trial, sizeof search->best);
}

/* Tries every way of writing `rest` as the factors from `position` on, none larger than the one before. */
static void try_factors(struct dims_search *search, int position, int rest) {
    int left = search->factor_count - position;
    if (left == 0) {
        keep_if_better(search);
        return;
    }
    for (int i = 0; i < search->divisor_count; i++) {
        int factor = search->divisors[i];
        if (position > 0 && factor > search->trial[position - 1])
            return;
        if (rest % factor != 0 || power(factor, left) < rest)
            continue;
        search->trial[position] = factor;
        int64_t least_to_tie = max64(1, (int64_t)search->trial[0] - search->best_spread);
        if (factor >= least_to_tie && power(least_to_tie, left - 1) <= rest / factor)
            try_factors(search, position + 1, rest / factor);
    }
}

int dims_create(int process_count, int dimension_count, int *extents) {
    if (process_count < 1)
        return error_new(MPI_ERR_ARG, "nnodes is %d; it must be positive", process_count);
    int rest = process_count, open_count = 0;
    for (int i = 0; i < dimension_count; i++) {
        if (extents[i] < 0)
            return error_new(MPI_ERR_DIMS, "dims[%d] is %d; it must not be negative", i, extents[i]);
        if (extents[i] > 0 && rest % extents[i] != 0)
            return error_new(MPI_ERR_DIMS,
                             "nnodes is %d, which is no multiple of the dimensions given, from "
                             "dims[%d] = %d on",
                             process_count, i, extents[i]);
        rest /= extents[i] ? extents[i] : 1;
        open_count += extents[i] == 0;
    }
    if (open_count == 0 && rest != 1)
        tolerate("nnodes is %d, but no dimension is open and their product is %d", process_count,
                 process_count / rest);
    if (open_count == 0)
        return MPI_SUCCESS;

    struct dims_search search = {.factor_count = (int)min64(open_count, MOST_FACTORS),
                                 .best_spread = INT32_MAX};
    list_divisors(&search, rest);
    try_factors(&search, 0, rest);
    for (int i = 0, used = 0; i < dimension_count; i++)
        if (extents[i] == 0)
            extents[i] = used < search.factor_count ? search.best[used++] : 1;
    return MPI_SUCCESS;
}
