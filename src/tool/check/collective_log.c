#include "tool/check/collective_log.h"

#include "base/memory.h"
#include "comm/tags.h"
#include "engine/progress/wait.h"
#include "tool/check/exchange.h"

#include <stdlib.h>

enum { BATCH_ENTRIES = 50, POLLS_BEFORE_SENDING = 200, KINDS = 64, HABIT_BITS = 4, HABITS = 1 << HABIT_BITS };

/* So many calls in a row. */
struct entry {
    struct intent intent;
    uint64_t calls;
};

struct batch {
    int64_t count;
    struct entry entries[BATCH_ENTRIES];
};

struct ledger {
    struct comm_part part;
    struct comm *comm;
    struct envelope to_next;
    struct match_key from_previous;
    int previous;
    bool previous_is_remote;
    uint64_t calls;
    uint32_t calls_by_kind[KINDS];
    struct habit *habits; /* made when they are first needed */

    struct mutex lock; /* guards the rest */
    struct entry *own; /* a ring of those that have not been compared */
    uint64_t capacity, added, sent, compared;
    struct batch *theirs; /* made when it is first needed */
    int64_t theirs_used;
    bool is_receiving, has_failed;

    /* While entries wait to be sent. */
    struct task reminder;
    struct request *reminder_hold; /* keeps the communicator */
    int polls;
};

static _Atomic bool is_closing;

/* These outlive MPI_Finalize, which waits for no errand. */
static struct ledger world_ledger, self_ledger;

static void ledger_destroy(struct comm_part *part) {
    struct ledger *ledger = (struct ledger *)part;
    free(ledger->habits);
    free(ledger->own);
    free(ledger->theirs);
    free(ledger);
}

static void find_neighbors(struct ledger *ledger) {
    struct comm *comm = ledger->comm, *local = comm_is_inter(comm) ? comm->local : comm;
    int tag = tag_in(TAGS_CHECKER, 0);
    bool is_first = comm->rank == 0, is_last = comm->rank == comm->size - 1;
    ledger->to_next = is_last ? comm_envelope(comm, 0, tag) : comm_envelope(local, comm->rank + 1, tag);
    ledger->previous = is_first ? comm->target_count - 1 : comm->rank - 1;
    ledger->previous_is_remote = is_first && comm_is_inter(comm);
    ledger->from_previous = comm_match_key(is_first ? comm : local, ledger->previous, tag);
}

struct ledger *ledger_of(struct comm *comm) {
    struct ledger *ledger = comm == &comm_world  ? &world_ledger
                            : comm == &comm_self ? &self_ledger
                                                 : (struct ledger *)comm->checker;
    if (likely(ledger && ledger->comm))
        return ledger;
    if (!ledger) {
        ledger = memory_zeroed(1, sizeof *ledger);
        comm->checker = &ledger->part;
    }
    ledger->part.destroy = ledger_destroy;
    ledger->comm = comm;
    find_neighbors(ledger);
    return ledger;
}

static struct entry *own_entry(const struct ledger *ledger, uint64_t number) {
    return &ledger->own[number & (ledger->capacity - 1)];
}

NOINLINE static void grow(struct ledger *ledger) {
    uint64_t capacity = ledger->capacity ? 2 * ledger->capacity : 4;
    struct entry *entries = memory_resize(NULL, capacity, sizeof *entries);
    for (uint64_t number = ledger->compared; number < ledger->added; number++)
        entries[number & (capacity - 1)] = *own_entry(ledger, number);
    free(ledger->own);
    ledger->own = entries;
    ledger->capacity = capacity;
}

/* An entry is compared only once it has been sent. Returns whether more of theirs are needed. */
static bool compare_entries(struct ledger *ledger) {
    struct batch *batch = ledger->theirs;
    while (batch && ledger->compared < ledger->sent && ledger->theirs_used < batch->count) {
        struct entry *own = own_entry(ledger, ledger->compared),
                     *theirs = &batch->entries[ledger->theirs_used];
        if (ledger->previous_is_remote || !intents_are_alike(&own->intent, &theirs->intent))
            intents_compare(ledger->comm, &own->intent, &theirs->intent, ledger->previous,
                            ledger->previous_is_remote);
        uint64_t common = own->calls < theirs->calls ? own->calls : theirs->calls;
        ledger->compared += (own->calls -= common) == 0;
        ledger->theirs_used += (theirs->calls -= common) == 0;
    }
    if (ledger->has_failed)
        ledger->compared = ledger->sent;
    return ledger->compared < ledger->sent;
}

static void take_batch(struct errand *errand);

/* With the lock held. Gives an errand to run without it, or NULL. */
static struct errand *keep_comparing(struct ledger *ledger) {
    if (ledger->is_receiving || !compare_entries(ledger))
        return NULL;
    ledger->is_receiving = true;
    ledger->theirs = ledger->theirs ? ledger->theirs : memory_alloc(sizeof *ledger->theirs);
    struct errand *errand = errand_new(ledger->comm, 0, take_batch);
    completion_receive(&errand->completion, &ledger->from_previous,
                       cursor_of_bytes(ledger->theirs, sizeof *ledger->theirs));
    return errand;
}

