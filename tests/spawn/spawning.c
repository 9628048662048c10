/* Spawning. The children are this program, with "child" and a role for arguments. They check all that they
 * have to before they disconnect, since afterwards their failure would concern nobody. */
#include "workout.h"

#include <pthread.h>
#include <unistd.h>

static char *program;
static char long_argument[5000];

static MPI_Comm spawn_with(MPI_Comm comm, char *role, int count, MPI_Info info) {
    MPI_Comm children;
    CHECK_SUCCESS(MPI_Comm_spawn(program, (char *[]){"child", role, NULL}, count, info, 0, comm, &children,
                                 MPI_ERRCODES_IGNORE));
    if (info != MPI_INFO_NULL)
        MPI_Info_free(&info);
    return children;
}

static MPI_Comm spawn(MPI_Comm comm, char *role, int count) {
    return spawn_with(comm, role, count, MPI_INFO_NULL);
}

static int world_attribute(int key) {
    int *value, found;
    MPI_Comm_get_attr(MPI_COMM_WORLD, key, &value, &found);
    return found ? *value : -1;
}

static void check_neighbors(MPI_Comm inter) {
    int neighbors = work_out_merged(inter);
    if (!getenv("TEST_HAS_SEVERAL_HOSTS"))
        CHECK_EQUAL(neighbors, getenv("TERN_NO_LOCAL") ? 1 : size_of(inter) + remote_size_of(inter));
}

static void parents_and_children_can_do_everything(void) {
    MPI_Comm children, parent;
    int codes[2] = {-1, -1}, root = size_of(MPI_COMM_WORLD) - 1;
    bool is_root = rank_in(MPI_COMM_WORLD) == root;
    MPI_Comm_get_parent(&parent);
    CHECK_EQUAL(parent, MPI_COMM_NULL);
    CHECK_SUCCESS(MPI_Comm_spawn(is_root ? program : NULL, (char *[]){"child", "work", NULL},
                                 is_root ? 2 : -1, MPI_INFO_NULL, root, MPI_COMM_WORLD, &children, codes));
    CHECK(codes[0] == MPI_SUCCESS && codes[1] == MPI_SUCCESS && remote_size_of(children) == 2);
    check_neighbors(children);
    CHECK_SUCCESS(MPI_Comm_disconnect(&children));
}

static void check_hints(void) {
    char text[MPI_MAX_INFO_VAL];
    MPI_Errhandler handler;
    MPI_Info info;
    CHECK_TEXT(getcwd(text, sizeof text), "/");
    MPI_Comm_get_errhandler(MPI_COMM_WORLD, &handler);
    CHECK_EQUAL(handler, MPI_ERRORS_RETURN);
    MPI_Comm_get_info(MPI_COMM_WORLD, &info);
    MPI_Info_get_string(info, "mpi_memory_alloc_kinds", &(int){sizeof text}, text, &(int){0});
    CHECK_CONTAINS(text, "mpi:alloc_mem");
    MPI_Info_free(&info);
    CHECK_EQUAL(world_attribute(MPI_APPNUM), 7);
    CHECK(world_attribute(MPI_UNIVERSE_SIZE) > size_of(MPI_COMM_WORLD));
}

static void hints_reach_the_children(void) {
    char *name = strrchr(program, '/') + 1, *folder = strndup(program, (size_t)(name - program));
    MPI_Info info = INFO("wdir", "/", "path", folder, "mpi_initial_errhandler", "MPI_ERRORS_RETURN",
                         "mpi_memory_alloc_kinds", "mpi:alloc_mem", "appnum", "7", "host", "localhost");
    MPI_Comm children;
    CHECK_SUCCESS(MPI_Comm_spawn(name, (char *[]){"child", "hints", NULL}, 1, info, 0, MPI_COMM_WORLD,
                                 &children, MPI_ERRCODES_IGNORE));
    MPI_Comm_disconnect(&children);
    MPI_Info_free(&info);
    free(folder);
}

static char *odd_arguments[] = {"child", "arguments",   "",  "a b=c", "two\nlines\n", "endcmd",
                                "&%41",  long_argument, NULL};

static void several_programs_share_a_world(void) {
    char *commands[] = {program, "never started", program};
    char **arguments[] = {(char *[]){"child", "appnum", NULL}, (char *[]){NULL}, odd_arguments};
    MPI_Info infos[] = {INFO("soft", "9, 5:-3:-3"), MPI_INFO_NULL, MPI_INFO_NULL};
    MPI_Comm children;
    int codes[5], appnums[3];
    CHECK_SUCCESS(MPI_Comm_spawn_multiple(3, commands, arguments, (int[]){4, 0, 1}, infos, 0, MPI_COMM_WORLD,
                                          &children, codes));
    CHECK_EQUAL(remote_size_of(children), 3);
    for (int i = 0; i < 5; i++)
        CHECK_CLASS(codes[i], i == 2 || i == 3 ? MPI_ERR_SPAWN : MPI_SUCCESS);
    MPI_Allgather(NULL, 0, MPI_INT, appnums, 1, MPI_INT, children);
    CHECK(appnums[0] == 0 && appnums[1] == 0 && appnums[2] == 2);
    MPI_Comm_disconnect(&children);
    MPI_Info_free(&infos[0]);
}

