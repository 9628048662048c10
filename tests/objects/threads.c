/* Communicators, sessions and attributes, made from many threads at once. */
#include "objects/common.h"

#include <pthread.h>
#include <stdatomic.h>

enum { THREADS = 4, ROUNDS = 10 };

static MPI_Comm parents[THREADS];
static MPI_Group everybody;
static atomic_int keys_destroyed;

static void count_key(void *state) {
    (void)state;
    keys_destroyed++;
}

static void use_and_free(MPI_Comm comm, int thread) {
    check_members(comm, thread, LIST(thread, thread, thread));
    MPI_Comm_free(&comm);
}

static void derive_in_every_way(int thread) {
    MPI_Comm made;
    MPI_Request request;
    MPI_Comm_dup(parents[thread], &made);
    use_and_free(made, thread);
    MPI_Comm_idup(parents[thread], &made, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    use_and_free(made, thread);
    MPI_Comm_split(parents[thread], 0, 0, &made);
    use_and_free(made, thread);
    MPI_Comm_create_group(MPI_COMM_WORLD, everybody, thread, &made);
    use_and_free(made, thread);
}

static void use_a_session(int thread) {
    MPI_Session session;
    MPI_Group group;
    MPI_Comm made;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, (char[]){(char)('a' + thread), 0}, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL,
                               &made);
    MPI_Group_free(&group);
    use_and_free(made, thread);
    MPI_Session_finalize(&session);
}

static void share_attributes(void *value) {
    int key, found;
    void *got;
    MPIX_Comm_create_keyval_x(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, count_key, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_WORLD, key, value);
    MPI_Comm_get_attr(MPI_COMM_WORLD, key, &got, &found);
    CHECK(found && got == value);
    MPI_Comm_delete_attr(MPI_COMM_WORLD, key);
    MPI_Comm_free_keyval(&key);
}

static void *work(void *parent) {
    int thread = (int)((MPI_Comm *)parent - parents), is_main;
    MPI_Is_thread_main(&is_main);
    CHECK(!is_main);
    for (int round = 0; round < ROUNDS; round++) {
        derive_in_every_way(thread);
        use_a_session(thread);
        share_attributes(parent);
    }
    return NULL;
}

int main(void) {
    pthread_t threads[THREADS];
    int level, is_main;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &level);
    MPI_Is_thread_main(&is_main);
    CHECK(level == MPI_THREAD_MULTIPLE && is_main);
    MPI_Comm_group(MPI_COMM_WORLD, &everybody);
    for (int i = 0; i < THREADS; i++) {
        MPI_Comm_dup(MPI_COMM_WORLD, &parents[i]);
        CHECK_EQUAL(pthread_create(&threads[i], NULL, work, &parents[i]), 0);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        MPI_Comm_free(&parents[i]);
    }
    CHECK_EQUAL(keys_destroyed, THREADS * ROUNDS);
    MPI_Group_free(&everybody);
    return MPI_Finalize();
}
