/* Spawning and connecting on four ranks: with a bad argument on one, under a timer whose handler lacks
 * SA_RESTART, and across a stop. */
#include "objects/common.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

static int me;
static char *program, port[MPI_MAX_PORT_NAME];
static MPI_Comm half;

static void check_and_disconnect(MPI_Comm inter) {
    int sum, expected;
    MPI_Comm_remote_size(inter, &expected);
    CHECK_SUCCESS(MPI_Allreduce(&(int){1}, &sum, 1, MPI_INT, MPI_SUM, inter));
    CHECK_EQUAL(sum, expected);
    CHECK_SUCCESS(MPI_Comm_disconnect(&inter));
}

static int spawn(const char *command, int root, MPI_Comm *inter) {
    return MPI_Comm_spawn(command, MPI_ARGV_NULL, 1, MPI_INFO_NULL, root, MPI_COMM_WORLD, inter,
                          MPI_ERRCODES_IGNORE);
}

static int meet(const char *name, int root, MPI_Comm *inter) {
    return (me < 2 ? MPI_Comm_accept : MPI_Comm_connect)(name, MPI_INFO_NULL, root, half, inter);
}

static void one_bad_argument_fails_a_spawn(void) {
    MPI_Comm inter;
    CHECK_CLASS(spawn(NULL, 0, &inter), me == 0 ? MPI_ERR_ARG : MPI_ERR_OTHER);
    CHECK_CLASS(spawn(program, 0, me == 2 ? NULL : &inter), me == 2 ? MPI_ERR_ARG : MPI_ERR_OTHER);
    CHECK_CLASS(spawn(program, me == 0 ? 7 : 0, &inter), me == 0 ? MPI_ERR_ROOT : MPI_ERR_OTHER);
    CHECK_CLASS(spawn(program, me / 3, &inter), MPI_ERR_ROOT);
    CHECK_CLASS(spawn(program, -1, &inter), MPI_ERR_ROOT);
    CHECK_SUCCESS(spawn(program, 0, &inter));
    check_and_disconnect(inter);
}

/* The other side makes one call, and sees only the last. */
static void one_bad_argument_fails_its_side(void) {
    for (int side = 0; side < 2; side++) {
        MPI_Comm inter;
        if (me / 2 == side) {
            CHECK_CLASS(meet(NULL, 0, &inter), me % 2 ? MPI_ERR_OTHER : MPI_ERR_PORT);
            CHECK_CLASS(meet(port, 0, me % 2 ? NULL : &inter), me % 2 ? MPI_ERR_ARG : MPI_ERR_OTHER);
        }
        CHECK_SUCCESS(meet(port, 0, &inter));
        check_and_disconnect(inter);
    }
}

static void one_bad_argument_fails_a_join(void) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    MPI_Comm inter;
    int fd = socket(AF_UNIX, SOCK_STREAM, 0), process = getpid();
    MPI_Bcast(&process, 1, MPI_INT, 0, half);
    (void)snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "tern-test-join-%d", process);
    CHECK(me % 2 || (bind(fd, (struct sockaddr *)&address, sizeof address) == 0 && listen(fd, 1) == 0));
    MPI_Barrier(half);
    CHECK(me % 2 == 0 || connect(fd, (struct sockaddr *)&address, sizeof address) == 0);
    int end = me % 2 ? dup(fd) : accept(fd, NULL, NULL);
    CHECK_CLASS(MPI_Comm_join(end, me % 2 ? NULL : &inter), me % 2 ? MPI_ERR_ARG : MPI_ERR_OTHER);
    CHECK_SUCCESS(MPI_Comm_join(end, &inter));
    check_and_disconnect(inter);
    close(end);
    close(fd);
}

static void tick(int signal) {
    (void)signal;
}

static void a_timer_breaks_nothing(void) {
    char service[64], found[MPI_MAX_PORT_NAME];
    MPI_Comm inter;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = tick}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
    CHECK_SUCCESS(spawn(program, 1, &inter));
    check_and_disconnect(inter);
    (void)snprintf(service, sizeof service, "disturbed-%d", getpid());
    for (int round = 0; round < 5; round++) {
        CHECK_SUCCESS(MPI_Publish_name(service, MPI_INFO_NULL, port));
        CHECK_SUCCESS(MPI_Lookup_name(service, MPI_INFO_NULL, found));
        CHECK_SUCCESS(MPI_Unpublish_name(service, MPI_INFO_NULL, port));
        CHECK_SUCCESS(meet(found, 0, &inter));
        check_and_disconnect(inter);
    }
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
}

/* Rank 0 is stopped in its accept for longer than its limit, and is called only once it has run again. */
static void a_stop_does_not_count(void) {
    MPI_Comm inter;
    MPI_Info limit = info_with("timeout", "2");
    int process = getpid();
    MPI_Bcast(&process, 1, MPI_INT, 0, MPI_COMM_WORLD);
    if (me == 1) {
        nanosleep(&(struct timespec){0, 50000000}, NULL);
        kill(process, SIGSTOP);
        nanosleep(&(struct timespec){2, 0}, NULL);
        kill(process, SIGCONT);
        nanosleep(&(struct timespec){0, 50000000}, NULL);
    }
    if (me < 2) {
        CHECK_SUCCESS((me ? MPI_Comm_connect : MPI_Comm_accept)(port, limit, 0, MPI_COMM_SELF, &inter));
        check_and_disconnect(inter);
    }
    MPI_Info_free(&limit);
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {
        CASE(one_bad_argument_fails_a_spawn), CASE(one_bad_argument_fails_its_side),
        CASE(one_bad_argument_fails_a_join), CASE(a_timer_breaks_nothing), CASE(a_stop_does_not_count)};
    MPI_Comm parent;
    start_returning_errors();
    MPI_Comm_get_parent(&parent);
    if (parent != MPI_COMM_NULL) {
        check_and_disconnect(parent);
        return MPI_Finalize();
    }
    program = argv[0];
    me = rank_in(MPI_COMM_WORLD);
    MPI_Comm_split(MPI_COMM_WORLD, me / 2, 0, &half);
    if (me == 0)
        MPI_Open_port(MPI_INFO_NULL, port);
    MPI_Bcast(port, sizeof port, MPI_CHAR, 0, MPI_COMM_WORLD);
    RUN_CASES(cases, argc, argv);
    CHECK_SUCCESS(MPI_Close_port(port)); /* on every rank, as MPICH allows */
    MPI_Comm_free(&half);
    return MPI_Finalize();
}
