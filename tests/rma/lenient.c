/* What the standard forbids and MPICH takes, and windows of many regions. */
#include "flavors.h"

static int rank, other;

static MPI_Aint address_there(const void *memory) {
    MPI_Aint own, theirs;
    MPI_Get_address(memory, &own);
    MPI_Sendrecv(&own, 1, MPI_AINT, other, 0, &theirs, 1, MPI_AINT, other, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    return theirs;
}

static int get_now(void *to, int bytes, MPI_Aint at, MPI_Win win) {
    int error = MPI_Get(to, bytes, MPI_BYTE, other, at, bytes, MPI_BYTE, win);
    return error ? error : MPI_Win_flush(other, win);
}

static MPI_Win locked_dynamic_window(void) {
    MPI_Win win;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Win_lock_all(0, win);
    return win;
}

/* Both ranks make the same changes, so each knows what the other has. */
static void regions_may_overlap_repeat_and_be_empty(void) {
    enum { BYTES = 400, LONGEST = 12 };
    static char memory[BYTES + LONGEST];
    static int attached[BYTES][LONGEST], cover[BYTES + LONGEST];
    struct random random = {7};
    MPI_Win win = locked_dynamic_window();
    MPI_Aint there = address_there(memory);
    for (int step = 0; step < 6000; step++) {
        int start = random_below(&random, BYTES), size = random_below(&random, LONGEST);
        int change = random_below(&random, 12) < (step / 1000 % 2 ? 1 : 5) ? 1 : -1;
        CHECK_SUCCESS(change > 0 ? MPI_Win_attach(win, memory + start, size)
                                 : MPI_Win_detach(win, memory + start));
        if (change < 0)
            for (size = 0; size < LONGEST && !attached[start][size];)
                size++;
        if (size < LONGEST)
            attached[start][size] += change;
        for (int i = 0; size < LONGEST && i < size; i++)
            cover[start + i] += change;
        if (step % 100)
            continue;
        MPI_Barrier(MPI_COMM_WORLD);
        for (int probe = 0; probe < 20; probe++) {
            int at = random_below(&random, BYTES), bytes = 1 + random_below(&random, LONGEST), expected = 0;
            for (int i = 0; i < bytes; i++)
                expected = cover[at + i] ? expected : MPI_ERR_RMA_RANGE;
            CHECK_CLASS(get_now((char[LONGEST]){0}, bytes, there + at, win), expected);
        }
        MPI_Barrier(MPI_COMM_WORLD);
    }
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
}

/* A list would take minutes for these orders of addresses. */
static void regions_may_be_very_many(void) {
    enum { REGIONS = 1 << 17 };
    static int cells[2 * REGIONS];
    MPI_Win win = locked_dynamic_window();
    MPI_Aint there = address_there(cells);
    for (int i = REGIONS - 1; i >= 0; i--) {
        cells[2 * i] = i;
        MPI_Win_attach(win, &cells[2 * i], sizeof(int));
    }
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0, got; i < REGIONS - 1; i++) {
        MPI_Win_detach(win, &cells[2 * i]);
        if (i % 1024 == 0) {
            CHECK_SUCCESS(get_now(&got, sizeof got, there + 8 * (REGIONS - 1), win));
            CHECK_EQUAL(got, REGIONS - 1);
        }
    }
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK_CLASS(get_now(&(int){0}, sizeof(int), there + 8, win), MPI_ERR_RMA_RANGE);
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
}

static void a_window_may_start_at_the_bottom(void) {
    for (int has_size = 0; has_size < 2; has_size++) {
        MPI_Win win;
        int cells[2] = {rank + 5, rank + 7}, got;
        MPI_Win_create(MPI_BOTTOM, has_size ? INTPTR_MAX : 0, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
        MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
        MPI_Aint there = address_there(cells), here;
        MPI_Get_address(cells, &here);
        MPI_Win_lock_all(0, win);
        CHECK_SUCCESS(MPI_Fetch_and_op(&(int){10}, &got, MPI_INT, other, there + 4, MPI_SUM, win));
        CHECK_SUCCESS(MPI_Put(&rank, 1, MPI_INT, rank, here, 1, MPI_INT, win));
        CHECK_CLASS(get_now(&(int){0}, sizeof(int), 0, win), MPI_ERR_RMA_RANGE);
        CHECK_CLASS(get_now(&(int){0}, sizeof(int), 8192, win), MPI_ERR_RMA_RANGE);
        CHECK_SUCCESS(MPI_Win_unlock_all(win));
        MPI_Win_free(&win);
        CHECK(got == other + 7 && cells[0] == rank && cells[1] == rank + 17);
    }
}

static void make_odd_calls(struct window *window) {
    MPI_Win win = window->win;
    MPI_Aint at = window->starts[other];
    MPI_Datatype mixed;
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 4}, (MPI_Datatype[]){MPI_INT, MPI_FLOAT},
                           &mixed);
    MPI_Type_commit(&mixed);
    int one = 1, zero = 0, got[4] = {-1, -1, -1, -1};
    unsigned char byte = 1, old;
    MPI_Win_attach(win, &one, 0);
    MPI_Win_lock(MPI_LOCK_SHARED, other, 0, win);
    MPI_Put(&one, 1, MPI_INT, other, at, 0, MPI_INT, win);
    MPI_Accumulate(&one, 1, MPI_INT, other, at, 0, MPI_INT, MPI_SUM, win);
    MPI_Get(got, 0, MPI_INT, other, at, 1, MPI_INT, win);
    MPI_Put(NULL, 0, MPI_DATATYPE_NULL, other, at, 0, MPI_DATATYPE_NULL, win);
    MPI_Accumulate(NULL, 0, MPI_DATATYPE_NULL, other, at, 0, MPI_DATATYPE_NULL, MPI_MAX, win);
    MPI_Put(&one, 0, MPI_INT, rank, 0, 0, MPI_INT, win);
    MPI_Get_accumulate(&one, 1, MPI_INT, NULL, 0, MPI_INT, other, at, 1, MPI_INT, MPI_SUM, win);
    MPI_Accumulate(&one, 4, MPI_BYTE, other, at, 4, MPI_BYTE, MPI_SUM, win);
    MPI_Fetch_and_op(&byte, &old, MPI_BYTE, other, at, MPI_SUM, win);
    MPI_Get_accumulate(&one, 1, MPI_INT, &got[2], 4, MPI_BYTE, other, at, 1, MPI_INT, MPI_SUM, win);
    MPI_Compare_and_swap(&one, &zero, &got[3], MPI_WCHAR, other, at + 4, win);
    MPI_Win_flush(other, win);
    MPI_Get_accumulate(NULL, 0, MPI_INT, got, 1, mixed, other, at, 1, mixed, MPI_NO_OP, win);
    MPI_Win_unlock(other, win);
    CHECK(old == 2 && !memcmp(got, (int[]){4, 1, 3, 0}, sizeof got));
    MPI_Type_free(&mixed);
}

static void odd_calls_do_what_they_do_on_mpich(void) {
    on_every_flavor(8, make_odd_calls);
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {
        CASE(regions_may_overlap_repeat_and_be_empty), CASE(regions_may_be_very_many),
        CASE(a_window_may_start_at_the_bottom), CASE(odd_calls_do_what_they_do_on_mpich)};
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    other = !rank;
    RUN_CASES(cases, argc, argv);
    return MPI_Finalize();
}
