/* Aggregated blocks, for the v and w forms, where only the two ends of a block know its size. Short blocks
 * travel together, each behind a header, so the ranks on the way learn the sizes as they go. Of a long block
 * only the header travels. The block then goes straight to its target, so no rank holds much that is not its
 * own. */
#pragma once

#include "coll/algorithms/algorithms.h"

/* The longest block of a gatherv or scatterv that is aggregated. */
enum { AGGREGATE_ROOTED_LIMIT = 2048 };

/* The blocks that a rank sends or receives: one for each of `count` ranks, from `first` on. */
struct block_ends {
    const struct blocks *blocks;
    int first, count;
};

/* Packs the blocks of at most `limit` bytes. The other ends are ranks of `team`, and this rank's own block is
 * left out. The result lies in scratch memory, and keeps what it needs of the arguments. */
struct aggregate *aggregate_new(struct schedule *schedule, const struct team *team, int rank, int64_t limit,
                                struct block_ends send, struct block_ends receive);

struct aggregate *aggregate_for_root(struct schedule *schedule, const struct team *team, int rank,
                                     bool is_root, const struct rooted *args);

/* Each takes a logarithmic number of hops: along a binomial tree, or from all to all as in Bruck's algorithm.
 * With a remote team there is one hop, to or from `root` or both ways. */
enum aggregate_direction { ROUTE_TO_ROOT, ROUTE_FROM_ROOT, ROUTE_AROUND };

/* With `by_node`, only leaders cross between nodes, if the team has two levels. */
void aggregate_route(struct schedule *schedule, struct aggregate *aggregate, const struct team *team,
                     enum aggregate_direction route, int root, bool by_node);

/* Unpacks what has arrived, and moves the long blocks. */
void aggregate_deliver(struct schedule *schedule, struct aggregate *aggregate);
