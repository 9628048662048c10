#include "coll/sequence/control.h"

#include "base/memory.h"
#include "engine/progress/wait.h"
#include "object/finalize.h"

#include <stdlib.h>

struct mutex sequences_lock;
static struct match_table sequences;

static struct match_bits context_key(struct context_id context, bool on_local_comm) {
    return (struct match_bits){context.index, (int)context.lane, on_local_comm};
}

static struct coll_sequence *sequence_at(struct match_entry *entry) {
    return container_of(entry - entry->key.tag, struct coll_sequence, by_context);
}

static struct match_bits call_key(enum coll_form form, uint64_t number) {
    return (struct match_bits){.tag = sequence_tag(form, false, number)};
}

static const struct match_table *indexed_calls(struct coll_sequence *sequence) {
    struct numbered_call *unlisted = atomic_exchange(&sequence->unlisted, NULL);
    if (unlisted)
        list_append(&sequence->unindexed, &unlisted->entry.same_key);
    list_each_safe (node, &sequence->unindexed) {
        struct numbered_call *call = container_of(node, struct numbered_call, entry.same_key);
        if (!sequence->pending.buckets)
            match_table_init(&sequence->pending);
        list_remove(node);
        match_append(&sequence->pending, &call->entry, call_key(call->form, call->number));
        call->is_indexed = true;
    }
    return &sequence->pending;
}

void sequence_open(struct coll_sequence *sequence, struct comm *comm) {
    memset(sequence, 0, offsetof(struct coll_sequence, recent_blocking));
    sequence->comm = comm;
    sequence->series[COLL_BLOCKING].recent = sequence->recent_blocking;
    list_init(&sequence->answers);
    list_init(&sequence->unindexed);
    mutex_lock(&sequences_lock);
    if (!sequences.buckets)
        match_table_init(&sequences);
    match_append(&sequences, &sequence->by_context[0], context_key(comm->context->id, false));
    if (comm->local)
        match_append(&sequences, &sequence->by_context[1], context_key(comm->local->context->id, true));
    mutex_unlock(&sequences_lock);
}

void sequence_close(struct coll_sequence *sequence) {
    mutex_lock(&sequences_lock);
    for (int i = 0; i <= comm_is_inter(sequence->comm); i++)
        match_remove(&sequences, &sequence->by_context[i]);
    mutex_unlock(&sequences_lock);
    list_each_safe (node, &sequence->answers)
        free(container_of(node, struct notice, in_handler));
    for (int form = 0; form < COLL_FORM_COUNT; form++)
        free(sequence->series[form].rejections);
    free(sequence->series[COLL_NONBLOCKING].recent);
    free(sequence->series[COLL_PERSISTENT].recent);
    /* Only the predefined communicators end before their requests. */
    indexed_calls(sequence);
    for (uint32_t i = 0; i < sequence->pending.bucket_count; i++)
        for (struct match_entry *entry = sequence->pending.buckets[i]; entry; entry = entry->other_keys)
            container_of(entry, struct numbered_call, entry)->sequence = NULL;
    free(sequence->pending.buckets);
}

struct coll_sequence *sequence_find(struct context_id context, int tag) {
    struct match_entry *entry =
        sequences.buckets ? *match_find(&sequences, context_key(context, tag_is_on_local_comm(tag))) : NULL;
    return entry ? sequence_at(entry) : NULL;
}

static bool has_freed_call(const struct match_table *pending) {
    for (uint32_t i = 0; i < pending->bucket_count; i++)
        for (struct match_entry *entry = pending->buckets[i]; entry; entry = entry->other_keys) {
            const struct request *request = container_of(entry, struct numbered_call, entry)->request;
            if (request && request->is_freed)
                return true;
        }
    return false;
}

static bool freed_calls_have_ended(void *unused) {
    (void)unused;
    bool has_any = false;
    mutex_lock(&sequences_lock);
    for (uint32_t i = 0; i < sequences.bucket_count; i++)
        for (struct match_entry *entry = sequences.buckets[i]; entry && !has_any; entry = entry->other_keys) {
            struct coll_sequence *sequence = sequence_at(entry);
            mutex_lock(&sequence->lock);
            has_any = has_freed_call(indexed_calls(sequence));
            mutex_unlock(&sequence->lock);
        }
    mutex_unlock(&sequences_lock);
    return !has_any;
}

/* A collective whose request was freed still owes the other ranks its part. */
static void finish_freed_calls(void) {
    wait_until(context_fixed(CONTEXT_BOOTSTRAP)->lane, freed_calls_have_ended, NULL, NULL);
    progress_everywhere(); /* frees their requests */
}

NOINLINE void sequence_prepare(struct coll_sequence *sequence, enum coll_form form) {
    static struct finalize_hook hook = {FINALIZE_FLUSH, .run = finish_freed_calls};
    finalize_hook_add(&hook);
    mutex_lock(&sequence->lock);
    sequence->series[form].recent = memory_alloc(sizeof sequence->recent_blocking);
    mutex_unlock(&sequence->lock);
}

static bool take_back_unlisted(struct numbered_call *call) {
    struct coll_sequence *sequence = call->sequence;
    if (load_relaxed(&sequence->unlisted) != call)
        return false;
    if (threads_enabled())
        return atomic_compare_exchange_strong(&sequence->unlisted, &call, NULL);
    store_relaxed(&sequence->unlisted, NULL);
    return true;
}

