/* Calls that a rank refuses before they begin, mostly for a bad argument.
 *
 * The others may have refused the same call, may never have made it, or may be in it now. Only in the last
 * case does it take a number, and the rank cannot wait to find out. So it counts its refusals by kind, and
 * compares them with the others' calls when one of them asks, or at the latest before its own next call. A
 * call of the same kind, beyond those that its rank refused too, is taken to be the same call. */
#include "base/memory.h"
#include "coll/inquiry.h"
#include "engine/progress/wait.h"

enum { SETTLEMENTS_KEPT = 8 };

struct refusals {
    struct refusal_counts open;       /* since the last call with a number */
    struct refusal_counts repeatable; /* the same, of calls that are repeatable */
    int64_t beyond[COLL_KIND_COUNT];  /* what `open` has no room for */
    bool has_asked_back;              /* about the next number; see refusals_ask_back */

    /* While this rank asks: */
    bool is_settling, has_answer;
    uint8_t next_kind;
    int asked_peer;
    struct inquiry answer;

    struct inquiry
        question; /* the latest of another rank that settles, which may be gone when this one asks */

    struct settlement {
        uint32_t number;
        struct refusal_counts refused;
    } settlements[SETTLEMENTS_KEPT];
    unsigned settlement_count;
};

static struct refusals *refusals_of(struct series *series) {
    if (!series->refusals)
        series->refusals = memory_zeroed(1, sizeof *series->refusals);
    return series->refusals;
}

static uint32_t next_number(const struct series *series) {
    return (uint32_t)load_relaxed(&series->begun);
}

static int open_count(const struct refusals *refusals, int kind) {
    return refusals->open.of[kind] + refusals->repeatable.of[kind];
}

/* The first kind of which this rank has refused more, or KIND_UNKNOWN. */
static int first_excess(const struct refusals *refusals, struct refusal_counts theirs) {
    int kind = 0;
    while (kind < KIND_UNKNOWN && open_count(refusals, kind) <= theirs.of[kind])
        kind++;
    return kind;
}

static bool has_open(const struct refusals *refusals) {
    return first_excess(refusals, (struct refusal_counts){0}) < KIND_UNKNOWN;
}

static void note_settlement(struct series *series, struct refusal_counts refused) {
    struct refusals *refusals = series->refusals;
    refusals->settlements[refusals->settlement_count++ % SETTLEMENTS_KEPT] =
        (struct settlement){next_number(series), refused};
}

struct refusal_counts refusals_before(const struct series *series, uint32_t number) {
    const struct refusals *refusals = series->refusals;
    for (unsigned i = 0; refusals && i < SETTLEMENTS_KEPT && i < refusals->settlement_count; i++)
        if (refusals->settlements[i].number == number)
            return refusals->settlements[i].refused;
    return (struct refusal_counts){0};
}

static void strike_off(struct refusals *refusals, int kind, int count) {
    int64_t total = refusals->open.of[kind] + (count < UINT8_MAX ? refusals->beyond[kind] : 0);
    int open = (int)min64(count, total);
    refusals->open.of[kind] = (uint8_t)min64(total - open, UINT8_MAX);
    refusals->beyond[kind] = total - open - refusals->open.of[kind];
    refusals->repeatable.of[kind] = (uint8_t)max64(0, refusals->repeatable.of[kind] - (count - open));
}

/* The kind of the refusal that is the other rank's call, or KIND_UNKNOWN. */
static int kind_in_common(const struct refusals *refusals, const struct inquiry *made) {
    if (made->kind >= KIND_UNKNOWN)
        return first_excess(refusals, made->refused);
    return open_count(refusals, made->kind) > made->refused.of[made->kind] ? made->kind : KIND_UNKNOWN;
}

