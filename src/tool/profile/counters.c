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

struct tally {
    struct tally *next;
    int64_t origin;
    int bin_shift; /* bins grow wider as the run goes on */
    int64_t bins[TIME_BINS];
    struct traffic traffic;
    struct recent_communicator {
        handle_t handle;
        const char *name;
        struct row *row;
    } recent[RECENT_COMMUNICATORS];
    int communicator_count;
    struct row communicators[MOST_COMMUNICATORS];
    struct function_slot functions[FUNCTION_SLOTS];
};

static struct tally *_Atomic tallies;

struct tally *tally_new(void) {
    struct tally *tally = memory_zeroed(1, sizeof *tally);
    tally->origin = stopwatch_read();
    tally->bin_shift = NARROWEST_BIN_SHIFT;
    while (!atomic_compare_exchange_weak(&tallies, &tally->next, tally)) {
    }
    return tally;
}

/* By the address of the name. There are more slots than entry points. */
static struct function_slot *slot_for(struct tally *tally, const char *name) {
    size_t index = (uintptr_t)name / 8 % FUNCTION_SLOTS;
    while (tally->functions[index].name && tally->functions[index].name != name)
        index = (index + 1) % FUNCTION_SLOTS;
    tally->functions[index].name = name;
    return &tally->functions[index];
}

COLD static struct row *row_for_name(struct tally *tally, struct comm *comm) {
    char given[MPI_MAX_OBJECT_NAME];
    int length;
    comm_get_name(comm, given, &length);
    const char *name = length ? given : "(unnamed)";
    for (int i = 0; i < tally->communicator_count; i++)
        if (strcmp(tally->communicators[i].name, name) == 0)
            return &tally->communicators[i];
    if (tally->communicator_count < MOST_COMMUNICATORS)
        tally->communicator_count++;
    struct row *row = &tally->communicators[tally->communicator_count - 1];
    row->is_communicator = true;
    (void)snprintf(row->name, sizeof row->name, "%s",
                   tally->communicator_count == MOST_COMMUNICATORS ? "(others)" : name);
    return row;
}

static struct row *row_for(struct tally *tally, struct comm *comm) {
    handle_t handle = object_handle(&comm->object);
    struct recent_communicator *recent = &tally->recent[handle % RECENT_COMMUNICATORS];
    if (unlikely(recent->handle != handle || recent->name != comm->name))
        *recent = (struct recent_communicator){handle, comm->name, row_for_name(tally, comm)};
    return recent->row;
}

COLD static void widen_bins(struct tally *tally) {
    for (size_t i = 0; i < TIME_BINS; i++)
        tally->bins[i] = i < TIME_BINS / 2 ? tally->bins[2 * i] + tally->bins[2 * i + 1] : 0;
    tally->bin_shift++;
}

static void add_time(struct tally *tally, int64_t from, int64_t to) {
    from = max64(0, from - tally->origin);
    to -= tally->origin;
    while (unlikely(to >> tally->bin_shift >= TIME_BINS))
        widen_bins(tally);
    for (int64_t bin = from >> tally->bin_shift; from < to; bin++) {
        int64_t until = min64(to, (bin + 1) << tally->bin_shift);
        tally->bins[bin] += until - from;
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
static uint64_t add_traffic(struct tally *tally, const struct frame *frame) {
    const struct call_facts *facts = &frame->facts;
    if (facts->form == FORM_PERSISTENT)
        return 0;
    uint64_t bytes = frame->bytes;
    add_message(&tally->traffic, call_peer(facts), bytes, facts->is_fetch);
    for (int i = 0; facts->role == ROLE_START && i < facts->request_count; i++) {
        const struct operation *operation = operation_find(handle_from(facts->requests[i]));
        if (operation) {
            add_message(&tally->traffic, operation->peer, operation->bytes, false);
            bytes += operation->bytes;
        }
    }
    return bytes;
}

void tally_call(struct tally *tally, const struct frame *frame, int error) {
    int64_t now = max64(frame->started, stopwatch_read());
    const struct call_facts *facts = &frame->facts;
    struct function_slot *slot = slot_for(tally, frame->name);
    uint64_t bytes = error ? 0 : add_traffic(tally, frame);
    slot->calls++;
    slot->bytes += bytes;
    if (frame->is_outermost) {
        slot->time += now - frame->started;
        add_time(tally, frame->started, now);
    }
    /* Another thread, or a callback, may have freed the communicator while the call was waiting. */
    if (facts->role != ROLE_ACCESS && facts->comm && object_find(KIND_COMM, frame->comm_handle)) {
        struct row *row = row_for(tally, facts->comm);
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

static struct row *append_row(struct rank_summary *sum, struct row *rows, struct row row) {
    rows = memory_resize(rows, (size_t)sum->row_count + 1, sizeof row);
    rows[sum->row_count++] = row;
    return rows;
}

static struct row *append_function(struct rank_summary *sum, struct row *rows, struct function_slot slot) {
    struct row row = {.calls = slot.calls, .bytes = slot.bytes, .time = slot.time};
    (void)snprintf(row.name, sizeof row.name, "%s", slot.name);
    sum->time_in_mpi += slot.time;
    sum->bytes += slot.bytes;
    return append_row(sum, rows, row);
}

struct row *tallies_sum(struct rank_summary *sum, int64_t start, int64_t finished, int64_t end) {
    struct row *rows = NULL;
    for (const struct tally *tally = tallies; tally; tally = tally->next) {
        for (int64_t bin = 0; bin < TIME_BINS; bin++) {
            int64_t from = tally->origin + (bin << tally->bin_shift);
            int64_t to = min64(finished, from + (INT64_C(1) << tally->bin_shift));
            spread(sum, end - start, from - start, to - start, tally->bins[bin]);
        }
        sum_traffic(&sum->traffic, &tally->traffic);
        for (int i = 0; i < FUNCTION_SLOTS; i++)
            if (tally->functions[i].name)
                rows = append_function(sum, rows, tally->functions[i]);
        for (int i = 0; i < tally->communicator_count; i++)
            rows = append_row(sum, rows, tally->communicators[i]);
    }
    spread(sum, end - start, finished - start, end - start, end - finished);
    return end > finished
               ? append_function(sum, rows, (struct function_slot){"MPI_Finalize", 1, 0, end - finished})
               : rows;
}
