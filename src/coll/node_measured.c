/* Large collectives on a node take whichever way has lately been fastest. Through a cache that the cores
 * share, copying twice beats cross-memory attach; between caches, writing past them or attaching wins by as
 * much. That depends on the machine, on where the ranks happen to run and on how the program uses its
 * buffers, so no fixed threshold can tell. All ways give the same result.
 *
 * A timed call starts with a meeting in which the ranks tell how long the previous one took. So all hold the
 * same records, and choose alike. Short calls are timed only now and then, since a meeting keeps ranks from
 * running ahead. The others change no record, since a rank may abandon one that the rest complete. The ranks
 * also tell whether a buffer may be on a device. Then all use messages, which go from device to device where
 * they can, and meet in every call from then on. */
#include "base/clock.h"
#include "base/memory.h"
#include "coll/algorithms.h"
#include "coll/node.h"
#include "engine/copy/copy.h"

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
    SIZE_CLASSES = COPY_SIZE_CLASSES,
    ALWAYS_TIMED_BYTES = 2 * 1024 * 1024,
    FIRST_DEVICE_BYTES = 32 * 1024,
    CALLS_PER_TIMING = 8,
    LARGEST_CALL_STRIDE = 64,
};

/* In call numbers. */
struct timing {
    uint64_t last, next;
    int64_t untimed; /* calls since the last, by this rank's own count */
};

struct races {
    struct copy_policy of[RACE_KIND_COUNT];
    struct timing timings[RACE_KIND_COUNT][SIZE_CLASSES];
    struct autotuner *last; /* of the last timed call, or NULL */
    enum way last_way;
    int64_t last_bytes, last_began, last_took;
    bool is_timing, has_had_device;
};

/* Returns the longest time that any rank took, or -1 on failure. `untimed` becomes the largest count. */
static int64_t meet_with_time(struct schedule *schedule, struct node *node, int64_t took, int64_t *untimed) {
    struct post *post = node_begin_writing(schedule, node);
    if (!post)
        return -1;
    node_shrink_round(node);
    post = node_post_of(node, node->rank);
    post->note = took;
    memcpy(post->data, untimed, sizeof *untimed);
    if (!node_meet(schedule, node))
        return -1;
    for (int rank = 0; rank < node->size; rank++) {
        int64_t count;
        memcpy(&count, node_post_of(node, rank)->data, sizeof count);
        *untimed = max64(*untimed, count);
        took = max64(took, node_post_of(node, rank)->note);
    }
    node_end_meeting(node);
    return took;
}

/* Other calls have numbers too, so it goes by how far apart those of this kind and size have lately been. */
static void plan_next_timing(struct timing *timing, uint64_t call, bool is_urgent) {
    int64_t stride = timing->last ? (int64_t)(call - timing->last) / (timing->untimed + 1) : 1;
    int64_t gap = is_urgent ? 1 : CALLS_PER_TIMING * min64(max64(stride, 1), LARGEST_CALL_STRIDE);
    *timing = (struct timing){call, call + (uint64_t)gap, 0};
}

static enum way begin_timed(struct schedule *schedule, struct team *team, struct autotuner *tuner,
                            struct timing *timing, int64_t bytes, bool has_twin) {
    struct node *node = team->node;
    struct races *races = node->races;
    int64_t took = meet_with_time(schedule, node, has_twin ? INT64_MAX : races->last_took, &timing->untimed);
    if (took < 0)
        return WAY_MESSAGES;
    if (races->last && took != INT64_MAX)
        autotuner_record(races->last, (int)races->last_way, (float)max64(took, 1) / (float)races->last_bytes);
    races->last = NULL;
    if (took == INT64_MAX) {
        races->has_had_device = true;
        return WAY_MESSAGES;
    }
    int ways = team->facts & FACT_DIRECT ? WAY_COUNT : WAY_DIRECT;
    for (int64_t i = 0; i < timing->untimed && !autotuner_trial_is_next(tuner, ways); i++)
        autotuner_pick(tuner, ways);
    node->long_calls += (uint64_t)timing->untimed + 1;
    races->last = tuner;
    races->last_way = (enum way)autotuner_pick(tuner, ways);
    races->last_bytes = max64(bytes, 1);
    /* The turns are 0 in a trial and after it. */
    plan_next_timing(timing, node->call, tuner->turns == 0 || autotuner_trial_is_next(tuner, ways));
    races->last_began = clock_nanoseconds();
    return races->last_way;
}

static enum way race_begin(struct schedule *schedule, struct team *team, enum race_kind kind, int64_t bytes,
                           bool has_twin) {
    struct node *node = team->node;
    if (!node->races)
        node->races = memory_zeroed(1, sizeof *node->races);
    struct races *races = node->races;
    struct autotuner *tuner = copy_autotuner(&races->of[kind], bytes);
    struct timing *timing = &races->timings[kind][tuner - races->of[kind].by_size];
    races->is_timing = node->call >= timing->next || bytes >= ALWAYS_TIMED_BYTES || races->has_had_device;
    timing->untimed += !races->is_timing;
    enum way way = races->is_timing ? begin_timed(schedule, team, tuner, timing, bytes,
                                                  has_twin && bytes >= FIRST_DEVICE_BYTES)
                                    : (enum way)tuner->best;
    if (way == WAY_MESSAGES)
        return way;
    node->stores = way == WAY_STREAMED ? COPY_NON_TEMPORAL : COPY_CACHED;
    schedule->bytes_copied = kind == RACE_BCAST ? bytes : kind < RACE_REDUCE ? bytes * team->size : 0;
    return way;
}

static void race_end(const struct team *team) {
    struct node *node = team->node;
    node->stores = COPY_CACHED;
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
