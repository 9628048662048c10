/* Barrier and broadcast, as schedules. */
#include "coll/algorithms/algorithms.h"

enum { KNOMIAL_RADIX = 8, PIPELINE_SEGMENT = 256 * 1024 };

static const struct cursor signal_only;

void barrier_dissemination(struct schedule *schedule, struct team *team) {
    for (int64_t distance = 1; distance < team->size; distance *= 2) {
        schedule_transfer(schedule, STEP_SEND, team, team_shift(team, (int)distance), signal_only);
        schedule_transfer(schedule, STEP_RECEIVE, team, team_shift(team, (int)-distance), signal_only);
        schedule_wait(schedule);
    }
}

/* A rank's place in a k-nomial tree: write its distance from the root in base `radix`; the parent has the
 * lowest nonzero digit cleared, and each child has one lower digit set. */
struct knomial_place {
    int radix, distance;
    int64_t span; /* the weight of that lowest digit */
};

static struct knomial_place knomial_place_of(const struct team *team, int root, int radix) {
    struct knomial_place place = {radix, team_shift(team, -root), 1};
    while (place.span < team->size && place.distance % (place.span * radix) == 0)
        place.span *= radix;
    return place;
}

static void transfer_with_parent(struct schedule *schedule, enum step_kind kind, const struct team *team,
                                 struct knomial_place place, struct cursor data) {
    if (place.distance == 0)
        return;
    int parent = team_shift(team, (int)-(place.distance % (place.span * place.radix)));
    schedule_transfer(schedule, kind, team, parent, data);
    schedule_wait(schedule);
}

/* The largest subtree first, since it has the longest way to go. */
static void transfer_with_children(struct schedule *schedule, enum step_kind kind, const struct team *team,
                                   struct knomial_place place, struct cursor data) {
    for (int64_t weight = place.span / place.radix; weight > 0; weight /= place.radix)
        for (int digit = 1; digit < place.radix && place.distance + digit * weight < team->size; digit++)
            schedule_transfer(schedule, kind, team, team_shift(team, (int)(digit * weight)), data);
    schedule_wait(schedule);
}

static void pass_down(struct schedule *schedule, const struct team *team, struct cursor data, int root,
                      int radix) {
    struct knomial_place place = knomial_place_of(team, root, radix);
    transfer_with_parent(schedule, STEP_RECEIVE, team, place, data);
    transfer_with_children(schedule, STEP_SEND, team, place, data);
}

void barrier_tree(struct schedule *schedule, struct team *team) {
    struct knomial_place place = knomial_place_of(team, 0, TRANSFER_WINDOW);
    transfer_with_children(schedule, STEP_RECEIVE, team, place, signal_only);
    transfer_with_parent(schedule, STEP_SEND, team, place, signal_only);
    pass_down(schedule, team, signal_only, 0, TRANSFER_WINDOW);
}

void bcast_binomial(struct schedule *schedule, struct team *team, struct cursor data, int root) {
    pass_down(schedule, team, data, root, 2);
}

void bcast_knomial(struct schedule *schedule, struct team *team, struct cursor data, int root) {
    pass_down(schedule, team, data, root, KNOMIAL_RADIX);
}

void bcast_flat(struct schedule *schedule, struct team *team, struct cursor data, int root) {
    pass_down(schedule, team, data, root, TRANSFER_WINDOW);
}

/* A chain from the root, in which a rank passes on one segment while the next arrives. */
void bcast_pipeline(struct schedule *schedule, struct team *team, struct cursor data, int root) {
    int next = team_shift(team, 1);
    for (int64_t at = 0; at < cursor_left(&data); at += PIPELINE_SEGMENT) {
        struct cursor segment = slice_of(data, at, at + PIPELINE_SEGMENT);
        if (team->rank != root)
            schedule_receive(schedule, team, team_shift(team, -1), segment);
        schedule_wait(schedule);
        if (next != root)
            schedule_send(schedule, team, next, segment);
    }
    schedule_wait(schedule);
}

void bcast_scatter_allgather(struct schedule *schedule, struct team *team, struct cursor data, int root) {
    struct blocks pieces = blocks_even(data, (cursor_left(&data) + team->size - 1) / team->size);
    rooted_binomial(schedule, team,
                    &(struct rooted){STEP_SEND, root, blocks_at(&pieces, team->rank), pieces});
    allgather_bruck_in_place(schedule, team, &pieces, root);
}
