/* Puts and gets by rank 0 that are large enough for a fabric's remote writes and reads. Those pass the
 * target's helper by, and must keep to the epochs all the same. */
#include "check.h"

#include <unistd.h>

enum { BYTES = 300000, OFFSET = 1001, TARGET = 1, HEAD_START_MICROSECONDS = 20000 };

static int me;
static char memory[OFFSET + BYTES + 1], data[BYTES], fetched[BYTES];
static MPI_Win win;
static MPI_T_pvar_session session;
static MPI_T_pvar_handle counter;

static void check_accesses(int count) {
    unsigned long long bytes;
    CHECK_SUCCESS(MPI_T_pvar_readreset(session, counter, &bytes));
    CHECK_EQUAL(bytes, me != TARGET && getenv("TEST_EXPECTS_FABRIC") ? count * BYTES : 0);
}

static void make_data(void) {
    static struct random random = {1};
    for (int i = 0; i < BYTES; i++)
        data[i] = (char)random_next(&random);
}

static bool has_data(void) {
    CHECK(!memory[OFFSET - 1] && !memory[OFFSET + BYTES]);
    return memcmp(memory + OFFSET, data, BYTES) == 0;
}

static void put(void) {
    CHECK_SUCCESS(MPI_Put(data, BYTES, MPI_BYTE, TARGET, OFFSET, BYTES, MPI_BYTE, win));
}

static void between_fences(void) {
    make_data();
    MPI_Win_fence(0, win);
    if (me != TARGET)
        put();
    MPI_Win_fence(0, win);
    if (me == TARGET)
        CHECK(has_data());
    else
        MPI_Get(fetched, BYTES, MPI_BYTE, TARGET, OFFSET, BYTES, MPI_BYTE, win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    CHECK(me == TARGET || memcmp(fetched, data, BYTES) == 0);
    check_accesses(2);
}

static void not_before_the_lock(void) {
    make_data();
    if (me == TARGET)
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, TARGET, 0, win);
    MPI_Barrier(MPI_COMM_WORLD);
    if (me == TARGET) {
        usleep(HEAD_START_MICROSECONDS);
        CHECK(!has_data());
    } else {
        MPI_Win_lock(MPI_LOCK_SHARED, TARGET, 0, win);
        put();
    }
    CHECK_SUCCESS(MPI_Win_unlock(TARGET, win));
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK(me != TARGET || has_data());
    check_accesses(1);
}

static void between_post_and_wait(void) {
    MPI_Group world, other;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_excl(world, 1, &me, &other);
    make_data();
    if (me == TARGET) {
        usleep(HEAD_START_MICROSECONDS);
        CHECK(!has_data());
        MPI_Win_post(other, 0, win);
        CHECK_SUCCESS(MPI_Win_wait(win));
        CHECK(has_data());
    } else {
        MPI_Win_start(other, 0, win);
        put();
        CHECK_SUCCESS(MPI_Win_complete(win));
    }
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Group_free(&other);
    MPI_Group_free(&world);
    check_accesses(1);
}

/* The small get goes by the helper. */
static void a_flush_is_complete_there(void) {
    enum { ROUNDS = 4 };
    MPI_Win_lock_all(0, win);
    for (int round = 0; me != TARGET && round < ROUNDS; round++) {
        MPI_Request request;
        char last;
        memset(data, round + 1, BYTES);
        put();
        CHECK_SUCCESS(MPI_Win_flush(TARGET, win));
        MPI_Get(&last, 1, MPI_BYTE, TARGET, OFFSET + BYTES - 1, 1, MPI_BYTE, win);
        MPI_Rget(fetched, BYTES, MPI_BYTE, TARGET, OFFSET, BYTES, MPI_BYTE, win, &request);
        CHECK_SUCCESS(MPI_Wait(&request, MPI_STATUS_IGNORE));
        CHECK(memcmp(fetched, data, BYTES) == 0);
        MPI_Win_flush_local(TARGET, win);
        CHECK_EQUAL(last, round + 1);
    }
    MPI_Win_unlock_all(win);
    MPI_Barrier(MPI_COMM_WORLD);
    check_accesses(2 * ROUNDS);
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {CASE(between_fences), CASE(not_before_the_lock),
                                             CASE(between_post_and_wait), CASE(a_flush_is_complete_there)};
    int index, unused;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    MPI_T_init_thread(MPI_THREAD_SINGLE, &unused);
    MPI_T_pvar_session_create(&session);
    CHECK_SUCCESS(MPI_T_pvar_get_index("network_bytes_accessed", MPI_T_PVAR_CLASS_AGGREGATE, &index));
    MPI_T_pvar_handle_alloc(session, index, NULL, &counter, &unused);
    MPI_T_pvar_start(session, counter);
    MPI_Win_create(memory, sizeof memory, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    RUN_CASES(cases, argc, argv);
    MPI_Win_free(&win);
    MPI_T_pvar_session_free(&session);
    MPI_T_finalize();
    return MPI_Finalize();
}
