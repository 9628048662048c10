/* Groups, at sizes that no test can launch: the library makes the first one here, and the public calls the
 * rest. */
#include "boot/boot.h"
#include "comm/group.h"
#include "objects/common.h"

#include <malloc.h>

enum { SIZE = 200, JOB_SIZE = 2000000 };

struct model {
    int size, members[SIZE];
};

static MPI_Group everybody;

static MPI_Group group_of_size(int size) {
    return handle_as(MPI_Group, object_give_to_user(&group_from_range(NULL, 0, 1, size)->object));
}

static int model_find(const struct model *model, int member) {
    for (int rank = 0; rank < model->size; rank++)
        if (model->members[rank] == member)
            return rank;
    return MPI_UNDEFINED;
}

static void model_add_some(struct model *result, const struct model *from, const struct model *other,
                           bool common) {
    for (int rank = 0; rank < from->size; rank++)
        if ((model_find(other, from->members[rank]) != MPI_UNDEFINED) == common)
            result->members[result->size++] = from->members[rank];
}

static void check_group(MPI_Group group, const struct model *model) {
    int number, all[SIZE], ranks[SIZE];
    MPI_Group_size(group, &number);
    CHECK_EQUAL(number, model->size);
    CHECK_EQUAL(group == MPI_GROUP_EMPTY, model->size == 0);
    MPI_Group_rank(group, &number);
    CHECK_EQUAL(number, model_find(model, 0));
    for (int i = 0; i < SIZE; i++)
        all[i] = i;
    CHECK_SUCCESS(MPI_Group_translate_ranks(everybody, SIZE, all, group, ranks));
    for (int i = 0; i < SIZE; i++)
        CHECK_EQUAL(ranks[i], model_find(model, i));
}

static void check_and_free(MPI_Group group, const struct model *model) {
    check_group(group, model);
    CHECK_SUCCESS(MPI_Group_free(&group));
    CHECK_EQUAL(group, MPI_GROUP_NULL);
}

/* Picks ranks by a list or by a range, and checks the exclusion of the same on the way. */
static MPI_Group random_subgroup(struct random *random, MPI_Group from, const struct model *whole,
                                 struct model *part) {
    MPI_Group included, excluded;
    struct model ranks = {0}, rest = {0};
    if (whole->size > 0 && random_below(random, 2)) {
        int first = random_below(random, whole->size), last = random_below(random, whole->size);
        int range[1][3] = {{first, last, (1 + random_below(random, 3)) * (last < first ? -1 : 1)}};
        for (int rank = first; last < first ? rank >= last : rank <= last; rank += range[0][2])
            ranks.members[ranks.size++] = rank;
        CHECK_SUCCESS(MPI_Group_range_incl(from, 1, range, &included));
        CHECK_SUCCESS(MPI_Group_range_excl(from, 1, range, &excluded));
    } else {
        for (int tries = random_below(random, 2 * whole->size + 1); tries > 0; tries--) {
            int rank = random_below(random, whole->size);
            if (model_find(&ranks, rank) == MPI_UNDEFINED)
                ranks.members[ranks.size++] = rank;
        }
        CHECK_SUCCESS(MPI_Group_incl(from, ranks.size, ranks.members, &included));
        CHECK_SUCCESS(MPI_Group_excl(from, ranks.size, ranks.members, &excluded));
    }
    for (part->size = 0; part->size < ranks.size; part->size++)
        part->members[part->size] = whole->members[ranks.members[part->size]];
    model_add_some(&rest, whole, part, false);
    check_and_free(excluded, &rest);
    return included;
}

