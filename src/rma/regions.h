/* The memory that is attached to a dynamic window. Each rank keeps its regions in a search tree in shared
 * memory, where its neighbours look them up too. Regions may be empty, overlap or repeat. */
#pragma once

#include "datatype/cursor.h"
#include "engine/peer/memory.h"
#include "engine/peer/peer.h"
#include "rma/lock.h"

/* Where a rank's tree is. Valid as zeros. */
struct region_notice {
    struct guard guard; /* of the tree, and of each process's region_tree for it */
    uint32_t root;
    struct shared_block block; /* replaced only by a larger one */
};

/* One process's mapping of a rank's tree. */
struct region_tree {
    struct region *nodes;
    struct shared_block block;
    uint32_t last_used, first_spare; /* the owner's */
};

struct target;
struct win;

/* For a target whose `checks_addresses` is set: MPI_ERR_RMA_RANGE unless it has the memory of `place`, whose
 * base is an address. The target is this rank, or one that CMA reaches. */
int regions_check(struct win *win, struct target *target, struct cursor place);

/* When the window goes. */
void regions_forget(struct win *win, struct target *target);
