/* Every way of making a communicator from another, on five ranks. */
#include "objects/common.h"

static int me;

static void check_and_free(MPI_Comm comm, int count, const int *world_ranks) {
    CHECK(comm != MPI_COMM_NULL);
    check_members(comm, me, count, world_ranks);
    CHECK_SUCCESS(MPI_Comm_free(&comm));
    CHECK_EQUAL(comm, MPI_COMM_NULL);
}

static MPI_Group subgroup(MPI_Comm comm, int count, const int *ranks) {
    MPI_Group all, part;
    MPI_Comm_group(comm, &all);
    CHECK_SUCCESS(MPI_Group_incl(all, count, ranks, &part));
    MPI_Group_free(&all);
    return part;
}

static int likeness(MPI_Comm first, MPI_Comm second) {
    int result;
    CHECK_SUCCESS(MPI_Comm_compare(first, second, &result));
    return result;
}

/* Between the even ranks and the odd ones. */
static MPI_Comm even_and_odd(void) {
    MPI_Comm half, inter;
    MPI_Comm_split(MPI_COMM_WORLD, me % 2, me, &half);
    MPI_Comm peer = rank_in(half) == 1 ? MPI_COMM_WORLD : MPI_COMM_NULL;
    CHECK_SUCCESS(MPI_Intercomm_create(half, 1, peer, me % 2 ? 2 : 3, 7, &inter));
    MPI_Comm_free(&half);
    return inter;
}

static void check_even_and_odd(MPI_Comm inter) {
    if (me % 2)
        check_and_free(inter, LIST(0, 2, 4));
    else
        check_and_free(inter, LIST(1, 3));
}

static void a_duplicate_has_its_own_messages(void) {
    MPI_Comm copy;
    MPI_Request request;
    int value = 1, found;
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    MPI_Isend(&me, 1, MPI_INT, me, 3, MPI_COMM_WORLD, &request);
    MPI_Iprobe(me, 3, copy, &found, MPI_STATUS_IGNORE);
    CHECK(!found);
    MPI_Recv(&value, 1, MPI_INT, me, 3, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQUAL(likeness(copy, copy), MPI_IDENT);
    CHECK_EQUAL(likeness(copy, MPI_COMM_WORLD), MPI_CONGRUENT);
    CHECK_EQUAL(likeness(copy, MPI_COMM_SELF), MPI_UNEQUAL);
    check_and_free(copy, LIST(0, 1, 2, 3, 4));
}

static void unreceived_messages_die_with_their_communicator(void) {
    for (int round = 0; round < 100; round++) {
        MPI_Comm copy;
        int value;
        MPI_Comm_dup(MPI_COMM_WORLD, &copy);
        MPI_Sendrecv(&round, 1, MPI_INT, (me + 1) % 5, 0, &value, 1, MPI_INT, (me + 4) % 5, 0, copy,
                     MPI_STATUS_IGNORE);
        CHECK_EQUAL(value, round);
        MPI_Send(&round, 1, MPI_INT, (me + 1) % 5, 0, copy);
        MPI_Comm_free(&copy);
    }
}

static void duplicates_of_many_parents_stay_apart(void) {
    enum { COUNT = 60 };
    struct random random = {7};
    MPI_Comm comms[COUNT] = {MPI_COMM_WORLD};
    MPI_Request requests[COUNT];
    int labels[COUNT], value;
    for (int i = 1; i < COUNT; i++) {
        MPI_Comm_dup(comms[random_below(&random, i < 3 ? i : 3)], &comms[i]);
        labels[i] = i;
        MPI_Isend(&labels[i], 1, MPI_INT, (me + 1) % 5, 0, comms[i], &requests[i]);
    }
    for (int i = COUNT - 1; i > 0; i--) {
        MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comms[i], MPI_STATUS_IGNORE);
        CHECK_EQUAL(value, i);
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
        MPI_Comm_free(&comms[i]);
    }
}