void refusals_compare(struct sequence *sequence, enum coll_form form, const struct inquiry *made) {
    struct series *series = &sequence->series[form];
    struct refusals *refusals = series->refusals;
    int kind =
        refusals && made->number == next_number(series) ? kind_in_common(refusals, made) : KIND_UNKNOWN;
    if (kind == KIND_UNKNOWN)
        return;
    for (int each = 0; each < COLL_KIND_COUNT; each++)
        strike_off(refusals, each, made->refused.of[each] + (each == kind));
    note_settlement(series, made->refused);
    refusals->has_asked_back = false;
    uint64_t number = load_relaxed(&series->begun);
    series->recent[number % RECENT_CALLS] =
        (struct call_summary){.bytes = -1, .kind = (uint8_t)kind, .has_failed = true};
    store_release(&series->begun, number + 1);
    store_release(&series->ended, number + 1);
    wake_own_waiters();
}

static bool covers(struct refusal_counts mine, struct refusal_counts theirs) {
    for (int kind = 0; kind < COLL_KIND_COUNT; kind++)
        if (mine.of[kind] < theirs.of[kind])
            return false;
    return true;
}

bool refusals_answer(struct sequence *sequence, enum coll_form form, const struct inquiry *question,
                     struct inquiry *answer) {
    struct series *series = &sequence->series[form];
    if (calls_since(series, question->number) >= 0) {
        answer->type = INQUIRY_MADE;
        answer->kind = sequence_state(sequence, form, question->number, 0).summary.kind;
        answer->refused = refusals_before(series, question->number);
        return true;
    }
    if (question->number != next_number(series))
        return false;
    struct refusals *refusals = refusals_of(series);
    refusals->question = *question;
    if (!refusals->is_settling && (question->has_failed || !covers(refusals->open, question->refused)))
        return false;
    answer->type = INQUIRY_REFUSED_TOO;
    answer->kind = refusals->is_settling ? refusals->next_kind : KIND_UNKNOWN;
    answer->refused = refusals->open;
    return true;
}

void refusals_ask_back(struct series *series, const struct notice *question) {
    struct refusals *refusals = series->refusals;
    if (!refusals || refusals->is_settling || refusals->has_asked_back || !has_open(refusals))
        return;
    refusals->has_asked_back = true;
    notice_reply(question, inquiry_in(question).context,
                 &(struct inquiry){.number = next_number(series),
                                   .type = INQUIRY_WHICH_CALL,
                                   .kind = KIND_UNKNOWN,
                                   .context = question->to.index});
}

void refusals_hear(struct sequence *sequence, enum coll_form form, int peer, const struct inquiry *answer) {
    struct series *series = &sequence->series[form];
    struct refusals *refusals = series->refusals;
    if (refusals && !refusals->is_settling && answer->type == INQUIRY_MADE)
        refusals_compare(sequence, form, answer);
    if (!refusals || answer->number != next_number(series) || peer != refusals->asked_peer)
        return;
    refusals->answer = *answer;
    refusals->has_answer = true;
    wake_own_waiters();
}

struct asking {
    struct sequence *sequence;
    struct series *series;
    uint32_t number;
};

static bool is_answered(void *argument) {
    const struct asking *asking = argument;
    mutex_lock(&asking->sequence->lock);
    bool is_over = asking->series->refusals->has_answer || next_number(asking->series) != asking->number;
    mutex_unlock(&asking->sequence->lock);
    return is_over;
}

static bool is_peer(const void *wanted, int peer) {
    return *(const int *)wanted == peer;
}

/* Lets go of the lock while it waits. The question `has_failed` if some refusal is a repeatable one, which
 * only the other rank's next call can decide. */