static void take_batch(struct errand *errand) {
    struct ledger *ledger = ledger_of(errand->comm);
    mutex_lock(&ledger->lock);
    ledger->is_receiving = false;
    ledger->has_failed = errand->completion.error;
    ledger->theirs_used = 0;
    if (ledger->has_failed)
        ledger->theirs->count = 0;
    struct errand *next = keep_comparing(ledger);
    mutex_unlock(&ledger->lock);
    if (next)
        errand_run(next, false);
}

static void send_entries(struct ledger *ledger) {
    mutex_lock(&ledger->lock);
    int64_t count = (int64_t)(ledger->added - ledger->sent);
    size_t bytes = offsetof(struct batch, entries) + (size_t)count * sizeof(struct entry);
    struct errand *sending = count ? errand_new(ledger->comm, bytes, NULL) : NULL;
    if (sending) {
        struct entry *entries = address_add(sending->data, offsetof(struct batch, entries));
        memcpy(sending->data, &count, sizeof count);
        for (int64_t i = 0; i < count; i++)
            entries[i] = *own_entry(ledger, ledger->sent++);
        completion_send(&sending->completion, &ledger->to_next,
                        cursor_of_bytes(sending->data, (int64_t)bytes));
    }
    struct errand *receiving = keep_comparing(ledger);
    mutex_unlock(&ledger->lock);
    if (sending)
        errand_run(sending, false);
    if (receiving)
        errand_run(receiving, false);
}

/* A wait that takes long may be one that the unsent entries would explain. */
static enum task_result remind(struct task *task) {
    struct ledger *ledger = container_of(task, struct ledger, reminder);
    mutex_lock(&ledger->lock);
    bool is_due = ++ledger->polls >= POLLS_BEFORE_SENDING || load_relaxed(&is_closing);
    struct request *hold = ledger->reminder_hold;
    if (is_due)
        ledger->reminder_hold = NULL;
    mutex_unlock(&ledger->lock);
    if (!is_due)
        return TASK_BUSY;
    send_entries(ledger);
    request_finish(hold, MPI_SUCCESS);
    request_free(hold);
    return TASK_DONE;
}

NOINLINE static void set_reminder(struct ledger *ledger) {
    struct context *context = ledger->comm->context;
    ledger->reminder_hold = request_new(context->lane, context, NULL, NULL);
    ledger->reminder.run = remind;
    task_post(context->lane, &ledger->reminder);
}

static void append(struct ledger *ledger, const struct intent *intent) {
    struct entry *last = ledger->added > ledger->sent ? own_entry(ledger, ledger->added - 1) : NULL;
    if (last && last->intent.site == intent->site && intents_are_alike(&last->intent, intent)) {
        last->calls++;
        return;
    }
    if (unlikely(ledger->added - ledger->compared == ledger->capacity))
        grow(ledger);
    *own_entry(ledger, ledger->added++) = (struct entry){*intent, 1};
}

uint64_t ledger_add(struct ledger *ledger, const struct intent *intent, bool is_urgent) {
    mutex_lock(&ledger->lock);
    append(ledger, intent);
    ledger->polls = 0;
    is_urgent |= ledger->added - ledger->sent == BATCH_ENTRIES;
    if (!is_urgent && !ledger->reminder_hold)
        set_reminder(ledger);
    mutex_unlock(&ledger->lock);
    if (is_urgent)
        send_entries(ledger);
    return ledger->calls++;
}

struct habit *ledger_habit(struct ledger *ledger, const void *return_address) {
    if (unlikely(!ledger->habits))
        ledger->habits = memory_zeroed(HABITS, sizeof *ledger->habits);
    return &ledger->habits[(uintptr_t)return_address * UINT64_C(0x9e3779b97f4a7c15) >> (64 - HABIT_BITS)];
}

static bool is_settled(void *argument) {
    struct ledger *ledger = argument;
    mutex_lock(&ledger->lock);
    bool is_done = ledger->compared == ledger->added;
    mutex_unlock(&ledger->lock);
    return is_done;
}

void ledger_settle(struct ledger *ledger, bool waits) {
    send_entries(ledger);
    if (waits)
        wait_until(ledger->comm->context->lane, is_settled, ledger, NULL);
}

uint32_t ledger_count_kind(struct ledger *ledger, const char *name) {
    uint64_t words[COLLECTIVE_NAME_BYTES / sizeof(uint64_t)], hash = 0;
    memcpy(words, name, sizeof words);
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        hash = (hash + words[i]) * UINT64_C(0x9e3779b97f4a7c15);
    return ledger->calls_by_kind[(hash >> 32) % KINDS]++;
}

void ledgers_send_all(void) {
    store_relaxed(&is_closing, true);
    progress_everywhere();
}
