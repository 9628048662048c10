/* Windows and files as objects: their error handlers, attributes and properties. */
#include "check.h"

static int handled_code;
static MPI_Win handled_win;
static MPI_File handled_file;
static void *deleted_value;

static void note_window_error(MPI_Win *win, int *code, ...) {
    handled_win = *win;
    handled_code = *code;
}

static void note_file_error(MPI_File *file, int *code, ...) {
    handled_file = *file;
    handled_code = *code;
}

static int note_deletion(MPI_Win win, int key, void *value, void *state) {
    (void)win, (void)key, (void)state;
    deleted_value = value;
    return MPI_SUCCESS;
}

static MPI_Win empty_window(void) {
    MPI_Win win;
    MPI_Win_create(NULL, 0, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    return win;
}

static MPI_File own_program(void) {
    MPI_File file;
    CHECK_SUCCESS(MPI_File_open(MPI_COMM_SELF, "/proc/self/exe", MPI_MODE_RDONLY, MPI_INFO_NULL, &file));
    return file;
}

static void a_window_calls_its_handler(void) {
    MPI_Errhandler handler, got;
    MPI_Win win = empty_window();
    MPI_Win_get_errhandler(win, &got);
    CHECK_EQUAL(got, MPI_ERRORS_ARE_FATAL);
    MPI_Win_create_errhandler(note_window_error, &handler);
    MPI_Win_set_errhandler(win, handler);
    MPI_Win_get_errhandler(win, &got);
    CHECK_EQUAL(got, handler);
    MPI_Errhandler_free(&got);
    MPI_Errhandler_free(&handler);
    CHECK_SUCCESS(MPI_Win_call_errhandler(win, MPI_ERR_IO));
    CHECK_EQUAL(handled_code, MPI_ERR_IO);
    CHECK_EQUAL(handled_win, win);
    CHECK_CLASS(MPI_Win_unlock(0, win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(handled_code, MPI_ERR_RMA_SYNC);
    MPI_Win_free(&win);
}

static void a_file_calls_its_handler(void) {
    MPI_Errhandler handler, got;
    MPI_File file = own_program();
    MPI_File_get_errhandler(file, &got);
    CHECK_EQUAL(got, MPI_ERRORS_RETURN);
    MPI_File_create_errhandler(note_file_error, &handler);
    MPI_File_set_errhandler(file, handler);
    MPI_File_get_errhandler(file, &got);
    CHECK_EQUAL(got, handler);
    MPI_Errhandler_free(&got);
    MPI_Errhandler_free(&handler);
    CHECK_SUCCESS(MPI_File_call_errhandler(file, MPI_ERR_QUOTA));
    CHECK_EQUAL(handled_code, MPI_ERR_QUOTA);
    CHECK_EQUAL(handled_file, file);
    CHECK_CLASS(MPI_File_write(file, "x", 1, MPI_CHAR, MPI_STATUS_IGNORE), MPI_ERR_READ_ONLY);
    CHECK_CLASS(handled_code, MPI_ERR_READ_ONLY);
    MPI_File_close(&file);
}

static void a_window_has_attributes_of_both_languages(void) {
    static char value;
    void *got;
    int key, found;
    MPI_Win win = empty_window();
    MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, note_deletion, &key, NULL);
    MPI_Win_set_attr(win, key, &value);
    MPI_Win_delete_attr(win, key);
    CHECK_EQUAL(deleted_value, &value);
    MPI_Win_get_attr(win, key, &got, &found);
    CHECK(!found);

    MPIX_Win_set_attr_as_fortran(win, key, &value);
    MPI_Win_get_attr(win, key, &got, &found);
    CHECK_EQUAL(*(MPI_Aint *)got, &value);
    MPIX_Win_get_attr_as_fortran(win, key, &got, &found);
    CHECK_EQUAL(got, &value);
    MPIX_Win_get_attr_as_fortran(win, MPI_WIN_DISP_UNIT, &got, &found);
    CHECK_EQUAL(got, 1);
    MPI_Win_free(&win);
    MPI_Win_free_keyval(&key);
}

static void a_file_tells_how_it_was_opened(void) {
    MPI_Group group, own_group;
    int mode, atomic, relation;
    MPI_File file = own_program();
    MPI_File_get_amode(file, &mode);
    CHECK_EQUAL(mode, MPI_MODE_RDONLY);
    MPI_File_get_group(file, &group);
    MPI_Comm_group(MPI_COMM_SELF, &own_group);
    MPI_Group_compare(group, own_group, &relation);
    CHECK_EQUAL(relation, MPI_IDENT);
    MPI_File_get_atomicity(file, &atomic);
    CHECK(!atomic);
    CHECK_SUCCESS(MPI_File_set_atomicity(file, 1));
    MPI_File_get_atomicity(file, &atomic);
    CHECK(atomic);
    MPI_Group_free(&group);
    MPI_Group_free(&own_group);
    MPI_File_close(&file);
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {CASE(a_window_calls_its_handler), CASE(a_file_calls_its_handler),
                                             CASE(a_window_has_attributes_of_both_languages),
                                             CASE(a_file_tells_how_it_was_opened)};
    MPI_Init(&argc, &argv);
    RUN_CASES(cases, argc, argv);
    return MPI_Finalize();
}
