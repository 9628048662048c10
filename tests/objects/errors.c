/* Error codes, error handlers and info objects, and the small queries about the process. */
#include "objects/common.h"

#include <unistd.h>

static int handler_calls, handled_code;
static MPI_Comm handled_comm;

static void note_error(MPI_Comm *comm, int *code, ...) {
    handler_calls++;
    handled_comm = *comm;
    handled_code = *code;
}

static void note_error_with_state(MPI_Comm comm, int code, void *state) {
    CHECK(state != NULL);
    note_error(&comm, &code);
}

static int last_used_code(void) {
    int *last, found;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_LASTUSEDCODE, &last, &found);
    CHECK(found);
    return *last;
}

static void codes_name_the_call_and_the_cause(void) {
    MPI_Comm comm;
    int code = MPI_Comm_split_type(MPI_COMM_SELF, -7, 0, MPI_INFO_NULL, &comm);
    CHECK_CLASS(code, MPI_ERR_ARG);
    CHECK(code <= MPI_ERR_LASTCODE);
    CHECK_CONTAINS(text_of(code), "MPI_Comm_split_type: split_type is -7");
}

static void codes_keep_their_class_for_good(void) {
    MPI_Comm comm;
    int size, old = MPI_Comm_split_type(MPI_COMM_SELF, -7, 0, MPI_INFO_NULL, &comm);
    for (int i = 0; i < 1000; i++)
        CHECK_CLASS(MPI_Comm_size(MPI_COMM_NULL, &size), MPI_ERR_COMM);
    CHECK_CLASS(old, MPI_ERR_ARG);
    CHECK_TEXT(text_of(old), "Invalid argument");
    CHECK_CLASS(MPI_T_ERR_INVALID_NAME, MPI_T_ERR_INVALID_NAME);
}

static void user_classes_come_and_go(void) {
    int first, second, code, standard_code;
    CHECK_EQUAL(last_used_code(), MPI_ERR_LASTCODE);
    MPI_Add_error_class(&first);
    MPI_Add_error_code(first, &code);
    MPI_Add_error_class(&second);
    MPI_Add_error_code(MPI_ERR_IO, &standard_code);
    CHECK_EQUAL(last_used_code(), second);
    CHECK_CLASS(code, first);
    CHECK_CLASS(standard_code, MPI_ERR_IO);
    CHECK_TEXT(text_of(code), "");
    MPI_Add_error_string(code, "old");
    MPI_Add_error_string(code, "100%s new");
    CHECK_TEXT(text_of(code), "100%s new");

    CHECK_CLASS(MPI_Add_error_code(code, &code), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Remove_error_class(first), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Remove_error_code(code), MPI_ERR_ARG);
    CHECK_SUCCESS(MPI_Remove_error_string(code));
    CHECK_SUCCESS(MPI_Remove_error_code(code));
    CHECK_SUCCESS(MPI_Remove_error_code(standard_code));
    CHECK_SUCCESS(MPI_Remove_error_class(second));
    CHECK_EQUAL(last_used_code(), first);
    CHECK_SUCCESS(MPI_Remove_error_class(first));
    CHECK_CLASS(MPI_Remove_error_class(first), MPI_ERR_ARG);
    CHECK_EQUAL(last_used_code(), MPI_ERR_LASTCODE);
}

static void handlers_are_called_and_inherited(void) {
    MPI_Errhandler handler, got;
    MPI_Comm parent, child;
    MPI_Comm_create_errhandler(note_error, &handler);
    MPI_Comm_dup(MPI_COMM_SELF, &parent);
    MPI_Comm_set_errhandler(parent, handler);
    MPI_Comm_split(parent, 0, 0, &child);
    MPI_Comm_get_errhandler(child, &got);
    CHECK_EQUAL(got, handler);
    CHECK_SUCCESS(MPI_Errhandler_free(&got));
    CHECK_SUCCESS(MPI_Errhandler_free(&handler));
    CHECK_EQUAL(handler, MPI_ERRHANDLER_NULL);
    MPI_Comm_free(&parent);

    handler_calls = 0;
    CHECK_CLASS(MPI_Send(NULL, 0, MPI_INT, 5, 0, child), MPI_ERR_RANK);
    CHECK_CLASS(handled_code, MPI_ERR_RANK);
    CHECK_SUCCESS(MPI_Comm_call_errhandler(child, MPI_ERR_IO));
    CHECK_EQUAL(handled_code, MPI_ERR_IO);
    CHECK_EQUAL(handled_comm, child);
    CHECK_EQUAL(handler_calls, 2);
    MPI_Comm_free(&child);
#ifndef MPI_ABI_VERSION
    CHECK_SUCCESS(MPI_Errhandler_create(note_error, &handler));
    CHECK_SUCCESS(MPI_Errhandler_set(MPI_COMM_SELF, handler));
    CHECK_SUCCESS(MPI_Errhandler_get(MPI_COMM_SELF, &got));
    CHECK_EQUAL(got, handler);
    MPI_Errhandler_free(&got);
    MPI_Errhandler_free(&handler);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
#endif
}

