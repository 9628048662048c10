/* Each thread level, in the world model and in a session:  levels world|session|both LEVEL
 * With `both`, the world model starts at MPI_THREAD_SINGLE and has messages in flight when the session
 * does. */
#include "p2p/traffic.h"
#include "team.h"

enum { THREADS = 3 };

static const struct {
    const char *word, *name;
    int value;
} levels[] = {{"single", "MPI_THREAD_SINGLE", MPI_THREAD_SINGLE},
              {"funneled", "MPI_THREAD_FUNNELED", MPI_THREAD_FUNNELED},
              {"serialized", "MPI_THREAD_SERIALIZED", MPI_THREAD_SERIALIZED},
              {"multiple", "MPI_THREAD_MULTIPLE", MPI_THREAD_MULTIPLE}};

static MPI_Comm comms[THREADS];
static MPI_Request handed_over;
static unsigned char incoming[LARGE];

static void run_traffic(int number) {
    traffic_run(comms[number], (uint64_t)number, 4);
}

static void begin_receive(int number) {
    MPI_Irecv(incoming, LARGE, MPI_BYTE, partner, number, comms[0], &handed_over);
}

static void end_receive(int number) {
    send_pattern(LARGE, partner, number, comms[0]);
    MPI_Wait(&handed_over, MPI_STATUS_IGNORE);
    pattern_check(incoming, LARGE, number);
}

static void use_level(int level, MPI_Comm parent) {
    MPI_Comm_rank(parent, &rank);
    partner = rank ^ 1;
    for (int i = 0; i < THREADS; i++)
        MPI_Comm_dup(parent, &comms[i]);
    run_traffic(0);
    if (level >= MPI_THREAD_SERIALIZED) {
        team_run(1, begin_receive);
        team_run(1, end_receive);
    }
    if (level == MPI_THREAD_MULTIPLE)
        team_run(THREADS, run_traffic);
    comms_free(comms, THREADS);
}

static void check_is_not_main(int number) {
    int is_main = number + 1;
    MPI_Is_thread_main(&is_main);
    CHECK(!is_main);
}

static void use_world(int level) {
    int provided, queried, is_main;
    MPI_Init_thread(NULL, NULL, level, &provided);
    MPI_Query_thread(&queried);
    MPI_Is_thread_main(&is_main);
    CHECK(provided == level && queried == level && is_main);
    if (level != MPI_THREAD_SINGLE)
        team_run(1, check_is_not_main);
    use_level(level, WORLD);
    MPI_Finalize();
}

static void use_session(int level, const char *name) {
    char provided[64];
    int length = sizeof provided, found;
    MPI_Info info;
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Info_create(&info);
    MPI_Info_set(info, "thread_level", name);
    MPI_Session_init(info, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Info_free(&info);
    MPI_Session_get_info(session, &info);
    MPI_Info_get_string(info, "thread_level", &length, provided, &found);
    MPI_Info_free(&info);
    CHECK(found);
    CHECK_TEXT(provided, name);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "levels", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Group_free(&group);
    use_level(level, comm);
    MPI_Comm_free(&comm);
    MPI_Session_finalize(&session);
}

static void use_session_inside_world(int level, const char *name) {
    unsigned char *data = pattern_new(LARGE, 0);
    MPI_Request request;
    MPI_Init(NULL, NULL);
    learn_ranks();
    MPI_Isend(data, LARGE, MPI_BYTE, partner, 0, WORLD, &request);
    use_session(level, name);
    receive_pattern(LARGE, partner, 0, WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    free(data);
    MPI_Finalize();
}

int main(int argc, char **argv) {
    CHECK_EQUAL(argc, 3);
    int i = 0;
    while (strcmp(argv[2], levels[i].word) != 0)
        CHECK(++i < COUNT_OF(levels));
    if (strcmp(argv[1], "world") == 0)
        use_world(levels[i].value);
    else if (strcmp(argv[1], "session") == 0)
        use_session(levels[i].value, levels[i].name);
    else
        use_session_inside_world(levels[i].value, levels[i].name);
    return 0;
}
