/* The choice among copy methods, fed with made-up costs. */
#include "base/cpu/copy.h"
#include "check.h"
#include "engine/copy/copy.h"

enum { METHODS = 3, TURNS = 20000 };

/* Returns the mean cost of a turn. */
static double play(struct autotuner *tuner, const float costs[METHODS], int turns) {
    double total = 0;
    for (int turn = 0; turn < turns; turn++) {
        int method = autotuner_pick(tuner, METHODS);
        autotuner_record(tuner, method, costs[method]);
        total += costs[method];
    }
    return total / turns;
}

static void trials_cost_under_one_percent(void) {
    static const float fields[][METHODS] = {{1, 1.1F, 1.2F}, {3, 1, 2}, {5, 4, 1}, {1.01F, 4, 1}};
    for (size_t i = 0; i < count_of(fields); i++) {
        struct autotuner tuner = {0};
        play(&tuner, fields[i], 100);
        CHECK(fields[i][tuner.best] == 1);
        CHECK(play(&tuner, fields[i], TURNS) < 1.01);
    }
}

static void a_change_is_noticed(void) {
    struct autotuner tuner = {0};
    play(&tuner, (const float[]){1, 2, 3}, TURNS);
    play(&tuner, (const float[]){9, 2, 3}, 8);
    CHECK_EQUAL(tuner.best, 1);
    play(&tuner, (const float[]){9, 2, 1}, 2100);
    CHECK_EQUAL(tuner.best, 2);
}

static void one_interruption_changes_nothing(void) {
    struct autotuner tuner = {0};
    play(&tuner, (const float[]){1, 1.1F, 2}, TURNS);
    autotuner_record(&tuner, 0, 1000);
    CHECK_EQUAL(tuner.best, 0);
}

static void a_method_dropped_in_a_slow_spell_soon_returns(void) {
    struct autotuner tuner = {0};
    play(&tuner, (const float[]){1, 1.1F, 2}, TURNS);
    while (tuner.best == 0)
        autotuner_record(&tuner, 0, 3);
    play(&tuner, (const float[]){1, 1.1F, 2}, 32);
    CHECK_EQUAL(tuner.best, 0);
}

static void a_method_that_is_slow_to_warm_up_can_win(void) {
    struct autotuner tuner = {0};
    for (int turn = 0, in_a_row = 0; turn < 100; turn++) {
        int method = autotuner_pick(&tuner, 2);
        in_a_row = method ? in_a_row + 1 : 0;
        autotuner_record(&tuner, method, method ? 0.6F + 2.0F / (float)in_a_row / (float)in_a_row : 1);
    }
    CHECK_EQUAL(tuner.best, 1);
}

static void a_new_size_starts_from_a_smaller_one(void) {
    struct copy_policy policy = {0};
    play(copy_autotuner(&policy, 20000), (const float[]){2, 3, 1}, 100);
    CHECK_EQUAL(copy_autotuner(&policy, 0), &policy.by_size[0]);
    CHECK_EQUAL(policy.by_size[0].best, COPY_CACHED);
    CHECK_EQUAL(copy_autotuner(&policy, INT64_MAX), &policy.by_size[COPY_SIZE_CLASSES - 1]);
    CHECK_EQUAL(copy_choose(&policy, INT64_MAX, true), COPY_CMA);
}

static void copies_past_the_caches_keep_their_bounds(void) {
    _Alignas(CACHE_LINE) char from[400], to[400];
    for (size_t i = 0; i < sizeof from; i++)
        from[i] = (char)(i % 127 + 1);
    for (size_t start = 1; start < 70; start++)
        for (size_t bytes = 0; bytes < 300; bytes += 7) {
            memset(to, 0, sizeof to);
            copy_past_caches(to + start, from + 3, bytes);
            CHECK(memcmp(to + start, from + 3, bytes) == 0 && !to[start - 1] && !to[start + bytes]);
        }
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {CASE(trials_cost_under_one_percent),
                                             CASE(a_change_is_noticed),
                                             CASE(one_interruption_changes_nothing),
                                             CASE(a_method_dropped_in_a_slow_spell_soon_returns),
                                             CASE(a_method_that_is_slow_to_warm_up_can_win),
                                             CASE(a_new_size_starts_from_a_smaller_one),
                                             CASE(copies_past_the_caches_keep_their_bounds)};
    RUN_CASES(cases, argc, argv);
}
