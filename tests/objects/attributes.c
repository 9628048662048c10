/* Attributes, their keys, and their callbacks. Values are single letters, so that a text can record the
 * order. */
#include "objects/common.h"

static char deleted[32];
static int other_key, callback_result;

static void *letter(char value) {
    return (void *)(intptr_t)value;
}

static int record_delete(MPI_Comm comm, int key, void *value, void *state) {
    (void)key, (void)state;
    int finalized;
    MPI_Finalized(&finalized);
    CHECK(!finalized && size_of(comm) > 0);
    if (callback_result == MPI_SUCCESS)
        deleted[strlen(deleted)] = (char)(intptr_t)value;
    return callback_result;
}

static void check_deleted(const char *expected) {
    CHECK_TEXT(deleted, expected);
    memset(deleted, 0, sizeof deleted);
}

static int copy_as_next_letter(MPI_Comm comm, int key, void *state, void *value, void *copy, int *keep) {
    (void)comm, (void)key, (void)state;
    *(void **)copy = letter((char)((intptr_t)value + 1));
    *keep = 1;
    return value == letter('!') ? MPI_ERR_IO : MPI_SUCCESS;
}

static int key_with(MPI_Comm_copy_attr_function *copy, MPI_Comm_delete_attr_function *delete) {
    int key;
    CHECK_SUCCESS(MPI_Comm_create_keyval(copy, delete, &key, NULL));
    return key;
}

/* Sets an attribute whose key goes with it. */
static void attach(MPI_Comm comm, char value, MPI_Comm_copy_attr_function *copy,
                   MPI_Comm_delete_attr_function *delete) {
    int key = key_with(copy, delete);
    CHECK_SUCCESS(MPI_Comm_set_attr(comm, key, letter(value)));
    CHECK_SUCCESS(MPI_Comm_free_keyval(&key));
    CHECK_EQUAL(key, MPI_KEYVAL_INVALID);
}

static void *attribute_of(MPI_Comm comm, int key) {
    void *value;
    int found;
    CHECK_SUCCESS(MPI_Comm_get_attr(comm, key, &value, &found));
    return found ? value : NULL;
}

static MPI_Comm fresh_comm(void) {
    MPI_Comm comm;
    CHECK_SUCCESS(MPI_Comm_dup(MPI_COMM_WORLD, &comm));
    return comm;
}

static void setting_again_deletes_first(void) {
    int key = key_with(MPI_COMM_NULL_COPY_FN, record_delete);
    CHECK_EQUAL(attribute_of(MPI_COMM_WORLD, key), NULL);
    MPI_Comm_set_attr(MPI_COMM_WORLD, key, letter('a'));
    MPI_Comm_set_attr(MPI_COMM_WORLD, key, letter('b'));
    check_deleted("a");
    CHECK_EQUAL(attribute_of(MPI_COMM_WORLD, key), 'b');
    MPI_Comm_delete_attr(MPI_COMM_WORLD, key);
    check_deleted("b");
    MPI_Comm_free_keyval(&key);
}

static void duplicates_get_copies(void) {
    MPI_Comm comm = fresh_comm(), copy;
    MPI_Request request;
    attach(comm, 'a', MPI_COMM_DUP_FN, record_delete);
    attach(comm, 'n', MPI_COMM_NULL_COPY_FN, record_delete);
    attach(comm, 'x', copy_as_next_letter, record_delete);
    MPI_Comm_idup(comm, &copy, &request);
    attach(comm, 'z', MPI_COMM_DUP_FN, record_delete);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Comm_free(&copy);
    check_deleted("ya");
    MPI_Comm_free(&comm);
    check_deleted("zxna");
}

