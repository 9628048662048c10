/* MPIX_Request_is_complete, the user's hooks, and streams. Two ranks. */
#include "p2p/traffic.h"
#include "team.h"

/* A hook that is done after so many polls. */
struct countdown {
    atomic_int polls_left;
    MPI_Request request; /* completed at the end, unless it is null */
    struct countdown *child;
};

static int count_down(MPIX_Async_thing thing) {
    struct countdown *countdown = MPIX_Async_get_state(thing), *child = countdown->child;
    MPI_Request request = countdown->request;
    int left = countdown->polls_left;
    CHECK(left > 0);
    if (left == 1 && child)
        CHECK_SUCCESS(MPIX_Async_spawn(thing, count_down, child, MPIX_STREAM_NULL));
    countdown->polls_left--;
    if (left > 1)
        return left % 2 ? MPIX_ASYNC_NOPROGRESS : 77; /* anything but DONE keeps it */
    if (request != MPI_REQUEST_NULL)
        MPI_Grequest_complete(request);
    return MPIX_ASYNC_DONE;
}

static void start_countdown(struct countdown *countdown, int polls, MPIX_Stream stream) {
    *countdown = (struct countdown){polls, MPI_REQUEST_NULL, NULL};
    MPIX_Async_start(count_down, countdown, stream);
}

static void is_complete_only_looks(void) {
    int value = 0;
    struct countdown countdown;
    MPI_Request request;
    CHECK_EQUAL(MPIX_Request_is_complete(MPI_REQUEST_NULL), 1);
    MPI_Recv_init(&value, 1, MPI_INT, partner, 0, WORLD, &request);
    CHECK_EQUAL(MPIX_Request_is_complete(request), 1);
    MPI_Barrier(WORLD);
    MPI_Start(&request);
    start_countdown(&countdown, 1, MPIX_STREAM_NULL);
    if (rank == 1)
        await_partner();
    for (int i = 0; rank == 0 && i < 1000; i++)
        CHECK(MPIX_Request_is_complete(request) == 0 && countdown.polls_left == 1);
    if (rank == 0)
        signal_partner();
    MPI_Send(&size, 1, MPI_INT, partner, 0, WORLD);
    while (!MPIX_Request_is_complete(request) || countdown.polls_left)
        MPIX_Stream_progress(MPIX_STREAM_NULL);
    CHECK(value == size && MPIX_Request_is_complete(request));
    MPI_Status status;
    MPI_Wait(&request, &status);
    CHECK_STATUS(status, partner, 0, sizeof value);
    MPI_Request_free(&request);
}

static void hooks_run_until_they_are_done(void) {
    struct countdown many[50];
    for (int i = 0; i < COUNT_OF(many); i++)
        start_countdown(&many[i], i + 1, MPIX_STREAM_NULL);
    for (int i = 0; i < COUNT_OF(many); i++)
        CHECK_EQUAL(many[i].polls_left, i + 1);
    for (int i = 0; i < COUNT_OF(many); i++)
        while (many[i].polls_left)
            is_waiting(partner, 0, WORLD);
    MPIX_Stream_progress(MPIX_STREAM_NULL);
}

static MPI_Comm waited_on;

/* Nothing but time makes this hook finish, so a wait that slept would never wake. */
static int send_when_due(MPIX_Async_thing thing) {
    if (MPI_Wtime() < *(double *)MPIX_Async_get_state(thing))
        return MPIX_ASYNC_NOPROGRESS;
    MPI_Request request;
    MPI_Isend(NULL, 0, MPI_BYTE, rank, 0, waited_on, &request);
    MPI_Request_free(&request);
    return MPIX_ASYNC_DONE;
}

static void wait_for_hook(MPI_Comm comm, MPIX_Stream stream) {
    double due = MPI_Wtime() + 0.01;
    waited_on = comm;
    MPIX_Async_start(send_when_due, &due, stream);
    receive_pattern(0, rank, 0, comm);
}

static void no_wait_sleeps_past_a_hook(void) {
    MPI_Comm comms[3];
    MPIX_Stream stream;
    comms_new(comms, 2);
    MPIX_Stream_create(MPI_INFO_NULL, &stream);
    MPIX_Stream_comm_create(WORLD, stream, &comms[2]);
    wait_for_hook(WORLD, MPIX_STREAM_NULL);
    for (int i = 0; i < 3; i++)
        wait_for_hook(comms[i], MPIX_STREAM_NULL);
    wait_for_hook(comms[2], stream);
    comms_free(comms, 3);
    MPIX_Stream_free(&stream);
}

static MPI_Request awaited;

static void wait_for_it(int number) {
    (void)number;
    MPI_Wait(&awaited, MPI_STATUS_IGNORE);
}

static void a_new_hook_wakes_a_sleeping_wait(void) {
    struct team team;
    struct countdown countdown = {100, awaited = generalized_request(), NULL};
    team_start(&team, 1, wait_for_it);
    let_waiters_sleep();
    MPIX_Async_start(count_down, &countdown, MPIX_STREAM_NULL);
    team_join(&team);
}

