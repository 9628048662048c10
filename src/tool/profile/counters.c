/* One thread's counts. This is on the path of every call, so it takes no lock and allocates nothing. */
#include "base/memory.h"
#include "boot/boot.h"
#include "tool/call/operation.h"
#include "tool/profile/profile.h"
#include "tool/profile/summary.h"
#include "tool/profile/tsc.h"

#include <string.h>

enum { FUNCTION_SLOTS = 2048, MOST_COMMUNICATORS = 32, RECENT_COMMUNICATORS = 8, TIME_BINS = 512 };
enum { NARROWEST_BIN_SHIFT = 10 };

struct function_slot {
    const char *name;
    uint64_t calls, bytes;
    int64_t time;
};

struct profile_counters {
    struct profile_counters *next;
    int64_t origin;
    int bin_shift; /* bins grow wider as the run goes on */
    int64_t bins[TIME_BINS];
    struct traffic traffic;
    struct recent_communicator {
        handle_t handle;
        const char *name;
        struct profile_row *row;
    } recent[RECENT_COMMUNICATORS];
    int communicator_count;
    struct profile_row communicators[MOST_COMMUNICATORS];
    struct function_slot functions[FUNCTION_SLOTS];
};

static struct profile_counters *_Atomic all_counters;

struct profile_counters *profile_counters_new(void) {
    struct profile_counters *counters = memory_zeroed(1, sizeof *counters);
    counters->origin = tsc_nanoseconds();
    counters->bin_shift = NARROWEST_BIN_SHIFT;
    while (!atomic_compare_exchange_weak(&all_counters, &counters->next, counters)) {
    }
    return counters;
}

/* By the address of the name. There are more slots than entry points. */
static struct function_slot *slot_for(struct profile_counters *counters, const char *name) {
    size_t index = (uintptr_t)name / 8 % FUNCTION_SLOTS;
    while (counters->functions[index].name && counters->functions[index].name != name)
        index = (index + 1) % FUNCTION_SLOTS;
    counters->functions[index].name = name;
    return &counters->functions[index];
}

COLD static struct profile_row *row_for_name(struct profile_counters *counters, struct comm *comm) {
    char given[MPI_MAX_OBJECT_NAME];
    int length;
    comm_get_name(comm, given, &length);
    const char *name = length ? given : "(unnamed)";
    for (int i = 0; i < counters->communicator_count; i++)
        if (strcmp(counters->communicators[i].name, name) == 0)
            return &counters->communicators[i];
    if (counters->communicator_count < MOST_COMMUNICATORS)
        counters->communicator_count++;
    struct profile_row *row = &counters->communicators[counters->communicator_count - 1];
    row->is_communicator = true;
    (void)snprintf(row->name, sizeof row->name, "%s",
                   counters->communicator_count == MOST_COMMUNICATORS ? "(others)" : name);
    return row;
}

static struct profile_row *row_for(struct profile_counters *counters, struct comm *comm) {
    handle_t handle = object_handle(&comm->object);
    struct recent_communicator *recent = &counters->recent[handle % RECENT_COMMUNICATORS];
    if (unlikely(recent->handle != handle || recent->name != comm->name))
        *recent = (struct recent_communicator){handle, comm->name, row_for_name(counters, comm)};
    return recent->row;
}

COLD static void widen_bins(struct profile_counters *counters) {
    for (size_t i = 0; i < TIME_BINS; i++)
        counters->bins[i] = i < TIME_BINS / 2 ? counters->bins[2 * i] + counters->bins[2 * i + 1] : 0;
    counters->bin_shift++;
}

static void add_time(struct profile_counters *counters, int64_t from, int64_t to) {
    from = max64(0, from - counters->origin);
    to -= counters->origin;
    while (unlikely(to >> counters->bin_shift >= TIME_BINS))
        widen_bins(counters);
    for (int64_t bin = from >> counters->bin_shift; from < to; bin++) {
        int64_t until = min64(to, (bin + 1) << counters->bin_shift);
        counters->bins[bin] += until - from;
        from = until;
    }
}

static void add_message(struct traffic *traffic, int peer, uint64_t bytes, bool is_fetch) {
    if (peer < 0)
        return;
    traffic->sizes[bytes ? min64(64 - __builtin_clzll(bytes), SIZE_CLASSES - 1) : 0]++;
    if (peer < job.size)
        (is_fetch ? traffic->fetched : traffic->sent)[rank_group(peer, job.size)] += bytes;
}

