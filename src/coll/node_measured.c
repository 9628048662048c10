/* Large collectives on a node take whichever way has lately been fastest. Through a cache that the cores
 * share, copying twice beats cross-memory attach; between caches, writing past them or attaching wins by as
 * much. That depends on the machine, on where the ranks happen to run and on how the program uses its
 * buffers, so no fixed threshold can tell. All ways give the same result.
 *
 * Each call starts with a meeting in which the ranks tell how long their previous one took. So all hold the
 * same records, and choose alike. They also tell whether a buffer may be on a device. Then all use messages,
 * which go from device to device where they can, and the call is no part of the race. */
#include "base/clock.h"
#include "base/contest.h"
#include "base/memory.h"
#include "coll/algorithms.h"
#include "coll/node.h"

enum way { WAY_CACHED, WAY_STREAMED, WAY_DIRECT, WAY_COUNT, WAY_MESSAGES };

enum race_kind {
    RACE_BCAST,
    RACE_GATHER,
    RACE_SCATTER,
    RACE_ALLGATHER,
    RACE_ALLTOALL,
    RACE_REDUCE,
    RACE_ALLREDUCE,
    RACE_REDUCE_SCATTER,
    RACE_KIND_COUNT
};

enum {
    SIZE_CLASSES = 7, /* each four times the one before */
    FIRST_CLASS_BYTES = 64 * 1024,
    TRIAL_CALLS = 2, /* in a row, since the first finds the caches as another way left them */
    TRIAL_PERIOD = 128,
};

struct race {
    uint32_t calls;
    enum way way;          /* of the last call */
    float cost[WAY_COUNT]; /* nanoseconds a byte; 0 until it has been tried */
};

struct races {
    struct race of[RACE_KIND_COUNT][SIZE_CLASSES];
    struct race *last;
    int64_t last_bytes, last_began, last_took;
    bool last_changed_way;
};

/* What was known of a way before a trial of it is too old to count. */
static void note_last_call(struct races *races, int64_t took) {
    float *known = &races->last->cost[races->last->way];
    *known = contest_smooth(races->last_changed_way ? 0 : *known,
                            (float)max64(took, 1) / (float)races->last_bytes);
}

/* Every way gets a trial at the start. After that the losers take turns, at first more often. */
static enum way next_way(const struct race *race, bool may_attach) {
    uint32_t ways = may_attach ? WAY_COUNT : WAY_DIRECT;
    if (race->calls < ways * TRIAL_CALLS)
        return (enum way)(race->calls / TRIAL_CALLS);
    uint32_t period = race->calls < TRIAL_PERIOD ? TRIAL_PERIOD / 8 : TRIAL_PERIOD;
    uint32_t until_end = period - race->calls % period;
    if (until_end < TRIAL_CALLS)
        return race->way;
    enum way best = WAY_CACHED;
    for (enum way way = WAY_STREAMED; way < ways; way++)
        best = race->cost[way] < race->cost[best] ? way : best;
    if (until_end > TRIAL_CALLS)
        return best;
    return (enum way)((best + 1 + (may_attach ? race->calls / period % 2 : 0)) % ways);
}

/* Returns the longest time that any rank took, or -1 on failure. */
static int64_t meet_with_time(struct schedule *schedule, struct node *node, int64_t took) {
    struct post *post = node_begin_writing(schedule, node);
    if (!post)
        return -1;
    post->note = took;
    if (!node_meet(schedule, node))
        return -1;
    for (int rank = 0; rank < node->size; rank++)
        took = max64(took, node_post_of(node, rank)->note);
    node_end_meeting(node);
    return took;
}

