/* What a thread may spend on checking. Following a call costs several times as much as passing a small
 * message, so a thread earns its checks with the time that passes. One that makes under 200,000 calls a
 * second has all of them followed; a faster one, a sample, and the first calls from each place. */
#pragma once

#include "base/basics.h"

/* A unit takes five microseconds to earn, and pays for up to one of work. */
enum { PRICE_OF_CALL = 1, PRICE_OF_EXCHANGE = 3, PRICE_OF_WALK = 4, BYTES_SUMMED_PER_UNIT = 4096 };

enum { BUDGET_PLACES = 4096, FREE_CALLS_PER_PLACE = 100 };

struct budget {
    int64_t balance;
    int calls_until_look;
    int64_t looked; /* at the clock */
    uint8_t free_calls_used[BUDGET_PLACES];
};

void budget_open(struct budget *budget);
void budget_collect(struct budget *budget);

static inline bool budget_is_spent(const struct budget *budget) {
    return budget->balance <= 0;
}

static inline void budget_spend(struct budget *budget, int64_t price) {
    budget->balance -= budget_is_spent(budget) ? 0 : price;
}

/* Pays, if the balance reaches for it with plenty left for calls. */
bool budget_affords(struct budget *budget, int64_t price);

/* Whether to follow a call from that address; pays for it if so. */
static inline bool budget_allows(struct budget *budget, const void *address) {
    if (unlikely(--budget->calls_until_look < 0))
        budget_collect(budget);
    if (!budget_is_spent(budget)) {
        budget->balance -= PRICE_OF_CALL;
        return true;
    }
    uint8_t *used = &budget->free_calls_used[(uintptr_t)address % BUDGET_PLACES];
    if (likely(*used == FREE_CALLS_PER_PLACE))
        return false;
    ++*used;
    return true;
}