static void failing_callbacks_lose_nothing(void) {
    MPI_Comm comm = fresh_comm(), copy;
    MPI_Request request;
    attach(comm, 'a', MPI_COMM_DUP_FN, record_delete);
    attach(comm, '!', copy_as_next_letter, record_delete);
    CHECK_CLASS(MPI_Comm_dup(comm, &copy), MPI_ERR_IO);
    CHECK_EQUAL(copy, MPI_COMM_NULL);
    CHECK_CLASS(MPI_Comm_idup(comm, &copy, &request), MPI_ERR_IO);
    check_deleted("aa");
    callback_result = -1;
    CHECK_CLASS(MPI_Comm_free(&comm), MPI_ERR_OTHER);
    callback_result = MPI_SUCCESS;
    CHECK_SUCCESS(MPI_Barrier(comm));
    CHECK_SUCCESS(MPI_Comm_free(&comm));
    check_deleted("!a");
}

static int meddle(MPI_Comm comm, int key, void *value, void *state) {
    CHECK_EQUAL(attribute_of(comm, key), value);
    CHECK_SUCCESS(MPI_Comm_delete_attr(comm, key));
    CHECK_SUCCESS(MPI_Comm_delete_attr(comm, other_key));
    attach(comm, 'n', MPI_COMM_NULL_COPY_FN, record_delete);
    CHECK_SUCCESS(MPI_Barrier(comm));
    return record_delete(comm, key, value, state);
}

static void callbacks_may_change_attributes(void) {
    MPI_Comm comm = fresh_comm();
    other_key = key_with(MPI_COMM_NULL_COPY_FN, record_delete);
    MPI_Comm_set_attr(comm, other_key, letter('o'));
    attach(comm, 'm', MPI_COMM_NULL_COPY_FN, meddle);
    MPI_Comm_free(&comm);
    check_deleted("omn");
    MPI_Comm_free_keyval(&other_key);
}

static void key_destructors_run_once(void) {
    int destroyed = 0, key, same_key;
    MPI_Comm comm = fresh_comm(), copy;
    MPIX_Comm_create_keyval_x(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, count_call, &key, &destroyed);
    MPI_Comm_set_attr(comm, key, NULL);
    MPI_Comm_dup(comm, &copy);
    same_key = key;
    MPI_Comm_free_keyval(&key);
    MPI_Comm_free_keyval(&same_key);
    MPI_Comm_free(&comm);
    CHECK_EQUAL(destroyed, 0);
    MPI_Comm_free(&copy);
    CHECK_EQUAL(destroyed, 1);

    MPIX_Type_create_keyval_x(MPI_TYPE_DUP_FN, MPI_TYPE_NULL_DELETE_FN, count_call, &key, &destroyed);
    MPI_Type_free_keyval(&key);
    MPIX_Win_create_keyval_x(MPI_WIN_DUP_FN, MPI_WIN_NULL_DELETE_FN, count_call, &key, &destroyed);
    MPI_Win_free_keyval(&key);
    MPIX_Comm_create_keyval_x(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, NULL, &key, &destroyed);
    MPI_Comm_free_keyval(&key);
    CHECK_EQUAL(destroyed, 3);
}

static void values_cross_languages(void) {
    MPI_Comm comm = fresh_comm(), copy;
    int key = key_with(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN), found;
    void *value;
    MPIX_Comm_set_attr_as_fortran(comm, key, letter('f'));
    MPI_Comm_dup(comm, &copy);
    CHECK_EQUAL(*(MPI_Aint *)attribute_of(copy, key), 'f');
    MPIX_Comm_get_attr_as_fortran(copy, key, &value, &found);
    CHECK_EQUAL(value, 'f');
    MPI_Comm_set_attr(copy, key, letter('c'));
    CHECK_EQUAL(attribute_of(copy, key), 'c');
    MPIX_Comm_get_attr_as_fortran(copy, MPI_TAG_UB, &value, &found);
    CHECK_EQUAL(value, *(int *)attribute_of(copy, MPI_TAG_UB));
    MPI_Comm_free(&copy);
    MPI_Comm_free(&comm);
    MPI_Comm_free_keyval(&key);
}