static enum way race_begin(struct schedule *schedule, struct team *team, enum race_kind kind, int64_t bytes,
                           bool has_twin) {
    struct node *node = team->node;
    if (!node->races)
        node->races = memory_zeroed(1, sizeof *node->races);
    struct races *races = node->races;
    int64_t took = meet_with_time(schedule, node, has_twin ? INT64_MAX : races->last_took);
    if (took == INT64_MAX) {
        races->last = NULL;
        return WAY_MESSAGES;
    }
    if (races->last && took >= 0)
        note_last_call(races, took);

    int size_class = 0;
    while (size_class < SIZE_CLASSES - 1 && bytes >= (int64_t)FIRST_CLASS_BYTES << 2 * size_class)
        size_class++;
    struct race *race = races->last = &races->of[kind][size_class];
    enum way way = next_way(race, team->facts & FACT_DIRECT);
    races->last_changed_way = way != race->way || race->calls == 0;
    races->last_bytes = bytes;
    races->last_began = clock_nanoseconds();
    race->way = way;
    race->calls++;
    node->writer.policy = way == WAY_STREAMED ? STORES_NON_TEMPORAL : STORES_CACHED;
    return way;
}

static void race_end(const struct team *team) {
    struct node *node = team->node;
    node->writer.policy = STORES_CACHED;
    node->races->last_took = clock_nanoseconds() - node->races->last_began;
}

void bcast_measured(struct schedule *schedule, struct team *team, struct cursor data, int root) {
    enum way way = race_begin(schedule, team, RACE_BCAST, cursor_left(&data), cursor_has_twin(&data));
    (way == WAY_MESSAGES ? bcast_binomial
     : way == WAY_DIRECT ? bcast_direct
                         : bcast_shared)(schedule, team, data, root);
    race_end(team);
}

void fan_measured(struct schedule *schedule, struct team *team, const struct fan *fan) {
    enum way way = race_begin(schedule, team, fan->at_root == STEP_SEND ? RACE_SCATTER : RACE_GATHER,
                              blocks_largest(&fan->all, team->size),
                              cursor_has_twin(&fan->mine) || cursor_has_twin(&fan->all.whole));
    (way == WAY_MESSAGES ? fan_linear : way == WAY_DIRECT ? fan_direct : fan_shared)(schedule, team, fan);
    race_end(team);
}

void allgather_measured(struct schedule *schedule, struct team *team, struct cursor mine,
                        const struct blocks *all) {
    enum way way = race_begin(schedule, team, RACE_ALLGATHER, blocks_largest(all, team->size),
                              cursor_has_twin(&mine) || blocks_have_twin(all, team->size));
    (way == WAY_MESSAGES ? allgather_pairs
     : way == WAY_DIRECT ? allgather_direct
                         : allgather_shared)(schedule, team, mine, all);
    race_end(team);
}

void alltoall_measured(struct schedule *schedule, struct team *team, const struct blocks *send,
                       const struct blocks *receive) {
    enum way way = race_begin(schedule, team, RACE_ALLTOALL, send->each,
                              cursor_has_twin(&send->whole) || cursor_has_twin(&receive->whole));
    (way == WAY_MESSAGES ? alltoall_windowed
     : way == WAY_DIRECT ? alltoall_direct
                         : alltoall_shared)(schedule, team, send, receive);
    race_end(team);
}

/* For reductions the direct way is a schedule, whose large messages attach. */
static bool reduction_takes_messages(struct schedule *schedule, struct team *team, enum race_kind kind,
                                     int64_t count) {
    return race_begin(schedule, team, kind, count * schedule->type->size, schedule->type->original) >=
           WAY_DIRECT;
}

void reduce_measured(struct schedule *schedule, struct team *team, struct vector vector, int root) {
    bool direct = reduction_takes_messages(schedule, team, RACE_REDUCE, vector.count);
    (direct ? reduce_halving : reduce_shared)(schedule, team, vector, root);
    race_end(team);
}

void allreduce_measured(struct schedule *schedule, struct team *team, struct vector vector) {
    bool direct = reduction_takes_messages(schedule, team, RACE_ALLREDUCE, vector.count);
    (direct ? allreduce_halving : allreduce_shared)(schedule, team, vector);
    race_end(team);
}

void reduce_scatter_measured(struct schedule *schedule, struct team *team, struct vector vector,
                             const struct blocks *shares) {
    bool direct = reduction_takes_messages(schedule, team, RACE_REDUCE_SCATTER, vector.count);
    (direct ? reduce_scatter_halving : reduce_scatter_shared)(schedule, team, vector, shares);
    race_end(team);
}
