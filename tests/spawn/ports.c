/* Ports, names and MPI_Comm_join within one job: the even ranks serve, and the odd ones call. */
#include "workout.h"

#include <pthread.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static MPI_Comm half;
static int rank;

static void open_for_all(char port[MPI_MAX_PORT_NAME]) {
    memset(port, 0, MPI_MAX_PORT_NAME);
    if (rank == 0)
        CHECK_SUCCESS(MPI_Open_port(MPI_INFO_NULL, port));
    MPI_Bcast(port, MPI_MAX_PORT_NAME, MPI_CHAR, 0, MPI_COMM_WORLD);
    CHECK(strlen(port) < 256 && !strpbrk(port, " \t\n"));
}

static void close_for_all(const char *port) {
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        CHECK_SUCCESS(MPI_Close_port(port));
    MPI_Barrier(MPI_COMM_WORLD);
}

static void meet_halves(const char *port) {
    MPI_Comm inter;
    CHECK_SUCCESS((rank % 2 ? MPI_Comm_connect : MPI_Comm_accept)(port, MPI_INFO_NULL, 0, half, &inter));
    work_out_merged(inter);
    MPI_Comm_disconnect(&inter);
}

static void waiting_callers_are_served_in_turn(void) {
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm inter;
    int size = size_of(MPI_COMM_WORLD), sum = 0;
    open_for_all(port);
    for (int i = 1, caller; rank == 0 && i < size; i++, sum += caller) {
        CHECK_SUCCESS(MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &inter));
        MPI_Recv(&caller, 1, MPI_INT, 0, 0, inter, MPI_STATUS_IGNORE);
        MPI_Comm_disconnect(&inter);
    }
    if (rank > 0) {
        CHECK_SUCCESS(MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &inter));
        MPI_Send(&rank, 1, MPI_INT, 0, 0, inter);
        MPI_Comm_disconnect(&inter);
    }
    CHECK_EQUAL(sum, rank ? 0 : size * (size - 1) / 2);
    close_for_all(port);
}

static void a_port_still_serves_after_both_sides_have_timed_out(void) {
    char served[MPI_MAX_PORT_NAME], unserved[MPI_MAX_PORT_NAME];
    MPI_Info info = INFO("timeout", "1");
    MPI_Comm inter;
    open_for_all(served);
    open_for_all(unserved);
    if (rank % 2)
        check_error(MPI_Comm_connect(unserved, info, 0, half, &inter), MPI_ERR_PORT, "nobody accepted");
    else
        check_error(MPI_Comm_accept(served, info, 0, half, &inter), MPI_ERR_PORT, "nobody connected");
    CHECK_EQUAL(inter, MPI_COMM_NULL);
    MPI_Barrier(MPI_COMM_WORLD);
    meet_halves(unserved);
    close_for_all(served);
    close_for_all(unserved);
    MPI_Info_free(&info);
}

static void check_no_port(const char *port, const char *part) {
    MPI_Comm inter;
    check_error(MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &inter), MPI_ERR_PORT, part);
}

static void flip_digit(char *digit) {
    *digit = *digit == '0' ? '1' : '0';
}

/* With another machine's number in it, a name leads through TCP. */
static void change_machine(char *port) {
    flip_digit(strchr(port + strlen("tern:"), ':') + 1);
}

static void bad_and_stale_names_fail_on_every_rank(void) {
    char port[MPI_MAX_PORT_NAME], changed[MPI_MAX_PORT_NAME];
    MPI_Comm inter;
    open_for_all(port);
    check_no_port("", "is no name");
    check_no_port("otherhost:122", "is no name");
    for (size_t length = 0; length < strlen("tern:") + 32 + 17; length++) {
        memcpy(changed, port, length);
        changed[length] = 0;
        check_no_port(changed, "is no name");
    }
    memcpy(changed, port, sizeof port);
    flip_digit(&changed[strlen("tern:")]);
    check_no_port(changed, "closed");
    close_for_all(port);
    check_no_port(port, "closed");
    check_error(MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &inter), MPI_ERR_PORT,
                "no open port");
    CHECK_CLASS(MPI_Close_port("no port"), MPI_ERR_PORT);
}

static void a_call_by_tcp_needs_the_secret(void) {
    char port[MPI_MAX_PORT_NAME], far[MPI_MAX_PORT_NAME], forged[MPI_MAX_PORT_NAME];
    MPI_Comm inter;
    open_for_all(port);
    memcpy(far, port, sizeof port);
    change_machine(far);
    memcpy(forged, far, sizeof port);
    flip_digit(&forged[strlen("tern:")]);
    if (rank % 2)
        CHECK_CLASS(MPI_Comm_connect(forged, MPI_INFO_NULL, 0, half, &inter), MPI_ERR_PORT);
    meet_halves(rank % 2 ? far : port);
    close_for_all(port);
}

static void *accept_in_vain(void *port) {
    MPI_Comm inter;
    CHECK_CLASS(MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &inter), MPI_ERR_PORT);
    return NULL;
}

