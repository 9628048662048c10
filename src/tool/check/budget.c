#include "tool/check/budget.h"

#include "base/clock.h"

enum {
    LARGEST_BALANCE = 10000,
    RESERVE = LARGEST_BALANCE / 4,
    NANOSECONDS_PER_UNIT = 5000,
    CALLS_PER_LOOK = 256
};

void budget_open(struct budget *budget) {
    *budget = (struct budget){.balance = LARGEST_BALANCE, .looked = clock_nanoseconds()};
}

void budget_collect(struct budget *budget) {
    int64_t earned = (clock_nanoseconds() - budget->looked) / NANOSECONDS_PER_UNIT;
    budget->looked += earned * NANOSECONDS_PER_UNIT;
    budget->balance = min64(budget->balance + earned, LARGEST_BALANCE);
    budget->calls_until_look = CALLS_PER_LOOK;
}

bool budget_affords(struct budget *budget, int64_t price) {
    if (price > 0 && budget->balance - price < RESERVE)
        budget_collect(budget);
    if (price > 0 && budget->balance - price < RESERVE)
        return false;
    budget->balance -= price;
    return true;
}
