/* What sessions do with the objects that the user never frees, on two ranks. */
#include "footprint.h"
#include "objects/common.h"

enum { ROUNDS = 30, MOST_KEPT = 4 };

struct unfreed {
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm, copy;
    MPI_File file;
    MPI_Win window;
};

static int deletions;

static int count_deletion(MPI_Comm comm, int key, void *value, void *state) {
    (void)comm, (void)key, (void)value, (void)state;
    deletions++;
    return MPI_SUCCESS;
}

static struct unfreed leave_some(void) {
    struct unfreed left;
    MPI_Session session;
    MPI_Request request;
    void *base;
    int key;
    CHECK_SUCCESS(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session));
    left.session = session;
    MPI_Group_from_session_pset(session, "mpi://WORLD", &left.group);
    MPI_Comm_create_from_group(left.group, "left", MPI_INFO_NULL, MPI_ERRORS_RETURN, &left.comm);
    MPI_Comm_group(left.comm, &left.group);
    MPI_Comm_dup(left.comm, &left.copy);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, count_deletion, &key, NULL);
    MPI_Comm_set_attr(left.copy, key, NULL);
    MPI_Comm_free_keyval(&key);
    CHECK_SUCCESS(MPI_File_open(left.comm, "/dev/null", MPI_MODE_WRONLY, MPI_INFO_NULL, &left.file));
    MPI_File_iwrite_all(left.file, &key, 1, MPI_INT, &request);
    CHECK_SUCCESS(MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK_SUCCESS(MPI_Win_allocate(64, 1, MPI_INFO_NULL, left.comm, &base, &left.window));
    MPI_Win_lock_all(MPI_MODE_NOCHECK, left.window); /* asks nobody, so all communication is complete */
    CHECK_SUCCESS(MPI_Session_finalize(&session));
    return left;
}

static void check_released(const struct unfreed *left) {
    int number;
    MPI_Group group;
    CHECK_CLASS(MPI_Group_size(left->group, &number), MPI_ERR_GROUP);
    CHECK_CLASS(MPI_Comm_size(left->comm, &number), MPI_ERR_COMM);
    CHECK_CLASS(MPI_Comm_size(left->copy, &number), MPI_ERR_COMM);
    CHECK_CLASS(MPI_File_get_amode(left->file, &number), MPI_ERR_FILE);
    CHECK_CLASS(MPI_Win_get_group(left->window, &group), MPI_ERR_WIN);
}

static void a_loop_of_sessions_does_not_grow(void) {
    struct unfreed left[ROUNDS];
    int descriptors = 0;
    for (int round = 0; round < ROUNDS; round++) {
        left[round] = leave_some();
        if (round >= MOST_KEPT)
            check_released(&left[round - MOST_KEPT]);
        if (round == MOST_KEPT)
            descriptors = footprint_descriptors().count;
    }
    CHECK(footprint_descriptors().count <= descriptors);
    CHECK_EQUAL(deletions, 0);
}

static void they_can_be_freed_just_afterwards(void) {
    struct unfreed left = leave_some();
    CHECK_SUCCESS(MPI_Win_unlock_all(left.window));
    CHECK_SUCCESS(MPI_Win_free(&left.window));
    CHECK_SUCCESS(MPI_File_close(&left.file));
    CHECK_SUCCESS(MPI_Comm_free(&left.copy));
    CHECK_SUCCESS(MPI_Group_free(&left.group));
    CHECK_EQUAL(deletions, 1);
    check_members(left.comm, rank_in(left.comm), LIST(0, 1));
    deletions = 0;
}

static void a_finalized_session_is_gone(void) {
    char buffer[256];
    int count;
    struct unfreed left = leave_some();
    CHECK_CLASS(MPI_Session_attach_buffer(left.session, buffer, sizeof buffer), MPI_ERR_SESSION);
    CHECK_CLASS(MPI_Session_flush_buffer(left.session), MPI_ERR_SESSION);
    CHECK_CLASS(MPI_Session_get_num_psets(left.session, MPI_INFO_NULL, &count), MPI_ERR_SESSION);
    CHECK_CLASS(MPI_Session_finalize(&left.session), MPI_ERR_SESSION);
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {CASE(they_can_be_freed_just_afterwards),
                                             CASE(a_finalized_session_is_gone),
                                             CASE(a_loop_of_sessions_does_not_grow)};
    struct unfreed of_last_session = leave_some();
    start_returning_errors();
    check_released(&of_last_session);
    RUN_CASES(cases, argc, argv);
    return MPI_Finalize();
}