static void closing_ends_an_accept_and_reaches_past_a_fork(void) {
    char port[MPI_MAX_PORT_NAME];
    int gate[2];
    pthread_t thread;
    MPI_Comm inter;
    MPI_Open_port(MPI_INFO_NULL, port);
    CHECK_EQUAL(pipe(gate), 0);
    pid_t child = fork();
    close(gate[child ? 0 : 1]);
    if (child == 0)
        _exit((int)read(gate[0], &(char){0}, 1));
    CHECK_EQUAL(pthread_create(&thread, NULL, accept_in_vain, port), 0);
    CHECK_SUCCESS(MPI_Close_port(port));
    pthread_join(thread, NULL);
    check_error(MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &inter), MPI_ERR_PORT, "closed");
    close(gate[1]);
    CHECK_EQUAL(waitpid(child, NULL, 0), child);
}

static void an_accept_keeps_messages_moving(void) {
    char port[MPI_MAX_PORT_NAME];
    MPI_Request receive = MPI_REQUEST_NULL;
    int value = 0;
    open_for_all(port);
    if (rank == 0)
        MPI_Irecv(&value, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, &receive);
    if (rank == 1)
        MPI_Ssend(&rank, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    meet_halves(port);
    MPI_Wait(&receive, MPI_STATUS_IGNORE);
    CHECK_EQUAL(value, rank == 0);
    close_for_all(port);
}

static void names_are_any_text(void) {
    char service[400], found[MPI_MAX_PORT_NAME];
    const char *port = "a port=100%41; \\\n";
    int owner = getpid();
    MPI_Bcast(&owner, 1, MPI_INT, 0, MPI_COMM_WORLD);
    snprintf(service, sizeof service, "a b=c\n%300d", owner);
    CHECK_CLASS(MPI_Lookup_name(service, MPI_INFO_NULL, found), MPI_ERR_NAME);
    CHECK_CLASS(MPI_Unpublish_name(service, MPI_INFO_NULL, port), MPI_ERR_SERVICE);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        CHECK_SUCCESS(MPI_Publish_name(service, MPI_INFO_NULL, port));
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK_CLASS(MPI_Publish_name(service, MPI_INFO_NULL, "another"), MPI_ERR_SERVICE);
    CHECK_CLASS(MPI_Unpublish_name(service, MPI_INFO_NULL, "another"), MPI_ERR_SERVICE);
    CHECK_SUCCESS(MPI_Lookup_name(service, MPI_INFO_NULL, found));
    CHECK_TEXT(found, port);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        CHECK_SUCCESS(MPI_Unpublish_name(service, MPI_INFO_NULL, port));
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK_CLASS(MPI_Lookup_name(service, MPI_INFO_NULL, found), MPI_ERR_NAME);
}

static void the_buffers_size_is_honoured(void) {
    char service[32], buffer[MPI_MAX_PORT_NAME] = "untouched";
    MPI_Info small = INFO("port_name_size", "5"), exact = INFO("port_name_size", "6");
    snprintf(service, sizeof service, "sized %d", getpid());
    check_error(MPI_Open_port(small, buffer), MPI_ERR_OTHER, "port_name_size is 5");
    MPI_Publish_name(service, MPI_INFO_NULL, "12345");
    check_error(MPI_Lookup_name(service, small, buffer), MPI_ERR_NAME, "needs 6 bytes");
    CHECK_TEXT(buffer, "untouched");
    CHECK_SUCCESS(MPI_Lookup_name(service, exact, buffer));
    CHECK_TEXT(buffer, "12345");
    MPI_Unpublish_name(service, MPI_INFO_NULL, "12345");
    MPI_Info_free(&small);
    MPI_Info_free(&exact);
}

static void join_refuses_what_is_no_quiet_socket(void) {
    MPI_Comm inter;
    int ends[2];
    check_error(MPI_Comm_join(-1, &inter), MPI_ERR_ARG, "SOCK_STREAM");
    CHECK_EQUAL(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    CHECK_EQUAL(write(ends[1], "left over", 9), 9);
    check_error(MPI_Comm_join(ends[0], &inter), MPI_ERR_OTHER, "unread data");
    close(ends[1]);
    check_error(MPI_Comm_join(ends[0], &inter), MPI_ERR_OTHER, "other end");
    close(ends[0]);
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {
        CASE(waiting_callers_are_served_in_turn),
        CASE(a_port_still_serves_after_both_sides_have_timed_out),
        CASE(bad_and_stale_names_fail_on_every_rank),
        CASE(a_call_by_tcp_needs_the_secret),
        CASE(closing_ends_an_accept_and_reaches_past_a_fork),
        CASE(an_accept_keeps_messages_moving),
        CASE(names_are_any_text),
        CASE(the_buffers_size_is_honoured),
        CASE(join_refuses_what_is_no_quiet_socket),
    };
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &(int){0});
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    rank = rank_in(MPI_COMM_WORLD);
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, 0, &half);
    RUN_CASES(cases, argc, argv);
    MPI_Comm_free(&half);
    return MPI_Finalize();
}
