/* Many threads inside MPI at once. Any even number of ranks. */
#include "p2p/traffic.h"
#include "team.h"

enum { THREADS = 4 };

static MPI_Comm comms[THREADS];

static void on_own_communicators(void (*run)(int)) {
    comms_new(comms, THREADS);
    team_run(THREADS, run);
    comms_free(comms, THREADS);
}

static void run_traffic(int number) {
    traffic_run(comms[number], 100 + (uint64_t)number, 5);
}

static void random_traffic_on_a_communicator_each(void) {
    on_own_communicators(run_traffic);
}

static void exchange_by_tag(int number) {
    for (int i = 0; i < 4 * COUNT_OF(sizes); i++)
        (i % 2 == rank % 2 ? send_pattern : receive_pattern)(sizes[i / 4], partner, number, WORLD);
}

static void threads_share_a_communicator(void) {
    team_run(2 * THREADS, exchange_by_tag);
}

enum { JOBS = 200 };
static atomic_int jobs_claimed, times_seen[JOBS];

static void take_jobs(int number) {
    while (atomic_fetch_add(&jobs_claimed, 1) < JOBS) {
        MPI_Message message;
        MPI_Status status;
        if (number % 2)
            MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, comms[0], &message, &status);
        for (int found = number % 2; !found;)
            MPI_Improbe(MPI_ANY_SOURCE, MPI_ANY_TAG, comms[0], &found, &message, &status);
        unsigned char *data = allocate((size_t)bytes_in(&status), 1);
        MPI_Mrecv(data, bytes_in(&status), MPI_BYTE, &message, MPI_STATUS_IGNORE);
        pattern_check(data, bytes_in(&status), status.MPI_TAG);
        times_seen[status.MPI_TAG]++;
        free(data);
    }
}

static void each_matched_message_goes_to_one_thread(void) {
    struct team team;
    comms_new(comms, 1);
    team_start(&team, THREADS, take_jobs);
    for (int job = 0; job < JOBS; job++)
        send_pattern(job % 50 ? 10 * job : LARGE, partner, job, comms[0]);
    team_join(&team);
    for (int job = 0; job < JOBS; job++)
        CHECK_EQUAL(times_seen[job], 1);
    comms_free(comms, 1);
}

static void check_sum(MPI_Comm comm, int value) {
    int sum, members;
    MPI_Comm_size(comm, &members);
    MPI_Allreduce(&value, &sum, 1, MPI_INT, MPI_SUM, comm);
    CHECK_EQUAL(sum, value * members);
}

static void run_collectives(int number) {
    for (int round = 0; round < 3 * COUNT_OF(sizes); round++) {
        int bytes = sizes[round / 3], root = round % size, largest;
        unsigned char *data = pattern_new(bytes, rank == root ? number : -1);
        MPI_Request request;
        MPI_Iallreduce(&rank, &largest, 1, MPI_INT, MPI_MAX, comms[number], &request);
        MPI_Bcast(data, bytes, MPI_BYTE, root, comms[number]);
        pattern_check(data, bytes, number);
        check_sum(comms[number], number + round);
        MPI_Barrier(comms[number]);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK_EQUAL(largest, size - 1);
        free(data);
    }
}

static void collectives_on_a_communicator_each(void) {
    on_own_communicators(run_collectives);
}

static MPI_Comm derive(int way, int number) {
    MPI_Comm made;
    MPI_Request request;
    MPI_Group everybody;
    if (way == 0) {
        MPI_Comm_dup(comms[number], &made);
    } else if (way == 1) {
        MPI_Comm_split(comms[number], rank % 2, -rank, &made);
    } else if (way == 2) {
        MPI_Comm_idup(comms[number], &made, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
        MPI_Comm_group(WORLD, &everybody);
        MPI_Comm_create_group(WORLD, everybody, number, &made);
        MPI_Group_free(&everybody);
    }
    return made;
}

static void make_communicators(int number) {
    for (int round = 0; round < 24; round++) {
        MPI_Comm made = derive((round + number) % 4, number);
        check_sum(made, 100 * number + round);
        MPI_Comm_free(&made);
    }
}

static void communicators_are_made_at_once(void) {
    on_own_communicators(make_communicators);
}

static void make_local_objects(int number) {
    for (int round = 1; round < 100; round++) {
        int key, found, bytes;
        void *value;
        MPI_Datatype type;
        MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &key, NULL);
        MPI_Comm_set_attr(WORLD, key, &key);
        MPI_Type_vector(round, number + 1, 9, MPI_BYTE, &type);
        MPI_Type_commit(&type);
        MPI_Type_size(type, &bytes);
        MPI_Comm_get_attr(WORLD, key, &value, &found);
        CHECK(found && value == &key && bytes == round * (number + 1));
        MPI_Type_free(&type);
        MPI_Comm_delete_attr(WORLD, key);
        MPI_Comm_free_keyval(&key);
    }
}

static void local_objects_are_made_at_once(void) {
    team_run(THREADS, make_local_objects);
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {
        CASE(random_traffic_on_a_communicator_each),   CASE(threads_share_a_communicator),
        CASE(each_matched_message_goes_to_one_thread), CASE(collectives_on_a_communicator_each),
        CASE(communicators_are_made_at_once),          CASE(local_objects_are_made_at_once),
    };
    return run_at_level(MPI_THREAD_MULTIPLE, cases, COUNT_OF(cases), argc, argv);
}
