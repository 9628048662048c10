/* Bundles, for the v and w forms, where only the two ends of a block know its size. Short blocks travel
 * together, each behind a label, so the ranks on the way learn the sizes as they go. Of a long block only the
 * label travels. The block then goes straight to its target, so no rank holds much that is not its own. */
#pragma once

#include "coll/algorithms.h"

/* The longest block of a gatherv or scatterv that is bundled. */
enum { BUNDLE_FAN_LIMIT = 2048 };

/* The blocks that a rank sends or receives: one for each of `count` ranks, from `first` on. */
struct ends {
    const struct blocks *blocks;
    int first, count;
};

/* Packs the blocks of at most `limit` bytes. The other ends are ranks of `team`, and this rank's own block is
 * left out. The bundle lies in scratch memory, and keeps what it needs of the arguments. */
struct bundle *bundle_new(struct schedule *schedule, const struct team *team, int rank, int64_t limit,
                          struct ends send, struct ends receive);

struct bundle *bundle_of_fan(struct schedule *schedule, const struct team *team, int rank, bool is_root,
                             const struct fan *fan);

/* Each takes a logarithmic number of hops: along a binomial tree, or from all to all as in Bruck's algorithm.
 * With a remote team there is one hop, to or from `root` or both ways. */
enum bundle_route { ROUTE_TO_ROOT, ROUTE_FROM_ROOT, ROUTE_AROUND };

/* With `by_node`, only leaders cross between nodes, if the team has two levels. */
void bundle_route(struct schedule *schedule, struct bundle *bundle, const struct team *team,
                  enum bundle_route route, int root, bool by_node);

/* Unpacks what has arrived, and moves the long blocks. */
void bundle_deliver(struct schedule *schedule, struct bundle *bundle);