static void check_refused(char *command, char **arguments, MPI_Info info, const char *part) {
    MPI_Comm children = MPI_COMM_WORLD;
    int codes[2] = {MPI_SUCCESS, MPI_SUCCESS};
    check_error(MPI_Comm_spawn(command, arguments, 2, info, 0, MPI_COMM_WORLD, &children, codes),
                MPI_ERR_SPAWN, part);
    CHECK_EQUAL(children, MPI_COMM_NULL);
    CHECK_CLASS(codes[1], MPI_ERR_SPAWN);
    if (info != MPI_INFO_NULL)
        MPI_Info_free(&info);
}

static void every_parent_hears_why_a_spawn_failed(void) {
    check_refused("no-such-program", MPI_ARGV_NULL, MPI_INFO_NULL, "cannot run no-such-program");
    check_refused("/", MPI_ARGV_NULL, MPI_INFO_NULL, "cannot run /");
    check_refused("true", MPI_ARGV_NULL, MPI_INFO_NULL, "exited with status 0 before");
    check_refused("sh",
                  (char *[]){"-c", "test $PMI_RANK = 1 && kill -9 $$; exec \"$0\" child work", program, NULL},
                  MPI_INFO_NULL, "signal 9");
    check_refused(program, MPI_ARGV_NULL, INFO("wdir", "/no/such/folder"), "/no/such/folder");
    check_refused(program, MPI_ARGV_NULL, INFO("soft", "3:8"), "allows no number");
    check_refused(program, MPI_ARGV_NULL, INFO("soft", "1:2:0"), "must be like");
    check_refused(program, MPI_ARGV_NULL, INFO("soft", "0"), "no process");
    check_refused(program, MPI_ARGV_NULL, INFO("mpi_initial_errhandler", "shrug"), "shrug");
    check_refused(program, MPI_ARGV_NULL, INFO("hostfile", "/no/such/file"), "/no/such/file");
}

/* The first children are merged with the parents, and all of those then meet the second children. */
static void meet_through(MPI_Comm local, MPI_Comm bridge) {
    MPI_Comm strangers;
    CHECK_SUCCESS(MPI_Intercomm_create(local, 0, bridge, 0, 5, &strangers));
    check_neighbors(strangers);
    MPI_Comm_disconnect(&strangers);
}

static void meet_as_merged(MPI_Comm inter, bool is_child, MPI_Comm bridge) {
    MPI_Comm merged;
    MPI_Intercomm_merge(inter, is_child, &merged);
    meet_through(merged, bridge);
    MPI_Comm_disconnect(&merged);
}

static void strangers_meet_in_intercomm_create(void) {
    MPI_Comm first = spawn(MPI_COMM_WORLD, "first", 2), second = MPI_COMM_NULL;
    if (rank_in(MPI_COMM_WORLD) == 0)
        second = spawn(MPI_COMM_SELF, "second", 2);
    meet_as_merged(first, false, second);
    MPI_Comm_disconnect(&first);
    if (second != MPI_COMM_NULL)
        MPI_Comm_disconnect(&second);
}

static void greet_and_part(MPI_Comm inter) {
    greet_remote_group(inter, 1);
    MPI_Comm_disconnect(&inter);
}

static void children_have_children(void) {
    greet_and_part(spawn(MPI_COMM_WORLD, "parent", 1));
}

static void a_group_outlives_its_job(void) {
    MPI_Group groups[2];
    int likeness;
    for (int i = 0; i < 2; i++) {
        MPI_Comm children = spawn(MPI_COMM_WORLD, "greet", 1);
        MPI_Comm_remote_group(children, &groups[i]);
        greet_and_part(children);
    }
    MPI_Group_compare(groups[0], groups[1], &likeness);
    CHECK_EQUAL(likeness, MPI_UNEQUAL);
    MPI_Group_free(&groups[0]);
    MPI_Group_free(&groups[1]);
}

/* In some rounds both sides forget each other, in some only one, and in some a message waits through the next
 * connection. */
static void meet_again_and_again(const char *port, bool is_server) {
    MPI_Comm kept = MPI_COMM_NULL;
    for (int round = 0; round < 8; round++) {
        MPI_Comm inter, copy;
        CHECK_SUCCESS(
            (is_server ? MPI_Comm_accept : MPI_Comm_connect)(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &inter));
        for (int other = 0, value; kept != MPI_COMM_NULL && other < remote_size_of(kept); other++) {
            MPI_Recv(&value, 1, MPI_INT, other, 0, kept, MPI_STATUS_IGNORE);
            CHECK_EQUAL(value, round - 1);
        }
        if (kept != MPI_COMM_NULL)
            MPI_Comm_free(&kept);
        MPI_Comm_dup(inter, &copy);
        greet_remote_group(inter, 1 << 16);
        MPI_Comm_disconnect(&inter);
        if (round % 4 == 3) {
            MPI_Comm_disconnect(&copy);
        } else if (is_server == (round % 4 == 0)) {
            kept = copy;
        } else {
            for (int other = 0; other < remote_size_of(copy); other++)
                MPI_Send(&round, 1, MPI_INT, other, 0, copy);
            MPI_Comm_free(&copy);
        }
    }
}

