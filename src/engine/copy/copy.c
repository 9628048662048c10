#include "engine/copy/copy.h"

#include "base/clock.h"
#include "base/settings.h"
#include "engine/peer/table.h"

enum {
    FIRST_CLASS_BYTES = 8 * 1024,
    SMALLEST_NON_TEMPORAL_PIECE = 8 * 1024, /* each ends in a fence, which waits for memory */
    PIECES_WANTED = 8,
    TURNS_PER_TIMING = 8,
};

static bool has_begun(const struct autotuner *tuner) {
    return tuner->turns || tuner->trials || tuner->latest != 0;
}

/* A new size starts with the best method of the nearest smaller one, so that it seldom pays for learning. */
struct autotuner *copy_autotuner(struct copy_policy *policy, int64_t bytes) {
    int doublings = 63 - __builtin_clzll((uint64_t)max64(bytes / FIRST_CLASS_BYTES, 1));
    struct autotuner *tuner = &policy->by_size[min64(doublings, COPY_SIZE_CLASSES - 1)];
    for (struct autotuner *smaller = tuner; !has_begun(tuner) && smaller > policy->by_size;)
        if (has_begun(--smaller)) {
            tuner->best = smaller->best;
            break;
        }
    return tuner;
}

enum copy_method copy_choose(struct copy_policy *policy, int64_t bytes, bool cma_is_usable) {
    return (enum copy_method)autotuner_pick(copy_autotuner(policy, bytes),
                                            cma_is_usable ? COPY_CMA + 1 : COPY_CMA);
}

void copy_record(struct copy_policy *policy, int64_t bytes, enum copy_method method,
                 float nanoseconds_per_byte) {
    autotuner_record(copy_autotuner(policy, bytes), (int)method, nanoseconds_per_byte);
}

enum copy_method copy_stores_for(int peer) {
    const struct member *other = peer_member(peer);
    bool is_on_other_node = load_acquire(&other->state) != MEMBER_UNSTARTED && other->numa_node >= 0 &&
                            own_member->numa_node >= 0 && other->numa_node != own_member->numa_node;
    return is_on_other_node && !peers_outnumber_cpus() ? COPY_NON_TEMPORAL : COPY_CACHED;
}

struct store_turn copy_begin_stores(struct autotuner *tuner, int64_t bytes) {
    if (bytes < FIRST_CLASS_BYTES)
        return (struct store_turn){tuner->best, 0};
    enum copy_method stores = (enum copy_method)autotuner_pick(tuner, COPY_CMA);
    bool is_timed = tuner->turns % TURNS_PER_TIMING == 0; /* so is every turn of a trial */
    return (struct store_turn){stores, is_timed ? clock_nanoseconds() : 0};
}

/* The reader of non-temporal stores has to go to memory as well, which the writer does not see. */
void copy_end_stores(struct autotuner *tuner, struct store_turn turn, int64_t bytes) {
    fence_memory(); /* or the store buffer would hide much of the cost */
    float weight = turn.stores == COPY_NON_TEMPORAL ? 1.25F : 1;
    autotuner_record(tuner, (int)turn.stores,
                     weight * (float)(clock_nanoseconds() - turn.began) / (float)bytes);
}

int64_t copy_piece_bytes(int64_t whole, enum copy_method stores) {
    return max64(round_up(whole / PIECES_WANTED, COPY_SMALLEST_PIECE),
                 stores == COPY_NON_TEMPORAL ? SMALLEST_NON_TEMPORAL_PIECE : COPY_SMALLEST_PIECE);
}

NOINLINE static void pack_non_temporal(char *to, struct cursor *data, int64_t bytes) {
    _Alignas(CACHE_LINE) char packed[COPY_SMALLEST_PIECE];
    for (int64_t done = 0, step; (step = min64(sizeof packed, bytes - done)) > 0; done += step) {
        cursor_pack(data, packed, step);
        copy_non_temporal(to + done, packed, (size_t)step);
    }
}

void copy_in(void *to, struct cursor *data, int64_t bytes, enum copy_method stores) {
    bool is_non_temporal =
        stores == COPY_NON_TEMPORAL && bytes >= COPY_SMALLEST_PIECE && settings.numa_copies;
    if (data->type && is_non_temporal) {
        pack_non_temporal(to, data, bytes);
    } else if (data->type) {
        cursor_pack(data, to, bytes);
    } else {
        const void *from = address_add(data->base, data->position);
        if (is_non_temporal)
            copy_non_temporal(to, from, (size_t)bytes);
        else
            copy_shared(to, from, bytes);
        data->position += bytes;
    }
    if (is_non_temporal)
        copy_non_temporal_end();
}

void copy_out(struct cursor *data, const void *from, int64_t bytes, int64_t whole) {
    if (data->type) {
        cursor_unpack(data, from, bytes);
        return;
    }
    void *to = address_add(data->base, data->position);
    if (bytes >= COPY_SMALLEST_PIECE && cpu_cache_is_outgrown_by(whole))
        copy_past_caches(to, from, (size_t)bytes);
    else
        copy_shared(to, from, bytes);
    data->position += bytes;
}
