/* Decides how much of a collective is checked before it runs. The ranks must agree on that, so it follows
 * from counts that they share. */
#include "base/settings.h"
#include "op/op.h"
#include "tool/check/collective_log.h"

/* The periods are primes, so that they do not keep step with a loop. */
enum { CALLS_THAT_ALL_WAIT = 1000, CALLS_PER_WAIT = 1021, CALLS_ALL_PAIRED = 250, CALLS_PER_PAIRING = 97 };

static bool needs_pairs(const struct call_facts *facts) {
    if (!comm_is_inter(facts->comm))
        return facts->shape == SHAPE_PAIRS || facts->flow == FLOW_NEIGHBORS;
    /* The ring covers a reduction among all, and a call with no data. */
    return facts->flow != FLOW_AMONG_ALL || (!facts->op && (facts->receive.type || facts->receive.types));
}

static bool is_due(uint64_t earlier_calls, uint64_t first_calls, uint64_t period) {
    return earlier_calls < first_calls || earlier_calls % period == 0 || settings.check_every_call;
}

static bool has_nothing_to_compare(const struct call_facts *facts) {
    return facts->comm->size == 1 && !comm_is_inter(facts->comm) && !needs_pairs(facts);
}

ALWAYS_INLINE void check_intent(struct ledger *ledger, const struct intent *own,
                                const struct call_facts *facts, bool is_urgent) {
    uint64_t number = ledger_add(ledger, own, is_urgent);
    /* A blocking collective may wait for every rank, so it can be stopped before it does harm. */
    bool may_wait = facts->form == FORM_BLOCKING;
    if (is_due(number, CALLS_THAT_ALL_WAIT, CALLS_PER_WAIT))
        ledger_settle(ledger, may_wait && facts->flow != FLOW_NEIGHBORS);
    if (needs_pairs(facts) && sampled(SAMPLED_PAIRS, is_due(ledger_count_kind(ledger, own->name),
                                                            CALLS_ALL_PAIRED, CALLS_PER_PAIRING)))
        pairs_check(own, facts, number, may_wait);
}

void collective_check(const char *name, uint64_t site, const struct call_facts *facts) {
    struct intent own;
    intent_describe(&own, name, site, facts);
    if (!has_nothing_to_compare(facts))
        check_intent(ledger_of(facts->comm), &own, facts, true);
}

static struct habit_data habit_data_of(const struct call_data *data) {
    return (struct habit_data){data->buffer == MPI_IN_PLACE ? NULL : data->type, data->count};
}

static bool is_as_before(struct habit_data before, const struct call_data *data) {
    return before.type == habit_data_of(data).type && before.count == data->count;
}

/* The address of another type may stand for a different one next time. */
static bool lasts(const struct call_data *data) {
    return !data->type || data->type->object.predefined;
}

NOINLINE static void form_habit(struct habit *habit, const char *name, const void *return_address,
                                const struct call_facts *facts) {
    bool may_recur = facts->shape != SHAPE_SAME_LIST && lasts(&facts->send) && lasts(&facts->receive) &&
                     (!facts->op || facts->op->object.predefined);
    *habit = (struct habit){.return_address = may_recur ? return_address : NULL,
                            .name = name,
                            .op = facts->op,
                            .root = facts->root,
                            .send = habit_data_of(&facts->send),
                            .receive = habit_data_of(&facts->receive)};
    intent_describe(&habit->intent, name, site_of_address(return_address), facts);
}

void check_collective_in_passing(const char *name, const void *return_address,
                                 const struct call_facts *facts) {
    if (has_nothing_to_compare(facts))
        return;
    struct ledger *ledger = ledger_of(facts->comm);
    struct habit *habit = ledger_habit(ledger, return_address);
    if (unlikely(habit->return_address != return_address || habit->name != name || habit->op != facts->op ||
                 habit->root != facts->root || !is_as_before(habit->send, &facts->send) ||
                 !is_as_before(habit->receive, &facts->receive)))
        form_habit(habit, name, return_address, facts);
    check_intent(ledger, &habit->intent, facts, false);
}
