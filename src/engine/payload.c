#include "engine/payload.h"

#include "base/clock.h"

enum {
    SMALLEST_PIECE = 4 * 1024,
    SMALLEST_NON_TEMPORAL_PIECE = 8 * 1024, /* each ends in a fence, which waits for memory */
    PIECES_WANTED = 8,
    TURNS_PER_TIMING = 4,
};

/* Non-temporal stores must win clearly, since the reader then has to go to memory. */
#define NON_TEMPORAL_HANDICAP 1.4F

int64_t payload_piece(const struct payload_writer *writer, const struct cursor *data) {
    bool non_temporal =
        writer->policy == STORES_NON_TEMPORAL || (data->type ? writer->scattered : writer->contiguous).leader;
    int64_t smallest = non_temporal ? SMALLEST_NON_TEMPORAL_PIECE : SMALLEST_PIECE;
    return max64(round_up(data->bytes / PIECES_WANTED, SMALLEST_PIECE), smallest);
}

static void write_cached(struct cursor *data, void *payload, int64_t bytes) {
    if (data->type) {
        cursor_pack(data, payload, bytes);
    } else {
        payload_copy(payload, address_add(data->base, data->position), bytes);
        data->position += bytes;
    }
}

static void write_non_temporal(struct cursor *data, char *payload, int64_t bytes) {
    if (data->type) {
        _Alignas(CACHE_LINE) char packed[SMALLEST_PIECE];
        for (int64_t done = 0, step; (step = min64(sizeof packed, bytes - done)) > 0; done += step) {
            cursor_pack(data, packed, step);
            copy_non_temporal(payload + done, packed, (size_t)step);
        }
    } else {
        copy_non_temporal(payload, data->base + data->position, (size_t)bytes);
        data->position += bytes;
    }
    copy_non_temporal_end();
}

static void write_measured(struct contest *contest, struct cursor *data, void *payload, int64_t bytes) {
    bool non_temporal = contest_pick(contest);
    bool is_timed = non_temporal != contest->leader || contest->turn % TURNS_PER_TIMING == 0;
    int64_t start = is_timed ? clock_nanoseconds() : 0;
    if (non_temporal)
        write_non_temporal(data, payload, bytes);
    else
        write_cached(data, payload, bytes);
    if (is_timed)
        contest_record(contest, non_temporal,
                       (float)(clock_nanoseconds() - start) / (float)bytes *
                           (non_temporal ? NON_TEMPORAL_HANDICAP : 1));
}

void payload_write(struct payload_writer *writer, struct cursor *data, void *payload, int64_t bytes) {
    if (bytes < SMALLEST_PIECE || writer->policy == STORES_CACHED)
        write_cached(data, payload, bytes);
    else if (writer->policy == STORES_NON_TEMPORAL)
        write_non_temporal(data, payload, bytes);
    else
        write_measured(data->type ? &writer->scattered : &writer->contiguous, data, payload, bytes);
}
