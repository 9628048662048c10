/* Large collectives on a node copy by the method that the engine's copy policy finds fastest. All methods
 * give the same result. Mappable buffers need no timing: see mapped.c.
 *
 * A timed call starts with a barrier in which the ranks tell how long the previous one took, so all hold the
 * same records and choose alike. Short calls are timed only now and then, since the barrier keeps ranks from
 * running ahead. The others change no record, since a rank may abandon one that the rest complete.
 *
 * The ranks also tell whether a buffer may be on a device. Then all use messages, which go from device to
 * device where they can, and every later call starts with the barrier. */
#include "base/clock.h"
#include "base/memory.h"
#include "coll/node/node.h"

enum { ALWAYS_TIMED_BYTES = 2 * 1024 * 1024, FIRST_DEVICE_BYTES = 32 * 1024, CALLS_PER_TIMING = 8 };

struct tuning {
    struct copy_policy policies[COLL_REDUCE_SCATTER + 1];
    struct copy_policy *last; /* of the last timed call, or NULL */
    enum copy_method method;  /* of that call, like the next three */
    int64_t bytes, began, took;
    bool is_timing, has_had_device;
};

/* Returns false if the call has to use messages. `skipped` calls of its kind and size were not timed. */
static bool begin_timed(struct schedule *schedule, struct team *team, struct copy_policy *policy,
                        int64_t bytes, int skipped, bool on_device) {
    struct tuning *tuning = team->node->tuning;
    bool has_cma = team->flags & TEAM_CMA;
    int64_t took = node_largest(schedule, team->node, on_device ? INT64_MAX : tuning->took);
    if (took < 0)
        return false;
    if (tuning->last && took != INT64_MAX)
        copy_record(tuning->last, tuning->bytes, tuning->method,
                    (float)max64(took, 1) / (float)tuning->bytes);
    tuning->last = took == INT64_MAX ? NULL : policy;
    tuning->has_had_device |= !tuning->last;
    if (!tuning->last)
        return false;
    while (skipped-- > 0 && !autotuner_trial_is_next(copy_autotuner(policy, bytes), COPY_CMA + has_cma))
        copy_choose(policy, bytes, has_cma);
    tuning->method = copy_choose(policy, bytes, has_cma);
    tuning->bytes = max64(bytes, 1);
    tuning->began = clock_nanoseconds();
    return true;
}

/* Picks the kernel through shared memory, the one by CMA, or messages. */
enum data_path { BY_SLOTS, BY_CMA, BY_MESSAGES };

static enum data_path begin(struct schedule *schedule, struct team *team, enum coll_kind kind, int64_t bytes,
                            bool has_device_type) {
    struct node *node = team->node;
    struct tuning *tuning = node->tuning = node->tuning ? node->tuning : memory_zeroed(1, sizeof *tuning);
    const struct autotuner *tuner = copy_autotuner(&tuning->policies[kind], bytes);
    /* The turns are 0 at first, in a trial and after it. The hash keeps the sample out of step with loops. */
    bool is_due = tuner->turns == 0 || bytes >= ALWAYS_TIMED_BYTES || tuning->has_had_device ||
                  autotuner_trial_is_next(tuner, COPY_CMA + !!(team->flags & TEAM_CMA));
    tuning->is_timing = is_due || hash_onto(0, node->call) < UINT64_MAX / CALLS_PER_TIMING;
    if (tuning->is_timing &&
        !begin_timed(schedule, team, &tuning->policies[kind], bytes, is_due ? 0 : CALLS_PER_TIMING - 1,
                     has_device_type && bytes >= FIRST_DEVICE_BYTES))
        return BY_MESSAGES;
    enum copy_method method = tuning->is_timing ? tuning->method : (enum copy_method)tuner->best;
    node->stores = method == COPY_CMA ? COPY_CACHED : method;
    schedule->bytes_copied = kind == COLL_BCAST ? bytes : kind < COLL_REDUCE ? bytes * team->size : 0;
    return method == COPY_CMA ? BY_CMA : BY_SLOTS;
}

