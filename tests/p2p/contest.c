/* The choice among ways to copy, fed with made-up costs. */
#include "base/contest.h"
#include "base/copy.h"
#include "check.h"

enum { WAYS = 3, TURNS = 20000 };

/* Returns the mean cost of a turn. */
static double play(struct contest *contest, const float costs[WAYS], int turns) {
    double total = 0;
    for (int turn = 0; turn < turns; turn++) {
        int way = contest_pick(contest, WAYS);
        contest_record(contest, way, costs[way]);
        total += costs[way];
    }
    return total / turns;
}

static void trials_cost_under_one_percent(void) {
    static const float fields[][WAYS] = {{1, 1.1F, 1.2F}, {3, 1, 2}, {5, 4, 1}, {1.01F, 4, 1}};
    for (size_t i = 0; i < count_of(fields); i++) {
        struct contest contest = {0};
        play(&contest, fields[i], 100);
        CHECK(fields[i][contest.leader] == 1);
        CHECK(play(&contest, fields[i], TURNS) < 1.01);
    }
}

static void a_change_is_noticed(void) {
    struct contest contest = {0};
    play(&contest, (const float[]){1, 2, 3}, TURNS);
    play(&contest, (const float[]){9, 2, 3}, 8);
    CHECK_EQUAL(contest.leader, 1);
    play(&contest, (const float[]){9, 2, 1}, 2100);
    CHECK_EQUAL(contest.leader, 2);
}

static void one_interruption_changes_nothing(void) {
    struct contest contest = {0};
    play(&contest, (const float[]){1, 1.1F, 2}, TURNS);
    contest_record(&contest, 0, 1000);
    CHECK_EQUAL(contest.leader, 0);
}

static void a_lead_lost_in_a_slow_spell_soon_returns(void) {
    struct contest contest = {0};
    play(&contest, (const float[]){1, 1.1F, 2}, TURNS);
    while (contest.leader == 0)
        contest_record(&contest, 0, 3);
    play(&contest, (const float[]){1, 1.1F, 2}, 32);
    CHECK_EQUAL(contest.leader, 0);
}

static void a_way_that_is_slow_to_warm_up_can_win(void) {
    struct contest contest = {0};
    for (int turn = 0, in_a_row = 0; turn < 100; turn++) {
        int way = contest_pick(&contest, 2);
        in_a_row = way ? in_a_row + 1 : 0;
        contest_record(&contest, way, way ? 0.6F + 2.0F / (float)in_a_row / (float)in_a_row : 1);
    }
    CHECK_EQUAL(contest.leader, 1);
}

static void a_reopened_contest_has_a_trial_at_once(void) {
    struct contest contest = {0};
    play(&contest, (const float[]){1, 9, 9}, TURNS);
    contest_reopen(&contest);
    play(&contest, (const float[]){1, 0.5F, 9}, 3);
    CHECK_EQUAL(contest.leader, 1);
}

static void a_new_size_starts_from_a_smaller_one(void) {
    struct contest contests[4] = {0};
    play(contest_for_size(contests, 4, 100, 250), (const float[]){2, 3, 1}, 100);
    CHECK_EQUAL(contest_for_size(contests, 4, 100, 0), &contests[0]);
    CHECK_EQUAL(contests[0].leader, 0);
    CHECK_EQUAL(contest_for_size(contests, 4, 100, INT64_MAX), &contests[3]);
    CHECK_EQUAL(contest_pick(&contests[3], WAYS), 2);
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
    static const struct test_case cases[] = {
        CASE(trials_cost_under_one_percent),         CASE(a_change_is_noticed),
        CASE(one_interruption_changes_nothing),      CASE(a_lead_lost_in_a_slow_spell_soon_returns),
        CASE(a_way_that_is_slow_to_warm_up_can_win), CASE(a_reopened_contest_has_a_trial_at_once),
        CASE(a_new_size_starts_from_a_smaller_one),  CASE(copies_past_the_caches_keep_their_bounds)};
    RUN_CASES(cases, argc, argv);
}