static void predefined_attributes_are_read_only(void) {
    CHECK(*(int *)attribute_of(MPI_COMM_WORLD, MPI_TAG_UB) >= 32767);
    CHECK_EQUAL(*(int *)attribute_of(MPI_COMM_WORLD, MPI_HOST), MPI_PROC_NULL);
    CHECK_EQUAL(*(int *)attribute_of(MPI_COMM_WORLD, MPI_IO), MPI_ANY_SOURCE);
    CHECK_EQUAL(*(int *)attribute_of(MPI_COMM_WORLD, MPI_WTIME_IS_GLOBAL), 0);
    CHECK_EQUAL(*(int *)attribute_of(MPI_COMM_WORLD, MPI_APPNUM), 0);
    int key = MPI_TAG_UB;
    CHECK_CLASS(MPI_Comm_set_attr(MPI_COMM_WORLD, key, NULL), MPI_ERR_KEYVAL);
    CHECK_CLASS(MPI_Comm_delete_attr(MPI_COMM_WORLD, key), MPI_ERR_KEYVAL);
    CHECK_CLASS(MPI_Comm_free_keyval(&key), MPI_ERR_KEYVAL);
}

static void bad_keys_are_refused(void) {
    int key, stale;
    MPI_Win_create_keyval(MPI_WIN_DUP_FN, MPI_WIN_NULL_DELETE_FN, &key, NULL);
    CHECK_CLASS(MPI_Comm_set_attr(MPI_COMM_WORLD, key, NULL), MPI_ERR_KEYVAL);
    CHECK_CLASS(MPI_Type_free_keyval(&key), MPI_ERR_KEYVAL);
    MPI_Win_free_keyval(&key);
    CHECK_CLASS(MPI_Comm_set_attr(MPI_COMM_WORLD, key, NULL), MPI_ERR_KEYVAL);
    stale = key = key_with(MPI_COMM_DUP_FN, record_delete);
    MPI_Comm_free_keyval(&key);
    CHECK_CLASS(MPI_Comm_set_attr(MPI_COMM_WORLD, stale, NULL), MPI_ERR_KEYVAL);
}

static void the_deprecated_calls_work(void) {
    int key, found;
    void *value;
    CHECK_SUCCESS(MPI_Keyval_create(MPI_DUP_FN, record_delete, &key, NULL));
    CHECK_SUCCESS(MPI_Attr_put(MPI_COMM_WORLD, key, letter('d')));
    CHECK_SUCCESS(MPI_Attr_get(MPI_COMM_WORLD, key, &value, &found));
    CHECK(found && value == letter('d'));
    CHECK_SUCCESS(MPI_Attr_delete(MPI_COMM_WORLD, key));
    CHECK_SUCCESS(MPI_Keyval_free(&key));
    check_deleted("d");
}

static int communicate_and_record(MPI_Comm comm, int key, void *value, void *state) {
    MPI_Comm copy = fresh_comm();
    CHECK_SUCCESS(MPI_Barrier(copy));
    MPI_Comm_free(&copy);
    return record_delete(comm, key, value, state);
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {
        CASE(setting_again_deletes_first),
        CASE(duplicates_get_copies),
        CASE(failing_callbacks_lose_nothing),
        CASE(callbacks_may_change_attributes),
        CASE(key_destructors_run_once),
        CASE(values_cross_languages),
        CASE(predefined_attributes_are_read_only),
        CASE(bad_keys_are_refused),
        CASE(the_deprecated_calls_work),
    };
    start_returning_errors();
    RUN_CASES(cases, argc, argv);
    attach(MPI_COMM_SELF, '1', MPI_COMM_NULL_COPY_FN, record_delete);
    attach(MPI_COMM_SELF, '2', MPI_COMM_NULL_COPY_FN, communicate_and_record);
    attach(MPI_COMM_WORLD, 'w', MPI_COMM_NULL_COPY_FN, record_delete);
    CHECK_SUCCESS(MPI_Finalize());
    check_deleted("21w");
    return 0;
}