static struct inquiry ask_member(struct sequence *sequence, enum coll_form form, int member) {
    const struct comm *comm = sequence->comm;
    struct asking asking = {sequence, &sequence->series[form], next_number(&sequence->series[form])};
    struct refusals *refusals = asking.series->refusals;
    int peer = member < comm->size ? group_peer(comm->group, member)
                                   : group_peer(comm->targets, member - comm->size);
    refusals->asked_peer = peer;
    refusals->has_answer = false;
    bool has_repeatable = !covers((struct refusal_counts){{0}}, refusals->repeatable);
    sequence_send(sequence, form, member,
                  (struct inquiry){.number = asking.number,
                                   .type = INQUIRY_WHICH_CALL,
                                   .kind = refusals->next_kind,
                                   .has_failed = has_repeatable,
                                   .refused = refusals->open});
    mutex_unlock(&sequence->lock);
    answer_questions(false);
    wait_until(comm->context->lane, is_answered, &asking, &(struct peer_set){is_peer, &peer});
    mutex_lock(&sequence->lock);
    return refusals->has_answer ? refusals->answer : (struct inquiry){.type = INQUIRY_UNKNOWN};
}

/* Finds out which call has the next number. A call that some rank has made counts for more than one that a
 * rank is about to make. If nobody knows, the standard's rule holds: every call is one of the order. */
static void settle_next_number(struct sequence *sequence, enum coll_form form) {
    struct series *series = &sequence->series[form];
    struct refusals *refusals = series->refusals;
    uint32_t number = next_number(series);
    struct inquiry best = {.type = INQUIRY_REFUSED_TOO, .kind = KIND_UNKNOWN};
    bool is_unknown = false;
    int count = sequence_member_count(sequence);
    for (int step = 1; step < count && next_number(series) == number; step++) {
        struct inquiry answer = ask_member(sequence, form, (sequence->comm->rank + step) % count);
        if (answer.type == INQUIRY_MADE) {
            refusals_compare(sequence, form, &answer);
            return;
        }
        is_unknown |= answer.type == INQUIRY_UNKNOWN;
        if (answer.type == INQUIRY_REFUSED_TOO && answer.kind < KIND_UNKNOWN &&
            kind_in_common(refusals, &answer) < KIND_UNKNOWN)
            best = answer;
    }
    if (best.kind == KIND_UNKNOWN && is_unknown)
        best = refusals->question.type == INQUIRY_WHICH_CALL && refusals->question.number == number
                   ? refusals->question
                   : (struct inquiry){number, .kind = KIND_UNKNOWN};
    if (best.kind < KIND_UNKNOWN || is_unknown)
        refusals_compare(sequence, form, &best);
}

void refusals_settle(struct sequence *sequence, enum coll_form form, enum coll_kind next) {
    struct series *series = &sequence->series[form];
    mutex_lock(&sequence->lock);
    struct refusals *refusals = series->refusals;
    refusals->repeatable.of[next] = 0;
    refusals->next_kind = (uint8_t)next;
    refusals->is_settling = true;
    while (has_open(refusals)) {
        uint32_t number = next_number(series);
        settle_next_number(sequence, form);
        if (next_number(series) == number) {
            note_settlement(series, refusals->open);
            refusals->open = refusals->repeatable = (struct refusal_counts){0};
            memset(refusals->beyond, 0, sizeof refusals->beyond);
        }
    }
    refusals->is_settling = series->has_refusals = false;
    sequence_discard_leftovers(sequence);
    mutex_unlock(&sequence->lock);
}

void sequence_reject(struct sequence *sequence, enum coll_kind kind, enum coll_form form,
                     bool is_repeatable) {
    struct series *series = &sequence->series[form];
    if (!series->recent)
        sequence_prepare(sequence, form);
    mutex_lock(&sequence->lock);
    struct refusals *refusals = refusals_of(series);
    uint8_t *count = &(is_repeatable ? &refusals->repeatable : &refusals->open)->of[kind];
    refusals->beyond[kind] += !is_repeatable && *count == UINT8_MAX;
    refusals->has_asked_back = false;
    *count = (uint8_t)min64(*count + 1, UINT8_MAX);
    series->has_refusals = true;
    if (!is_repeatable && *count == 1)
        tell_neighbors(
            sequence, form,
            (struct inquiry){next_number(series), .type = INQUIRY_REFUSED, .refused = refusals->open});
    mutex_unlock(&sequence->lock);
}
