#include "coll/schedule/team.h"

#include "base/memory.h"
#include "base/settings.h"
#include "engine/peer/peer.h"

#include <stdlib.h>

static int compare_by_node(const void *left, const void *right, void *argument) {
    const int64_t *nodes = argument;
    int a = *(const int *)left, b = *(const int *)right;
    if (nodes[a] != nodes[b])
        return nodes[a] < nodes[b] ? -1 : 1;
    return a - b;
}

/* Fills in node_of, and returns the number of nodes. Processes know a node by different numbers, so the
 * numbering here follows rank order alone. */
static int number_nodes(struct placement *placement, int size, const int64_t *nodes) {
    int *sorted = placement->order, *leader_of = placement->position;
    for (int rank = 0; rank < size; rank++)
        sorted[rank] = rank;
    qsort_r(sorted, (size_t)size, sizeof *sorted, compare_by_node, (void *)nodes);
    for (int i = 0, leader = sorted[0]; i < size; i++) {
        if (nodes[sorted[i]] != nodes[leader])
            leader = sorted[i];
        leader_of[sorted[i]] = leader;
    }
    int count = 0;
    for (int rank = 0; rank < size; rank++)
        placement->node_of[rank] = leader_of[rank] == rank ? count++ : placement->node_of[leader_of[rank]];
    return count;
}

/* Returns whether the order is that of the ranks. */
static bool order_by_node(struct placement *placement, int size, int node_count) {
    int *starts = placement->starts = memory_zeroed(2 * (size_t)node_count + 1, sizeof *starts);
    int *leaders = starts + node_count + 1;
    for (int rank = 0; rank < size; rank++)
        placement->position[rank] = starts[placement->node_of[rank] + 1]++;
    for (int node = 0; node < node_count; node++)
        starts[node + 1] += starts[node];
    bool consecutive = true;
    for (int rank = 0; rank < size; rank++) {
        placement->position[rank] += starts[placement->node_of[rank]];
        placement->order[placement->position[rank]] = rank;
        consecutive &= placement->position[rank] == rank;
    }
    for (int node = 0; node < node_count; node++)
        leaders[node] = placement->order[starts[node]];
    placement->leaders = team_plain(node_count, 0);
    placement->leaders.members = leaders;
    return consecutive;
}

static void placement_free(struct placement *placement) {
    team_clear(&placement->local);
    free(placement->node_of);
    free(placement->starts);
    free(placement);
}

void team_lay_out(struct team *team, const int64_t *nodes) {
    struct placement *placement = memory_zeroed(1, sizeof *placement);
    placement->node_of = memory_zeroed(3 * (size_t)team->size, sizeof *placement->node_of);
    placement->order = placement->node_of + team->size;
    placement->position = placement->order + team->size;
    int node_count = number_nodes(placement, team->size, nodes);
    if (node_count == 1 || node_count == team->size) {
        team->flags |= node_count == 1 ? TEAM_ONE_NODE : 0;
        placement_free(placement);
        return;
    }
    team->flags |=
        TEAM_TWO_LEVELS | (order_by_node(placement, team->size, node_count) ? TEAM_CONSECUTIVE : 0);
    team->placement = placement;
    team_set_rank(team, team->rank);
}

void team_set_rank(struct team *team, int rank) {
    struct placement *placement = team->placement;
    team->rank = rank;
    if (!placement)
        return;
    int node = placement->node_of[rank], start = placement->starts[node];
    placement->leaders.rank = node;
    placement->local = team_plain(placement->starts[node + 1] - start, placement->position[rank] - start);
    placement->local.members = placement->order + start;
    placement->local.flags |= TEAM_ONE_NODE;
}

struct levels team_levels(const struct team *team, int root) {
    struct placement *placement = team->placement;
    struct levels levels = {&placement->local, placement->leaders, .root_node = placement->node_of[root]};
    levels.leaders.substitute_at = levels.root_node + 1;
    levels.leaders.substitute = root;
    if (levels.leaders.rank == levels.root_node)
        levels.local_head = placement->position[root] - placement->starts[levels.root_node];
    levels.leading = placement->local.rank == levels.local_head;
    return levels;
}

void team_clear(struct team *team) {
    if (team->node)
        team->leave_node(team->node);
    if (team->placement)
        placement_free(team->placement);
}

static void comm_team_destroy(struct comm_part *part) {
    sequence_close(&((struct comm_team *)part)->sequence);
    team_clear(&((struct comm_team *)part)->team);
    free(part);
}

static bool group_is_local(const struct group *group) {
    for (int rank = 0; rank < group->size; rank++)
        if (!peer_is_local(group_peer(group, rank)))
            return false;
    return true;
}

static void lay_out_group(struct team *team, const struct group *group, const char *pretended) {
    size_t period = pretended ? strlen(pretended) : 0;
    int64_t *nodes = memory_zeroed((size_t)group->size, sizeof *nodes);
    for (int rank = 0; rank < group->size; rank++)
        nodes[rank] = peer_node(group_peer(group, rank)) * 256 +
                      (period ? (unsigned char)pretended[(size_t)rank % period] : 0);
    team_lay_out(team, nodes);
    free(nodes);
}

struct comm_team *comm_team_make(struct comm *comm) {
    struct comm_team *made = memory_alloc(sizeof *made);
    made->part.destroy = comm_team_destroy;
    made->team = team_plain(comm->size, comm->rank);
    sequence_open(&made->sequence, comm);
    if (!settings.coll_pretend_nodes && group_is_local(comm->group))
        made->team.flags |= TEAM_ONE_NODE;
    else
        lay_out_group(&made->team, comm->group, settings.coll_pretend_nodes);
    comm->collectives = &made->part;
    return made;
}
