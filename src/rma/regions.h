/* The memory that is attached to a dynamic window. Each rank keeps a sorted list of its own, under its guard.
 * An origin that uses CMA keeps a copy, which stays good for what it holds until something is detached. */
#pragma once

#include "datatype/cursor.h"

struct region {
    uint64_t start, end;
};

struct region_list {
    struct region *regions;
    int64_t count, capacity;
    uint64_t detaches;
};

/* Where origins find the list. */
struct region_notice {
    uint64_t address;
    int64_t count;
    _Atomic uint64_t detaches;
};

struct target;
struct win;

/* MPI_ERR_RMA_RANGE unless every byte of `place`, whose base is an address, is attached. The target is this
 * rank, or one that CMA reaches. */
int regions_check(struct win *win, struct target *target, struct cursor place);
