/* Calls on files that are outside the standard, and that MPICH takes. */
#include "common.h"

#define IGNORE MPI_STATUS_IGNORE

static void split_calls_are_not_policed(void) {
    MPI_File file = open_scratch("");
    MPI_Status status;
    int first = rank + 10, second = rank + 20, back[2];
    interleave_ints(file);
    MPI_File_write_all_begin(file, &first, 1, MPI_INT);
    CHECK_SUCCESS(MPI_File_write_all(file, &second, 1, MPI_INT, IGNORE));
    CHECK_SUCCESS(MPI_File_write_at_all_end(file, &first, &status));
    CHECK_EQUAL(count_in(&status, MPI_INT), 1);
    MPI_File_read_at_all(file, 0, back, 2, MPI_INT, IGNORE);
    CHECK(back[0] == first && back[1] == second);
    MPI_File_close(&file);
}

static void modes_and_representations(void) {
    MPI_File file =
        open_with("scratch", MPI_MODE_WRONLY | MPI_MODE_CREATE | MPI_MODE_DELETE_ON_CLOSE | 1 << 20, "");
    MPI_Status status;
    int value;
    CHECK_SUCCESS(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, rank ? "native" : "internal", MPI_INFO_NULL));
    CHECK_SUCCESS(MPI_File_read(file, &value, 0, MPI_INT, &status));
    CHECK_EQUAL(count_in(&status, MPI_INT), 0);
    CHECK_CLASS(MPI_File_read(file, &value, 1, MPI_INT, IGNORE), MPI_ERR_ACCESS);
    MPI_File_close(&file);
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {CASE(split_calls_are_not_policed),
                                             CASE(modes_and_representations)};
    MPI_Init(&argc, &argv);
    enter_folder();
    RUN_CASES(cases, argc, argv);
    leave_folder();
    return MPI_Finalize();
}
