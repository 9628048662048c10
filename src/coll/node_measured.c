/* Large collectives on a node take whichever way has lately been fastest. Through a cache that the cores
 * share, copying twice beats cross-memory attach; between caches, writing past them or attaching wins by as
 * much. That depends on the machine, on where the ranks happen to run and on how the program uses its
 * buffers, so no fixed threshold can tell. All ways give the same result.
 *
 * A timed call starts with a meeting in which the ranks tell how long the previous one took. So all hold the
 * same records, and choose alike. Short calls are timed only now and then, since a meeting keeps ranks from
 * running ahead. The ranks also tell whether a buffer may be on a device. Then all use messages, which go
 * from device to device where they can, and meet in every call from then on. */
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
    SIZE_CLASSES = 12,
    FIRST_CLASS_BYTES = 8 * 1024,
    ALWAYS_TIMED_BYTES = 2 * 1024 * 1024,
    FIRST_DEVICE_BYTES = 32 * 1024,
    CALLS_PER_TIMING = 8,
};

struct races {
    struct contest of[RACE_KIND_COUNT][SIZE_CLASSES];
    struct contest *last; /* of the last timed call, or NULL */
    enum way last_way;
    int64_t last_bytes, last_began, last_took;
    bool is_timing, has_had_device;
};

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

/* Returns whether some rank has a device's buffer. */
static bool hear_times(struct schedule *schedule, struct node *node, bool has_twin) {
    struct races *races = node->races;
    int64_t took = meet_with_time(schedule, node, has_twin ? INT64_MAX : races->last_took);
    bool has_device = took == INT64_MAX;
    races->has_had_device |= has_device;
    if (races->last && took >= 0 && !has_device)
        contest_record(races->last, (int)races->last_way, (float)max64(took, 1) / (float)races->last_bytes);
    races->last = NULL;
    return has_device;
}

static enum way race_begin(struct schedule *schedule, struct team *team, enum race_kind kind, int64_t bytes,
                           bool has_twin) {
    struct node *node = team->node;
    if (!node->races)
        node->races = memory_zeroed(1, sizeof *node->races);
    struct races *races = node->races;
    struct contest *contest = contest_for_size(races->of[kind], SIZE_CLASSES, FIRST_CLASS_BYTES, bytes);
    int ways = team->facts & FACT_DIRECT ? WAY_COUNT : WAY_DIRECT;
    /* The turns are 0 in a trial and after it. */
    bool is_due = contest->turns % CALLS_PER_TIMING == 0 || bytes >= ALWAYS_TIMED_BYTES;
    races->is_timing = is_due || races->has_had_device || contest_trial_is_next(contest, ways);
    if (races->is_timing && hear_times(schedule, node, has_twin && bytes >= FIRST_DEVICE_BYTES))
        return WAY_MESSAGES;
    enum way way = (enum way)contest_pick(contest, ways);
    if (races->is_timing) {
        races->last = contest;
        races->last_way = way;
        races->last_bytes = max64(bytes, 1);
        races->last_began = clock_nanoseconds();
    }
    node->writer.policy = way == WAY_STREAMED ? STORES_NON_TEMPORAL : STORES_CACHED;
    schedule->bytes_copied = kind == RACE_BCAST ? bytes : kind < RACE_REDUCE ? bytes * team->size : 0;
    return way;
}

static void race_end(const struct team *team) {
    struct node *node = team->node;
    node->writer.policy = STORES_CACHED;
    if (node->races->is_timing)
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