static void a_pending_receive_keeps_the_handler(void) {
    int destroyed = 0, two[2] = {0}, one;
    MPI_Errhandler handler;
    MPI_Comm comm;
    MPI_Request request;
    MPIX_Comm_create_errhandler_x(note_error_with_state, count_call, &destroyed, &handler);
    MPI_Comm_dup(MPI_COMM_SELF, &comm);
    MPI_Comm_set_errhandler(comm, handler);
    MPI_Errhandler_free(&handler);
    MPI_Irecv(&one, 1, MPI_INT, 0, 0, comm, &request);
    MPI_Send(two, 2, MPI_INT, 0, 0, comm);
    MPI_Comm_free(&comm);
    CHECK_EQUAL(destroyed, 0);
    handler_calls = 0;
    CHECK_CLASS(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE);
    CHECK_EQUAL(handler_calls, 1);
    CHECK_EQUAL(destroyed, 1);
}

static void ignore_on_win(MPI_Win win, int code, void *state) {
    (void)win, (void)code, (void)state;
}

static void ignore_on_file(MPI_File file, int code, void *state) {
    (void)file, (void)code, (void)state;
}

static void a_file_takes_only_its_own_kind_of_handler(void) {
    int destroyed = 0;
    MPI_Errhandler for_window, for_file;
    MPIX_Win_create_errhandler_x(ignore_on_win, count_call, &destroyed, &for_window);
    MPIX_File_create_errhandler_x(ignore_on_file, count_call, &destroyed, &for_file);
    CHECK_CLASS(MPI_File_set_errhandler(MPI_FILE_NULL, for_window), MPI_ERR_ARG);
    CHECK_SUCCESS(MPI_Errhandler_free(&for_window));
    CHECK_SUCCESS(MPI_Errhandler_free(&for_file));
    CHECK_EQUAL(destroyed, 2);
}

static void info_keeps_keys_in_order(void) {
    MPI_Info info = info_with("a", "1"), copy;
    char key[MPI_MAX_INFO_KEY];
    int count;
    MPI_Info_set(info, "b", "2");
    MPI_Info_set(info, "c", "");
    MPI_Info_set(info, "a", "first");
    CHECK_SUCCESS(MPI_Info_delete(info, "b"));
    MPI_Info_dup(info, &copy);
    MPI_Info_free(&info);
    MPI_Info_get_nkeys(copy, &count);
    CHECK_EQUAL(count, 2);
    MPI_Info_get_nthkey(copy, 1, key);
    CHECK_TEXT(key, "c");
    CHECK_TEXT(value_of(copy, "a"), "first");
    CHECK_TEXT(value_of(copy, "A"), "(absent)");
    MPI_Info_free(&copy);
}

static void info_cuts_values_to_fit(void) {
    MPI_Info info = info_with("key", "abcdef");
    char value[8] = "-------";
    int length = 0, found;
    MPI_Info_get_string(info, "key", &length, NULL, &found);
    CHECK_EQUAL(length, 7);
    length = 3;
    MPI_Info_get_string(info, "key", &length, value, &found);
    CHECK(found && length == 7 && !memcmp(value, "ab\0----", 8));
    MPI_Info_get(info, "key", 3, value, &found);
    CHECK_TEXT(value, "abc");
    MPI_Info_get_valuelen(info, "key", &length, &found);
    CHECK_EQUAL(length, 6);
    MPI_Info_free(&info);
}