void sequence_end_pending(struct numbered_call *call) {
    if (unlikely(!call->sequence) || likely(take_back_unlisted(call)))
        return;
    mutex_lock(&call->sequence->lock);
    if (unlikely(call->is_indexed))
        match_remove(&call->sequence->pending, &call->entry);
    else
        list_remove(&call->entry.same_key);
    mutex_unlock(&call->sequence->lock);
}

void sequence_begin_run(struct numbered_call *call) {
    if (unlikely(!call->sequence))
        return;
    mutex_lock(&call->sequence->lock);
    call->runs_begun++;
    mutex_unlock(&call->sequence->lock);
}

void sequence_show_partners(struct numbered_call *call, const uint8_t *partners) {
    mutex_lock(&call->sequence->lock);
    call->partners = partners;
    if (call->form == COLL_BLOCKING)
        call->sequence->blocking = partners ? call : NULL;
    mutex_unlock(&call->sequence->lock);
}

static const struct numbered_call *pending_call(struct coll_sequence *sequence, enum coll_form form,
                                                uint32_t number) {
    struct match_entry *entry =
        indexed_calls(sequence)->buckets ? *match_find(&sequence->pending, call_key(form, number)) : NULL;
    return entry ? container_of(entry, struct numbered_call, entry) : NULL;
}

/* Blocking calls write their summaries with no lock, so those that may be next in turn do not count. */
static struct call_summary recent_summary(const struct call_series *series, uint32_t number) {
    if (calls_since(series, number) < RECENT_CALLS - 4) {
        struct call_summary summary = series->recent[number % RECENT_CALLS];
        atomic_thread_fence(memory_order_acquire);
        if (calls_since(series, number) < RECENT_CALLS - 1)
            return summary;
    }
    return (struct call_summary){.kind = KIND_UNKNOWN};
}

struct call_state sequence_state(struct coll_sequence *sequence, enum coll_form form, uint32_t number,
                                 uint32_t run) {
    const struct call_series *series = &sequence->series[form];
    struct call_state state = {CALL_TO_COME, number, run, .summary = {.kind = KIND_UNKNOWN}};
    if (calls_since(series, number) < 0)
        return state;
    const struct numbered_call *call =
        form == COLL_BLOCKING ? sequence->blocking : pending_call(sequence, form, number);
    call = call && (uint32_t)call->number == number ? call : NULL;
    state.summary = call ? call->summary : recent_summary(series, number);
    state.partners = call ? call->partners : NULL;
    if (form == COLL_BLOCKING)
        state.stage = (uint32_t)load_acquire(&series->ended) == number ? CALL_IN_PROGRESS : CALL_OVER;
    else if (!call || call->summary.has_failed || (int32_t)(load_acquire(&call->runs_ended) - run) > 0)
        state.stage = CALL_OVER;
    else if ((int32_t)(call->runs_begun - run) > 0)
        state.stage = CALL_IN_PROGRESS;
    return state;
}

struct call_state sequence_state_by_tag(struct coll_sequence *sequence, int tag) {
    enum coll_form form = form_of_tag(tag);
    const struct numbered_call *call = pending_call(sequence, form, (uint32_t)tag);
    if (call)
        return sequence_state(sequence, form, (uint32_t)call->number, call->runs_begun - 1);
    /* The nearest number with those low bits, before or after the latest. */
    uint32_t begun = (uint32_t)load_acquire(&sequence->series[form].begun), half = 1 << (NUMBER_BITS - 1);
    return sequence_state(sequence, form, begun - half + ((uint32_t)tag - begun + half) % (2 * half), 0);
}

int64_t sequence_guess_bytes(const struct numbered_call *call, uint64_t difference) {
    uint64_t factor = BYTES_FACTOR * HASH_FACTOR, inverse = factor;
    while (factor * inverse != 1) /* Newton's method doubles the right bits */
        inverse *= 2 - factor * inverse;
    uint64_t bytes = (uint64_t)call->summary.bytes + difference * inverse;
    return difference && bytes >> 40 == 0 ? (int64_t)bytes : -1;
}

void sequence_send(struct coll_sequence *sequence, enum coll_form form, int member,
                   struct coll_control control) {
    const struct comm *comm = sequence->comm;
    bool on_local_comm = comm_is_inter(comm) && member < comm->size;
    struct envelope envelope =
        comm_envelope(on_local_comm ? comm->local : comm, member < comm->size ? member : member - comm->size,
                      sequence_tag(form, on_local_comm, control.number));
    if (control.type <= CONTROL_WHICH_CALL)
        control.context = envelope.context->id.index;
    notice_send(&envelope, &control);
}

struct leftovers {
    struct coll_sequence *sequence;
    bool on_local_comm;
};

static bool is_left_over(int tag, void *argument) {
    const struct leftovers *leftovers = argument;
    if (tag < sequence_tag(COLL_BLOCKING, false, 0) ||
        tag > sequence_tag(COLL_PERSISTENT, true, UINT64_MAX) ||
        tag_is_on_local_comm(tag) != leftovers->on_local_comm)
        return false;
    const struct numbered_call *call = pending_call(leftovers->sequence, form_of_tag(tag), (uint32_t)tag);
    return call ? call->summary.has_failed
                : sequence_state_by_tag(leftovers->sequence, tag).stage == CALL_OVER;
}

void sequence_discard_leftovers(struct coll_sequence *sequence) {
    const struct comm *comm = sequence->comm;
    messages_discard_by_tag(comm->context, is_left_over, &(struct leftovers){sequence, false});
    if (comm->local)
        messages_discard_by_tag(comm->local->context, is_left_over, &(struct leftovers){sequence, true});
}
