/* Decides how much of a collective is checked before it runs. The ranks must agree on that, so it follows
 * from counts that they share. */
#include "base/settings.h"
#include "tool/check/ledger.h"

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

void collective_check(const char *name, uint64_t site, const struct call_facts *facts, bool is_urgent) {
    struct intent own;
    intent_describe(&own, name, site, facts);
    if (facts->comm->size == 1 && !comm_is_inter(facts->comm) && !needs_pairs(facts))
        return;
    struct ledger *ledger = ledger_of(facts->comm);
    uint64_t number = ledger_add(ledger, &own, is_urgent);
    /* A blocking collective may wait for every rank, so it can be stopped before it does harm. */
    bool may_wait = facts->form == FORM_BLOCKING;
    if (is_due(number, CALLS_THAT_ALL_WAIT, CALLS_PER_WAIT))
        ledger_settle(ledger, may_wait && facts->flow != FLOW_NEIGHBORS);
    if (needs_pairs(facts) && is_due(ledger_count_kind(ledger, name), CALLS_ALL_PAIRED, CALLS_PER_PAIRING))
        pairs_check(&own, facts, number, may_wait);
}
