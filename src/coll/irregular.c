/* Gatherv, scatterv, alltoallv and alltoallw in a logarithmic number of steps, by bundles. */
#include "coll/bundle.h"

static void fan_bundled(struct schedule *schedule, const struct team *team, const struct fan *fan,
                        bool by_node) {
    bool is_root = team->rank == fan->root;
    struct bundle *bundle = bundle_of_fan(schedule, team, team->rank, is_root, fan);
    bundle_route(schedule, bundle, team, fan->at_root == STEP_RECEIVE ? ROUTE_TO_ROOT : ROUTE_FROM_ROOT,
                 fan->root, by_node);
    bundle_deliver(schedule, bundle);
    if (is_root)
        fan_copy(schedule, fan, blocks_at(&fan->all, team->rank), fan->mine);
}

void fanv_binomial(struct schedule *schedule, struct team *team, const struct fan *fan) {
    fan_bundled(schedule, team, fan, false);
}

void fanv_two_level(struct schedule *schedule, struct team *team, const struct fan *fan) {
    fan_bundled(schedule, team, fan, true);
}

/* The limits are as in alltoall's table. A leader carries its whole node's blocks. */
static void alltoall_bundled(struct schedule *schedule, const struct team *team, const struct blocks *send,
                             const struct blocks *receive, bool by_node) {
    struct bundle *bundle =
        bundle_new(schedule, team, team->rank, by_node ? 64 : 256, (struct ends){send, 0, team->size},
                   (struct ends){receive, 0, team->size});
    bundle_route(schedule, bundle, team, ROUTE_AROUND, 0, by_node);
    bundle_deliver(schedule, bundle);
    schedule_copy(schedule, blocks_at(receive, team->rank), blocks_at(send, team->rank));
}

void alltoallv_bruck(struct schedule *schedule, struct team *team, const struct blocks *send,
                     const struct blocks *receive) {
    alltoall_bundled(schedule, team, send, receive, false);
}

void alltoallv_two_level(struct schedule *schedule, struct team *team, const struct blocks *send,
                         const struct blocks *receive) {
    alltoall_bundled(schedule, team, send, receive, true);
}