static void background_duplicates_overlap(void) {
    MPI_Comm parents[2] = {MPI_COMM_WORLD, even_and_odd()}, copies[2];
    MPI_Request requests[2];
    for (int i = 0; i < 2; i++) {
        int which = (i + me) % 2;
        CHECK_SUCCESS(MPI_Comm_idup(parents[which], &copies[which], &requests[which]));
    }
    MPI_Comm_free(&parents[1]);
    for (int i = 0; i < 2; i++)
        CHECK_SUCCESS(MPI_Wait(&requests[i], MPI_STATUS_IGNORE));
    check_and_free(copies[0], LIST(0, 1, 2, 3, 4));
    check_even_and_odd(copies[1]);
}

static void splits_order_by_key_then_rank(void) {
    MPI_Comm part;
    MPI_Comm_split(MPI_COMM_WORLD, INT32_MAX, (int[]){5, INT32_MIN, 5, INT32_MAX, 0}[me], &part);
    CHECK_EQUAL(likeness(part, MPI_COMM_WORLD), MPI_SIMILAR);
    check_and_free(part, LIST(1, 4, 0, 2, 3));
    MPI_Comm_split(MPI_COMM_WORLD, me == 2 ? MPI_UNDEFINED : me % 2, -me, &part);
    if (me == 2)
        CHECK_EQUAL(part, MPI_COMM_NULL);
    else
        check_and_free(part, LIST(me % 2 ? 3 : 4, me % 2));
}

static void groups_become_communicators(void) {
    const int *mine = me == 0 || me == 3 ? (int[]){3, 0} : (int[]){1, 4};
    MPI_Group group = subgroup(MPI_COMM_WORLD, 2, mine);
    MPI_Comm parent, made[2];
    MPI_Comm_dup(MPI_COMM_WORLD, &parent);
    CHECK_SUCCESS(MPI_Comm_create(parent, group, &made[0]));
    CHECK_SUCCESS(MPI_Comm_create_group(parent, group, 9, &made[1]));
    for (int i = 0; i < 2; i++)
        if (me == 2)
            CHECK_EQUAL(made[i], MPI_COMM_NULL);
        else
            check_and_free(made[i], 2, mine);
    CHECK_CLASS(MPI_Comm_create(MPI_COMM_SELF, group, made), MPI_ERR_GROUP);
    MPI_Group_free(&group);
    CHECK_SUCCESS(MPI_Comm_disconnect(&parent));
    CHECK_EQUAL(parent, MPI_COMM_NULL);
}

static void intercommunicators_derive(void) {
    MPI_Comm inter = even_and_odd(), made;
    MPI_Comm_dup(inter, &made);
    CHECK_EQUAL(likeness(inter, made), MPI_CONGRUENT);
    check_even_and_odd(made);

    MPI_Comm_split(inter, me == 4, -me, &made);
    if (me == 4)
        CHECK_EQUAL(made, MPI_COMM_NULL);
    else
        check_and_free(made, LIST(3 - me % 2, 1 - me % 2));

    MPI_Group group = subgroup(inter, LIST(1));
    MPI_Comm_create(inter, group, &made);
    MPI_Group_free(&group);
    if (me == 2 || me == 3)
        check_and_free(made, LIST(5 - me));
    else
        CHECK_EQUAL(made, MPI_COMM_NULL);

    int size;
    MPI_Comm_remote_group(inter, &group);
    MPI_Group_size(group, &size);
    MPI_Group_free(&group);
    CHECK_EQUAL(size, me % 2 ? 3 : 2);
    check_even_and_odd(inter);
}

static void merging_puts_the_high_group_last(void) {
    MPI_Comm inter = even_and_odd(), merged;
    MPI_Intercomm_merge(inter, me % 2 ? 0 : 42, &merged);
    check_and_free(merged, LIST(1, 3, 0, 2, 4));
    MPI_Intercomm_merge(inter, 1, &merged);
    check_and_free(merged, LIST(0, 2, 4, 1, 3));
    MPI_Comm_free(&inter);
}

static void a_leaders_mistake_fails_its_whole_group(void) {
    MPI_Comm inter;
    CHECK_CLASS(MPI_Intercomm_create(MPI_COMM_WORLD, 0, MPI_COMM_WORLD, 1, 0, &inter),
                me == 0 ? MPI_ERR_RANK : MPI_ERR_OTHER);
    CHECK_CLASS(MPI_Intercomm_create(MPI_COMM_WORLD, 5, MPI_COMM_WORLD, 1, 0, &inter), MPI_ERR_RANK);
    CHECK_CLASS(MPI_Intercomm_merge(MPI_COMM_WORLD, 0, &inter), MPI_ERR_COMM);
}