/* Returns the bytes that the call has sent. Those of a persistent request count each time that it starts. */
static uint64_t add_traffic(struct profile_counters *counters, const struct call_frame *frame) {
    const struct call_facts *facts = &frame->facts;
    if (facts->form == FORM_PERSISTENT)
        return 0;
    uint64_t bytes = frame->bytes;
    add_message(&counters->traffic, call_peer(facts), bytes, facts->is_fetch);
    for (int i = 0; facts->role == ROLE_START && i < facts->request_count; i++) {
        const struct tracked_operation *operation = operation_find(handle_from(facts->requests[i]));
        if (operation) {
            add_message(&counters->traffic, operation->peer, operation->bytes, false);
            bytes += operation->bytes;
        }
    }
    return bytes;
}

void profile_count_call(struct profile_counters *counters, const struct call_frame *frame, int error) {
    int64_t now = max64(frame->started, tsc_nanoseconds());
    const struct call_facts *facts = &frame->facts;
    struct function_slot *slot = slot_for(counters, frame->name);
    uint64_t bytes = error ? 0 : add_traffic(counters, frame);
    slot->calls++;
    slot->bytes += bytes;
    if (frame->is_outermost) {
        slot->time += now - frame->started;
        add_time(counters, frame->started, now);
    }
    /* Another thread, or a callback, may have freed the communicator while the call was waiting. */
    if (facts->role != ROLE_ACCESS && facts->comm && object_find(KIND_COMM, frame->comm_handle)) {
        struct profile_row *row = row_for(counters, facts->comm);
        row->calls++;
        row->bytes += bytes;
    }
}

/* Shares out `time`, spent evenly between two moments of the run, among the columns. */
static void spread(struct rank_summary *sum, int64_t duration, int64_t from, int64_t to, int64_t time) {
    int64_t width = duration / TIME_COLUMNS + 1;
    for (int64_t column = max64(0, from / width); column < TIME_COLUMNS && column * width < to; column++) {
        int64_t overlap = min64(to, (column + 1) * width) - max64(from, column * width);
        int64_t share = (int64_t)((double)time * (double)overlap / (double)max64(1, to - from));
        sum->columns[column] = min64(width, sum->columns[column] + max64(0, share));
    }
}

static void sum_traffic(struct traffic *sum, const struct traffic *part) {
    for (int i = 0; i < MOST_RANK_GROUPS; i++) {
        sum->sent[i] += part->sent[i];
        sum->fetched[i] += part->fetched[i];
    }
    for (int i = 0; i < SIZE_CLASSES; i++)
        sum->sizes[i] += part->sizes[i];
}

static struct profile_row *append_row(struct rank_summary *sum, struct profile_row *rows,
                                      struct profile_row row) {
    rows = memory_resize(rows, (size_t)sum->row_count + 1, sizeof row);
    rows[sum->row_count++] = row;
    return rows;
}

static struct profile_row *append_function(struct rank_summary *sum, struct profile_row *rows,
                                           struct function_slot slot) {
    struct profile_row row = {.calls = slot.calls, .bytes = slot.bytes, .time = slot.time};
    (void)snprintf(row.name, sizeof row.name, "%s", slot.name);
    sum->time_in_mpi += slot.time;
    sum->bytes += slot.bytes;
    return append_row(sum, rows, row);
}

struct profile_row *profile_counters_sum(struct rank_summary *sum, int64_t start, int64_t finished,
                                         int64_t end) {
    struct profile_row *rows = NULL;
    for (const struct profile_counters *counters = all_counters; counters; counters = counters->next) {
        for (int64_t bin = 0; bin < TIME_BINS; bin++) {
            int64_t from = counters->origin + (bin << counters->bin_shift);
            int64_t to = min64(finished, from + (INT64_C(1) << counters->bin_shift));
            spread(sum, end - start, from - start, to - start, counters->bins[bin]);
        }
        sum_traffic(&sum->traffic, &counters->traffic);
        for (int i = 0; i < FUNCTION_SLOTS; i++)
            if (counters->functions[i].name)
                rows = append_function(sum, rows, counters->functions[i]);
        for (int i = 0; i < counters->communicator_count; i++)
            rows = append_row(sum, rows, counters->communicators[i]);
    }
    spread(sum, end - start, finished - start, end - start, end - finished);
    return end > finished
               ? append_function(sum, rows, (struct function_slot){"MPI_Finalize", 1, 0, end - finished})
               : rows;
}
