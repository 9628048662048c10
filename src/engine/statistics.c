#include "engine/statistics.h"

#include "boot/pmi_channel.h"
#include "engine/protocol.h"

_Atomic int64_t statistic_sleeps;
queue_listener *_Atomic statistic_listener;

/* Queues are walked when they are asked about, so that messages pay nothing for being counted. */
static int64_t table_length(const struct match_table *table) {
    int64_t length = table->key_count;
    for (uint32_t i = 0; i < table->bucket_count; i++)
        for (const struct match_entry *oldest = table->buckets[i]; oldest; oldest = oldest->other_keys)
            list_each (node, &oldest->same_key)
                length++;
    return length;
}

static int64_t lane_statistic(const struct lane *lane, enum statistic which) {
    switch (which) {
    case STATISTIC_POSTED_RECEIVES:
        return table_length(&lane->posted);
    case STATISTIC_UNEXPECTED_MESSAGES:
        return table_length(&lane->unexpected);
    case STATISTIC_UNEXPECTED_BYTES:
        return lane->unexpected_bytes;
    case STATISTIC_BYTES_SENT_ON_NODE:
        return lane->bytes_sent_on_node;
    case STATISTIC_BYTES_ACCESSED_REMOTELY:
        return lane->bytes_accessed_remotely;
    default:
        return lane->bytes_sent_off_node;
    }
}

int64_t statistic_read(enum statistic which) {
    if (which == STATISTIC_SLEEPS)
        return load_relaxed(&statistic_sleeps);
    if (which == STATISTIC_LAUNCHER_REQUESTS || which == STATISTIC_LAUNCHER_BYTES)
        return load_relaxed(which == STATISTIC_LAUNCHER_BYTES ? &pmi_byte_count : &pmi_request_count);
    int64_t sum = 0;
    for (uint32_t i = 0, count = load_acquire(&lane_count); i < count; i++) {
        lane_lock(lanes[i]);
        sum += lane_statistic(lanes[i], which);
        lane_unlock(lanes[i]);
    }
    return sum;
}