static void freed_handles_are_refused(void) {
    MPI_Comm comm = MPI_COMM_WORLD, stale;
    CHECK_CLASS(MPI_Comm_free(&comm), MPI_ERR_COMM);
    MPI_Comm_dup(MPI_COMM_SELF, &comm);
    stale = comm;
    MPI_Comm_free(&comm);
    CHECK_CLASS(MPI_Comm_free(&stale), MPI_ERR_COMM);
}

static const char *name_of(MPI_Comm comm) {
    static char name[MPI_MAX_OBJECT_NAME];
    int length;
    CHECK_SUCCESS(MPI_Comm_get_name(comm, name, &length));
    CHECK_EQUAL(length, strlen(name));
    return name;
}

static void names_are_not_inherited(void) {
    MPI_Comm copy;
    char long_name[2 * MPI_MAX_OBJECT_NAME] = "";
    CHECK_TEXT(name_of(MPI_COMM_WORLD), "MPI_COMM_WORLD");
    CHECK_TEXT(name_of(MPI_COMM_NULL), "MPI_COMM_NULL");
    MPI_Comm_set_name(MPI_COMM_SELF, " mine  ");
    CHECK_TEXT(name_of(MPI_COMM_SELF), " mine");
    MPI_Comm_dup(MPI_COMM_SELF, &copy);
    CHECK_TEXT(name_of(copy), "");
    MPI_Comm_set_name(copy, memset(long_name, 'x', sizeof long_name - 1));
    CHECK_EQUAL(strlen(name_of(copy)), MPI_MAX_OBJECT_NAME - 1);
    MPI_Comm_free(&copy);
}

static void hints_are_kept_and_not_inherited(void) {
    MPI_Info info = info_with("mpi_assert_no_any_tag", "true");
    MPI_Comm hinted, copy;
    MPI_Request request;
    MPI_Info_set(info, "unknown", "1");
    MPI_Comm_dup_with_info(MPI_COMM_WORLD, info, &hinted);
    MPI_Info_free(&info);
    info = info_with("mpi_assert_exact_length", "true");
    MPI_Comm_idup_with_info(hinted, info, &copy, &request);
    MPI_Comm_set_info(hinted, info);
    MPI_Info_free(&info);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_TEXT(hint_of(hinted, "mpi_assert_no_any_tag"), "true");
    CHECK_TEXT(hint_of(hinted, "mpi_assert_exact_length"), "true");
    CHECK_TEXT(hint_of(hinted, "unknown"), "(absent)");
    CHECK_TEXT(hint_of(copy, "mpi_assert_no_any_tag"), "false");
    CHECK_TEXT(hint_of(copy, "mpi_assert_exact_length"), "true");
    MPI_Comm_free(&hinted);
    MPI_Comm_free(&copy);
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {
        CASE(a_duplicate_has_its_own_messages),
        CASE(unreceived_messages_die_with_their_communicator),
        CASE(duplicates_of_many_parents_stay_apart),
        CASE(background_duplicates_overlap),
        CASE(splits_order_by_key_then_rank),
        CASE(groups_become_communicators),
        CASE(intercommunicators_derive),
        CASE(merging_puts_the_high_group_last),
        CASE(a_leaders_mistake_fails_its_whole_group),
        CASE(freed_handles_are_refused),
        CASE(names_are_not_inherited),
        CASE(hints_are_kept_and_not_inherited),
    };
    start_returning_errors();
    me = rank_in(MPI_COMM_WORLD);
    RUN_CASES(cases, argc, argv);

    /* Once more with a different history on each rank, so that they pick different contexts. */
    MPI_Comm extra[5];
    for (int i = 0; i < me; i++)
        MPI_Comm_dup(MPI_COMM_SELF, &extra[i]);
    RUN_CASES(cases, argc, argv);
    for (int i = 0; i < me; i++)
        MPI_Comm_free(&extra[i]);
    MPI_Send(&me, 1, MPI_INT, (me + 1) % 5, 0, MPI_COMM_WORLD); /* never received */
    return MPI_Finalize();
}
