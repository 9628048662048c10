#include "engine/payload.h"

#include "base/clock.h"
#include "base/cpu.h"
#include "base/fence.h"

enum {
    SMALLEST_NON_TEMPORAL_PIECE = 8 * 1024, /* each ends in a fence, which waits for memory */
    PIECES_WANTED = 8,
    BYPASSES_TO_DOUBT = 8,
    TURNS_PER_TIMING = 32, /* one costs about as much as a small piece */
};

int64_t payload_piece(const struct payload_writer *writer, const struct cursor *data) {
    bool non_temporal = writer->policy == STORES_NON_TEMPORAL || writer->contests[data->type != NULL].leader;
    int64_t smallest = non_temporal ? SMALLEST_NON_TEMPORAL_PIECE : PAYLOAD_SMALLEST_PIECE;
    return max64(round_up(data->bytes / PIECES_WANTED, PAYLOAD_SMALLEST_PIECE), smallest);
}

void payload_write_cached(struct cursor *data, void *payload, int64_t bytes) {
    if (data->type) {
        cursor_pack(data, payload, bytes);
    } else {
        payload_copy(payload, address_add(data->base, data->position), bytes);
        data->position += bytes;
    }
}

static void write_non_temporal(struct cursor *data, void *payload, int64_t bytes) {
    if (data->type) {
        _Alignas(CACHE_LINE) char packed[PAYLOAD_SMALLEST_PIECE];
        for (int64_t done = 0, step; (step = min64(sizeof packed, bytes - done)) > 0; done += step) {
            cursor_pack(data, packed, step);
            copy_non_temporal(address_add(payload, done), packed, (size_t)step);
        }
    } else {
        copy_non_temporal(payload, data->base + data->position, (size_t)bytes);
        data->position += bytes;
    }
    copy_non_temporal_end();
}

static float cost_since(int64_t start, int64_t bytes) {
    return (float)(clock_nanoseconds() - start) / (float)bytes;
}

static int write_measured(struct payload_writer *writer, struct cursor *data, void *payload, int64_t bytes) {
    bool scattered = data->type != NULL;
    struct contest *contest = &writer->contests[scattered];
    writer->bypasses = 0;
    bool non_temporal = contest_pick(contest, 2);
    bool is_timed =
        contest->turns == 0 /* in a trial */ || contest->turns % TURNS_PER_TIMING == CONTEST_OPENING_TURNS;
    int64_t start = is_timed ? clock_nanoseconds() : 0;
    (non_temporal ? write_non_temporal : payload_write_cached)(data, payload, bytes);
    if (!is_timed)
        return 0;
    fence_memory(); /* or the store buffer would hide much of a small piece */
    int stopwatch = 2 * scattered + non_temporal;
    float write_cost = cost_since(start, bytes), read_cost = load_relaxed(&writer->read_costs[stopwatch]);
    if (read_cost > 0)
        contest_record(contest, non_temporal, write_cost + read_cost);
    return stopwatch + 1;
}

int payload_write(struct payload_writer *writer, struct cursor *data, void *payload, int64_t bytes) {
    if (bytes >= PAYLOAD_SMALLEST_PIECE && writer->policy == STORES_MEASURED)
        return write_measured(writer, data, payload, bytes);
    if (bytes >= PAYLOAD_SMALLEST_PIECE && writer->policy == STORES_NON_TEMPORAL)
        write_non_temporal(data, payload, bytes);
    else
        payload_write_cached(data, payload, bytes);
    return 0;
}

void payload_note_bypass(struct payload_writer *writer) {
    if (++writer->bypasses == BYPASSES_TO_DOUBT)
        contest_reopen(&writer->contests[0]);
}

void payload_read_piece(struct cursor *data, const void *payload, int64_t bytes, int64_t whole,
                        _Atomic float *cost) {
    int64_t start = cost ? clock_nanoseconds() : 0;
    if (!data->type && cpu_cache_is_outgrown_by(whole)) {
        copy_past_caches(address_add(data->base, data->position), payload, (size_t)bytes);
        data->position += bytes;
    } else {
        payload_read(data, payload, bytes);
    }
    if (cost)
        store_relaxed(cost, cost_since(start, bytes));
}