static void info_refuses_bad_input(void) {
    MPI_Info info = info_with("key", "kept"), environment = MPI_INFO_ENV;
    char text[MPI_MAX_INFO_VAL + 2] = "";
    memset(text, 'x', sizeof text - 1);
    CHECK_CLASS(MPI_Info_set(info, "key", text), MPI_ERR_INFO_VALUE);
    CHECK_CLASS(MPI_Info_set(info, text, "value"), MPI_ERR_INFO_KEY);
    CHECK_CLASS(MPI_Info_set(info, "", "value"), MPI_ERR_INFO_KEY);
    CHECK_CLASS(MPI_Info_delete(info, "other"), MPI_ERR_INFO_NOKEY);
    CHECK_CLASS(MPI_Info_get_nthkey(info, 1, text), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Info_free(&environment), MPI_ERR_INFO);
    CHECK_TEXT(value_of(info, "key"), "kept");
    MPI_Info_free(&info);
}

static void info_describes_the_launch(void) {
    char *arguments[] = {"model", "-x", "two words", NULL};
    MPI_Info info;
    MPI_Info_create_env(3, arguments, &info);
    CHECK_TEXT(value_of(info, "command"), "model");
    CHECK_TEXT(value_of(info, "argv"), "-x two words");
    MPI_Info_free(&info);
    CHECK_CONTAINS(value_of(MPI_INFO_ENV, "command"), "errors");
    CHECK_TEXT(value_of(MPI_INFO_ENV, "maxprocs"), "1");
    CHECK_TEXT(value_of(MPI_INFO_ENV, "mpi_initial_errhandler"), "mpi_errors_are_fatal");
}

static void the_process_describes_itself(void) {
    char name[MPI_MAX_PROCESSOR_NAME], host[MPI_MAX_PROCESSOR_NAME];
    int number;
    MPI_Get_processor_name(name, &number);
    gethostname(host, sizeof host);
    CHECK_TEXT(name, host);
    CHECK_EQUAL(number, strlen(host));
    double before = MPI_Wtime();
    usleep(1000);
    CHECK(MPI_Wtime() - before >= 0.00099 && MPI_Wtick() > 0);
    MPI_Query_thread(&number);
    CHECK_EQUAL(number, MPI_THREAD_SINGLE);
    CHECK_CLASS(MPI_Init(NULL, NULL), MPI_ERR_OTHER);
}

static void allocated_memory_is_aligned(void) {
    MPI_Info info = info_with("mpi_minimum_memory_alignment", " 8192 ");
    char *memory;
    CHECK_SUCCESS(MPI_Alloc_mem(100, info, &memory));
    CHECK_EQUAL((uintptr_t)memory % 8192, 0);
    memset(memory, 1, 100);
    CHECK_SUCCESS(MPI_Free_mem(memory));
    CHECK_SUCCESS(MPI_Alloc_mem(0, MPI_INFO_NULL, &memory));
    CHECK_SUCCESS(MPI_Free_mem(memory));
    MPI_Info_free(&info);
}

static void check_world_state(int expect_initialized, int expect_finalized) {
    int initialized, finalized;
    MPI_Initialized(&initialized);
    MPI_Finalized(&finalized);
    CHECK(initialized == expect_initialized && finalized == expect_finalized);
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {
        CASE(codes_name_the_call_and_the_cause),
        CASE(codes_keep_their_class_for_good),
        CASE(user_classes_come_and_go),
        CASE(handlers_are_called_and_inherited),
        CASE(a_pending_receive_keeps_the_handler),
        CASE(a_file_takes_only_its_own_kind_of_handler),
        CASE(info_keeps_keys_in_order),
        CASE(info_cuts_values_to_fit),
        CASE(info_refuses_bad_input),
        CASE(info_describes_the_launch),
        CASE(the_process_describes_itself),
        CASE(allocated_memory_is_aligned),
    };
    info_keeps_keys_in_order();
    check_world_state(0, 0);
    start_returning_errors();
    check_world_state(1, 0);
    RUN_CASES(cases, argc, argv);
    CHECK_SUCCESS(MPI_Finalize());
    check_world_state(1, 1);
    info_keeps_keys_in_order();
    return 0;
}