static void end(struct node *node) {
    node->stores = COPY_CACHED;
    if (node->tuning->is_timing)
        node->tuning->took = clock_nanoseconds() - node->tuning->began;
}

void bcast_measured(struct schedule *schedule, struct team *team, struct cursor data, int root) {
    static bcast_algorithm *const by[] = {bcast_shared, bcast_direct, bcast_binomial};
    if (bcast_mapped(schedule, team, data, root))
        return;
    by[begin(schedule, team, COLL_BCAST, cursor_left(&data), cursor_has_device_type(&data))](schedule, team,
                                                                                             data, root);
    end(team->node);
}

void rooted_measured(struct schedule *schedule, struct team *team, const struct rooted *args) {
    static rooted_algorithm *const by[] = {rooted_shared, rooted_direct, rooted_linear};
    if (rooted_mapped(schedule, team, args))
        return;
    enum data_path path =
        begin(schedule, team, args->at_root == STEP_SEND ? COLL_SCATTER : COLL_GATHER,
              blocks_largest(&args->all, team->size),
              cursor_has_device_type(&args->mine) || cursor_has_device_type(&args->all.whole));
    by[path](schedule, team, args);
    end(team->node);
}

void allgather_measured(struct schedule *schedule, struct team *team, struct cursor mine,
                        const struct blocks *all) {
    static allgather_algorithm *const by[] = {allgather_shared, allgather_direct, allgather_pairs};
    if (allgather_mapped(schedule, team, mine, all))
        return;
    enum data_path path = begin(schedule, team, COLL_ALLGATHER, blocks_largest(all, team->size),
                                cursor_has_device_type(&mine) || blocks_have_device_type(all, team->size));
    by[path](schedule, team, mine, all);
    end(team->node);
}

void alltoall_measured(struct schedule *schedule, struct team *team, const struct blocks *send,
                       const struct blocks *receive) {
    static alltoall_algorithm *const by[] = {alltoall_shared, alltoall_direct, alltoall_windowed};
    if (alltoall_mapped(schedule, team, send, receive))
        return;
    bool has_device_type = cursor_has_device_type(&send->whole) || cursor_has_device_type(&receive->whole);
    by[begin(schedule, team, COLL_ALLTOALL, send->each, has_device_type)](schedule, team, send, receive);
    end(team->node);
}

/* A reduction gets CMA by a schedule, whose large messages use it. */
static bool reduces_in_slots(struct schedule *schedule, struct team *team, enum coll_kind kind,
                             int64_t count) {
    return begin(schedule, team, kind, count * schedule->type->size, schedule->type->original) == BY_SLOTS;
}

void reduce_measured(struct schedule *schedule, struct team *team, struct vector vector, int root) {
    if (reduce_mapped(schedule, team, vector, root))
        return;
    bool in_slots = reduces_in_slots(schedule, team, COLL_REDUCE, vector.count);
    (in_slots ? reduce_shared : reduce_halving)(schedule, team, vector, root);
    end(team->node);
}

void allreduce_measured(struct schedule *schedule, struct team *team, struct vector vector) {
    if (allreduce_mapped(schedule, team, vector))
        return;
    bool in_slots = reduces_in_slots(schedule, team, COLL_ALLREDUCE, vector.count);
    (in_slots ? allreduce_shared : allreduce_halving)(schedule, team, vector);
    end(team->node);
}

void reduce_scatter_measured(struct schedule *schedule, struct team *team, struct vector vector,
                             const struct blocks *shares) {
    if (reduce_scatter_mapped(schedule, team, vector, shares))
        return;
    bool in_slots = reduces_in_slots(schedule, team, COLL_REDUCE_SCATTER, vector.count);
    (in_slots ? reduce_scatter_shared : reduce_scatter_halving)(schedule, team, vector, shares);
    end(team->node);
}