static void jobs_part_and_meet_again(void) {
    char port[MPI_MAX_PORT_NAME] = "", service[32];
    bool is_root = rank_in(MPI_COMM_WORLD) == 0;
    snprintf(service, sizeof service, "again %d", getpid());
    if (is_root) {
        MPI_Open_port(MPI_INFO_NULL, port);
        CHECK_SUCCESS(MPI_Publish_name(service, MPI_INFO_NULL, port));
    }
    MPI_Comm children = spawn(MPI_COMM_WORLD, "again", 2);
    MPI_Bcast(service, sizeof service, MPI_CHAR, is_root ? MPI_ROOT : MPI_PROC_NULL, children);
    MPI_Comm_disconnect(&children);
    meet_again_and_again(port, true);
    if (is_root) {
        CHECK_SUCCESS(MPI_Unpublish_name(service, MPI_INFO_NULL, port));
        MPI_Close_port(port);
    }
}

static void *spawn_in_thread(void *comm) {
    for (int round = 0; round < 3; round++)
        greet_and_part(spawn(*(MPI_Comm *)comm, "greet", 1));
    return NULL;
}

static void threads_spawn_at_once(void) {
    enum { THREADS = 3 };
    pthread_t threads[THREADS];
    MPI_Comm comms[THREADS];
    for (int i = 0; i < THREADS; i++) {
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
        CHECK_EQUAL(pthread_create(&threads[i], NULL, spawn_in_thread, &comms[i]), 0);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        MPI_Comm_free(&comms[i]);
    }
}

static void play(const char *role, char **arguments, MPI_Comm parent) {
    if (!strcmp(role, "work"))
        check_neighbors(parent);
    else if (!strcmp(role, "hints"))
        check_hints();
    else if (!strcmp(role, "first"))
        meet_as_merged(parent, true, MPI_COMM_NULL);
    else if (!strcmp(role, "second"))
        meet_through(MPI_COMM_WORLD, parent);
    else if (!strcmp(role, "parent"))
        greet_and_part(spawn(MPI_COMM_WORLD, "greet", 2));
    for (size_t i = 0; !strcmp(role, "arguments") && odd_arguments[i]; i++)
        CHECK_TEXT(arguments[i], odd_arguments[i]);
    if (!strcmp(role, "arguments") || !strcmp(role, "appnum"))
        MPI_Allgather(&(int){world_attribute(MPI_APPNUM)}, 1, MPI_INT, NULL, 0, MPI_INT, parent);
    if (!strcmp(role, "greet") || !strcmp(role, "parent"))
        greet_remote_group(parent, 1);
}

static void be_child(char **arguments) {
    char name[MPI_MAX_OBJECT_NAME], service[32] = "", port[MPI_MAX_PORT_NAME];
    MPI_Comm parent, again;
    check_current_case = arguments[1];
    MPI_Comm_get_parent(&parent);
    MPI_Comm_get_parent(&again);
    CHECK_EQUAL(again, parent);
    MPI_Comm_get_name(parent, name, &(int){0});
    CHECK_TEXT(name, "MPI_COMM_PARENT");
    play(arguments[1], arguments, parent);
    if (!strcmp(arguments[1], "again")) {
        MPI_Bcast(service, sizeof service, MPI_CHAR, 0, parent);
        MPI_Lookup_name(service, MPI_INFO_NULL, port);
    }
    MPI_Comm_disconnect(&parent);
    MPI_Comm_get_parent(&parent);
    if (parent != MPI_COMM_NULL)
        MPI_Abort(MPI_COMM_WORLD, 1);
    if (*service)
        meet_again_and_again(port, false);
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {
        CASE(parents_and_children_can_do_everything),
        CASE(hints_reach_the_children),
        CASE(several_programs_share_a_world),
        CASE(every_parent_hears_why_a_spawn_failed),
        CASE(strangers_meet_in_intercomm_create),
        CASE(children_have_children),
        CASE(a_group_outlives_its_job),
        CASE(jobs_part_and_meet_again),
        CASE(threads_spawn_at_once),
    };
    memset(long_argument, 'x', sizeof long_argument - 1);
    program = realpath("/proc/self/exe", NULL);
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &(int){0});
    if (argc > 2 && !strcmp(argv[1], "child")) {
        be_child(argv + 1);
    } else {
        MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
        RUN_CASES(cases, argc, argv);
    }
    free(program);
    return MPI_Finalize();
}