static void groups_agree_with_a_model(void) {
    struct random random = {1};
    struct model all = {.size = SIZE}, a, b, between;
    for (int i = 0; i < SIZE; i++)
        all.members[i] = i;
    for (int round = 0; round < 100; round++) {
        MPI_Group first = random_subgroup(&random, everybody, &all, &a), result;
        MPI_Group step = random_subgroup(&random, everybody, &all, &between);
        MPI_Group second = random_subgroup(&random, step, &between, &b);
        struct model both = {0}, only_first = {0}, either = a;
        model_add_some(&both, &a, &b, true);
        model_add_some(&only_first, &a, &b, false);
        model_add_some(&either, &b, &a, false);
        MPI_Group_intersection(first, second, &result);
        check_and_free(result, &both);
        MPI_Group_difference(first, second, &result);
        check_and_free(result, &only_first);
        MPI_Group_union(first, second, &result);
        check_and_free(result, &either);
        check_and_free(first, &a);
        check_and_free(second, &b);
        check_and_free(step, &between);
    }
}

static int likeness_to_everybody(int count, int ranges[][3]) {
    MPI_Group group;
    int result;
    CHECK_SUCCESS(MPI_Group_range_incl(everybody, count, ranges, &group));
    MPI_Group_compare(everybody, group, &result);
    MPI_Group_free(&group);
    return result;
}

static void groups_compare(void) {
    CHECK_EQUAL(likeness_to_everybody(2, (int[][3]){{0, 9, 1}, {10, SIZE - 1, 1}}), MPI_IDENT);
    CHECK_EQUAL(likeness_to_everybody(2, (int[][3]){{1, SIZE, 2}, {0, SIZE - 1, 2}}), MPI_SIMILAR);
    CHECK_EQUAL(likeness_to_everybody(1, (int[][3]){{5, 5, INT32_MAX}}), MPI_UNEQUAL);
}

static void bad_ranks_are_refused(void) {
    MPI_Group group;
    int ranks[2];
    CHECK_CLASS(MPI_Group_incl(everybody, LIST(1, SIZE), &group), MPI_ERR_RANK);
    CHECK_CLASS(MPI_Group_incl(everybody, LIST(3, 3), &group), MPI_ERR_RANK);
    CHECK_CLASS(MPI_Group_range_incl(everybody, 1, (int[][3]){{0, 5, 0}}, &group), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Group_range_incl(everybody, 1, (int[][3]){{0, 5, -1}}, &group), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Group_range_excl(everybody, 1, (int[][3]){{0, INT32_MAX, 1}}, &group), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Group_range_excl(everybody, 2, (int[][3]){{0, 5, 1}, {5, 6, 1}}, &group), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Group_translate_ranks(everybody, LIST(SIZE), everybody, ranks), MPI_ERR_RANK);
    MPI_Group_translate_ranks(everybody, LIST(MPI_PROC_NULL, 0), MPI_GROUP_EMPTY, ranks);
    CHECK(ranks[0] == MPI_PROC_NULL && ranks[1] == MPI_UNDEFINED);
}

static size_t bytes_in_use(void) {
    struct mallinfo2 usage = mallinfo2();
    return usage.uordblks + usage.hblkhd;
}

static void a_million_ranks_in_a_range_take_no_room(void) {
    size_t before = bytes_in_use();
    MPI_Group all = group_of_size(JOB_SIZE), odd, even;
    MPI_Group_range_incl(all, 1, (int[][3]){{1999999, 0, -2}}, &odd);
    MPI_Group_difference(all, odd, &even);
    CHECK(bytes_in_use() < before + 65536);
    int rank;
    MPI_Group_translate_ranks(odd, LIST(999999), all, &rank);
    CHECK_EQUAL(rank, 1);
    MPI_Group_translate_ranks(all, LIST(1999998), even, &rank);
    CHECK_EQUAL(rank, 999999);
    MPI_Group_free(&all);
    MPI_Group_free(&odd);
    MPI_Group_free(&even);
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {CASE(groups_agree_with_a_model), CASE(groups_compare),
                                             CASE(bad_ranks_are_refused),
                                             CASE(a_million_ranks_in_a_range_take_no_room)};
    start_returning_errors();
    job.size = JOB_SIZE; /* or the members would be taken for processes of another job */
    everybody = group_of_size(SIZE);
    RUN_CASES(cases, argc, argv);
    MPI_Group_free(&everybody);
    job.size = 1;
    return MPI_Finalize();
}
