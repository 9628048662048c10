/* Windows that are created over mappable memory. */
#include "memory/memory.h"

static int me, size;

static bool has_atomics(MPI_Win win) {
    MPI_Info info;
    char types[MPI_MAX_INFO_VAL] = "";
    MPI_Win_get_info(win, &info);
    MPI_Info_get_string(info, "tern_lock_free_types", &(int){sizeof types}, types, &(int){0});
    MPI_Info_free(&info);
    return strcmp(types, "none") != 0;
}

static long *address_of(MPI_Win win, int rank) {
    long *base;
    MPI_Win_shared_query(win, rank, &(MPI_Aint){0}, &(int){0}, &base);
    return base;
}

/* Rank 0 takes part, so its own updates have to be atomic against the others'. */
static void count_together(MPI_Win win, int rank, MPI_Aint place) {
    enum { TURNS = 1500 };
    long one = 1, old;
    MPI_Win_lock_all(0, win);
    for (int i = 0; i < TURNS; i++) {
        MPI_Fetch_and_op(&one, &old, MPI_LONG, rank, place, MPI_SUM, win);
        MPI_Accumulate(&one, 1, MPI_LONG, rank, place, 1, MPI_LONG, MPI_SUM, win);
        MPI_Win_flush(rank, win);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Get(&old, 1, MPI_LONG, rank, place, 1, MPI_LONG, win);
    MPI_Win_unlock_all(win);
    CHECK_EQUAL(old, 2 * TURNS * size);
    MPI_Barrier(MPI_COMM_WORLD);
}

static MPI_Win create_over(long *words, int count) {
    MPI_Win win;
    for (int i = 0; i < count; i++)
        words[i] = 0;
    MPI_Win_create(words, count * (MPI_Aint)sizeof *words, count ? sizeof *words : 1, MPI_INFO_NULL,
                   MPI_COMM_WORLD, &win);
    return win;
}

static void use(long *words, bool is_mapped) {
    MPI_Win win = create_over(words, 2);
    int next = (me + 1) % size;
    CHECK_EQUAL(has_atomics(win), is_mapped);
    MPI_Win_fence(0, win);
    MPI_Put(&(long){100 + me}, 1, MPI_LONG, next, 1, 1, MPI_LONG, win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    CHECK_EQUAL(words[1], 100 + (me + size - 1) % size);
    if (is_mapped)
        CHECK_EQUAL(address_of(win, next)[1], 100 + me);
    count_together(win, 0, 0);
    MPI_Win_free(&win);
}

static void a_small_block_is_loaded_and_stored(void) {
    long *words = allocate(3 * sizeof(long));
    use(words + me % 2, expects_mapping());
    MPI_Free_mem(words);
}

static void so_is_another_windows_memory(void) {
    long *words;
    MPI_Win outer;
    MPI_Win_allocate(4 * sizeof(long), 1, MPI_INFO_NULL, MPI_COMM_WORLD, &words, &outer);
    use(words + 2, true);
    MPI_Win_free(&outer);
}

static void one_private_rank_rules_out_atomics(void) {
    long own[2], *words = allocate(sizeof own);
    use(me == 1 ? own : words, false);
    MPI_Free_mem(words);
}

/* Such a rank can still be accessed by address. */
static void ranks_without_memory_do_not(void) {
    static long counter;
    long *words = allocate(sizeof(long));
    MPI_Aint place = (MPI_Aint)&counter;
    MPI_Win win = me == 0 ? create_over(words, 1) : create_over(MPI_BOTTOM, 0);
    CHECK_EQUAL(has_atomics(win), expects_mapping());
    count_together(win, 0, 0);
    MPI_Bcast(&place, 1, MPI_AINT, 1, MPI_COMM_WORLD);
    count_together(win, 1, place);
    MPI_Win_free(&win);
    MPI_Free_mem(words);
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {
        CASE(a_small_block_is_loaded_and_stored), CASE(so_is_another_windows_memory),
        CASE(one_private_rank_rules_out_atomics), CASE(ranks_without_memory_do_not)};
    MPI_Init(&argc, &argv);
    me = world_rank();
    size = world_size();
    if (getenv("CLOSE_HEAP") && me == 0)
        close_the_heaps_descriptor();
    RUN_CASES(cases, argc, argv);
    return MPI_Finalize();
}