static void hooks_and_their_children_stay_on_their_stream(void) {
    MPIX_Stream stream;
    struct countdown parent, child = {3, MPI_REQUEST_NULL, NULL};
    MPIX_Stream_create(MPI_INFO_NULL, &stream);
    start_countdown(&parent, 1, stream);
    parent.child = &child;
    for (int round = 0; round < 2; round++) {
        int parent_before = parent.polls_left, child_before = child.polls_left;
        for (int i = 0; i < 300; i++)
            MPIX_Stream_progress(MPIX_STREAM_NULL);
        MPI_Barrier(WORLD);
        CHECK(parent.polls_left == parent_before && child.polls_left == child_before);
        while ((round ? &child : &parent)->polls_left)
            MPIX_Stream_progress(stream);
    }
    MPIX_Stream_free(&stream);
    CHECK_EQUAL(stream, MPIX_STREAM_NULL);
}

static MPIX_Stream stream_of(MPI_Comm comm) {
    MPIX_Stream stream;
    MPIX_Comm_get_stream(comm, 0, &stream);
    return stream;
}

/* Rank 1 takes part in the last communicator without a stream. */
static void use_own_stream(int number) {
    static MPI_Comm comms[3];
    static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
    static int made;
    MPIX_Stream stream = MPIX_STREAM_NULL;
    MPI_Comm twin;
    pthread_mutex_lock(&turn);
    number = made++;
    if (rank == 0 || number < 2)
        MPIX_Stream_create(MPI_INFO_NULL, &stream);
    MPIX_Stream_comm_create(WORLD, stream, &comms[number]);
    pthread_mutex_unlock(&turn);
    MPI_Comm_dup(comms[number], &twin);
    CHECK(stream_of(comms[number]) == stream && stream_of(twin) == stream);
    if (stream != MPIX_STREAM_NULL)
        MPIX_Stream_free(&stream);
    traffic_run(comms[number], (uint64_t)number, 3);
    MPI_Comm_free(&comms[number]);
    ping_pong(twin, 0, LARGE, 1);
    MPI_Comm_free(&twin);
}

static void communicators_keep_their_stream(void) {
    CHECK_EQUAL(stream_of(WORLD), MPIX_STREAM_NULL);
    team_run(3, use_own_stream);
}

static void streams_run_out_and_come_back(void) {
    MPIX_Stream streams[1000];
    int counts[2];
    set_errors_return(true);
    for (int round = 0; round < 2; round++) {
        int count = 0;
        while (MPIX_Stream_create(MPI_INFO_NULL, &streams[count]) == MPI_SUCCESS)
            CHECK(++count < COUNT_OF(streams));
        counts[round] = count;
        while (count--)
            CHECK_SUCCESS(MPIX_Stream_free(&streams[count]));
    }
    CHECK(counts[0] >= 8 && counts[1] == counts[0]);
    set_errors_return(false);
}

static void misuse_is_refused(void) {
    MPIX_Stream stream, stale;
    set_errors_return(true);
    MPIX_Stream_create(MPI_INFO_NULL, &stream);
    stale = stream;
    CHECK_CLASS(MPIX_Stop_progress_thread(stream), MPI_ERR_OTHER);
    MPIX_Stream_free(&stream);
    CHECK_CLASS(MPIX_Stream_progress(stale), MPIX_ERR_STREAM);
    CHECK_CLASS(MPIX_Stream_free(&stream), MPIX_ERR_STREAM);
    CHECK_CLASS(MPIX_Async_start(NULL, NULL, MPIX_STREAM_NULL), MPI_ERR_ARG);
    CHECK_CLASS(MPIX_Async_spawn((MPIX_Async_thing)&stale, count_down, NULL, MPIX_STREAM_NULL), MPI_ERR_ARG);
    set_errors_return(false);
}

/* Finalization comes to these first, with every stream's hooks, and then to MPI_COMM_SELF's attributes. */
static struct countdown last_hooks[2];
static bool were_checked;

static int check_last_hooks(MPI_Comm comm, int key, void *value, void *state) {
    (void)comm, (void)key, (void)value, (void)state;
    CHECK(last_hooks[0].polls_left == 0 && last_hooks[1].polls_left == 0);
    were_checked = true;
    return MPI_SUCCESS;
}

static void finalize_with_live_hooks(void) {
    int key;
    MPIX_Stream stream;
    MPIX_Stream_create(MPI_INFO_NULL, &stream);
    start_countdown(&last_hooks[0], 500, MPIX_STREAM_NULL);
    start_countdown(&last_hooks[1], 1000, stream);
    MPIX_Stream_free(&stream);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, check_last_hooks, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
    MPI_Comm_free_keyval(&key);
    MPI_Finalize();
    CHECK(were_checked);
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {
        CASE(is_complete_only_looks),
        CASE(hooks_run_until_they_are_done),
        CASE(no_wait_sleeps_past_a_hook),
        CASE(a_new_hook_wakes_a_sleeping_wait),
        CASE(hooks_and_their_children_stay_on_their_stream),
        CASE(communicators_keep_their_stream),
        CASE(streams_run_out_and_come_back),
        CASE(misuse_is_refused),
    };
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &(int){0});
    learn_ranks();
    RUN_CASES(cases, argc, argv);
    finalize_with_live_hooks();
    return 0;
}
