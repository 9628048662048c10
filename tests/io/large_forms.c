/* The _c twins of the file calls. In each way, every rank writes its block and reads it back, and the blocks
 * must lie in rank order in the file. */
#include "common.h"

enum { LENGTH = 3, MOST_RANKS = 8 };

static int written[LENGTH], read_back[LENGTH];
static MPI_Status status;
static MPI_Request request;

static MPI_Offset own_place(void) {
    return (MPI_Offset)rank * (MPI_Offset)sizeof written;
}

static void at_an_offset(MPI_File file) {
    MPI_File_write_at_c(file, own_place(), written, LENGTH, MPI_INT, &status);
    MPI_File_read_at_c(file, own_place(), read_back, LENGTH, MPI_INT, &status);
}

static void at_an_offset_together(MPI_File file) {
    MPI_File_write_at_all_c(file, own_place(), written, LENGTH, MPI_INT, &status);
    MPI_File_read_at_all_c(file, own_place(), read_back, LENGTH, MPI_INT, &status);
}

static void at_an_offset_nonblocking(MPI_File file) {
    MPI_File_iwrite_at_c(file, own_place(), written, LENGTH, MPI_INT, &request);
    MPI_Wait(&request, &status);
    MPI_File_iread_at_c(file, own_place(), read_back, LENGTH, MPI_INT, &request);
    MPI_Wait(&request, &status);
}

static void at_an_offset_together_nonblocking(MPI_File file) {
    MPI_File_iwrite_at_all_c(file, own_place(), written, LENGTH, MPI_INT, &request);
    MPI_Wait(&request, &status);
    MPI_File_iread_at_all_c(file, own_place(), read_back, LENGTH, MPI_INT, &request);
    MPI_Wait(&request, &status);
}

static void at_an_offset_split(MPI_File file) {
    MPI_File_write_at_all_begin_c(file, own_place(), written, LENGTH, MPI_INT);
    MPI_File_write_at_all_end(file, written, &status);
    MPI_File_read_at_all_begin_c(file, own_place(), read_back, LENGTH, MPI_INT);
    MPI_File_read_at_all_end(file, read_back, &status);
}

static MPI_File at_own_place(MPI_File file) {
    MPI_File_seek(file, own_place(), MPI_SEEK_SET);
    return file;
}

static void at_the_pointer(MPI_File file) {
    MPI_File_write_c(at_own_place(file), written, LENGTH, MPI_INT, &status);
    MPI_File_read_c(at_own_place(file), read_back, LENGTH, MPI_INT, &status);
}

static void at_the_pointer_together(MPI_File file) {
    MPI_File_write_all_c(at_own_place(file), written, LENGTH, MPI_INT, &status);
    MPI_File_read_all_c(at_own_place(file), read_back, LENGTH, MPI_INT, &status);
}

static void at_the_pointer_nonblocking(MPI_File file) {
    MPI_File_iwrite_c(at_own_place(file), written, LENGTH, MPI_INT, &request);
    MPI_Wait(&request, &status);
    MPI_File_iread_c(at_own_place(file), read_back, LENGTH, MPI_INT, &request);
    MPI_Wait(&request, &status);
}

static void at_the_pointer_together_nonblocking(MPI_File file) {
    MPI_File_iwrite_all_c(at_own_place(file), written, LENGTH, MPI_INT, &request);
    MPI_Wait(&request, &status);
    MPI_File_iread_all_c(at_own_place(file), read_back, LENGTH, MPI_INT, &request);
    MPI_Wait(&request, &status);
}

static void at_the_pointer_split(MPI_File file) {
    MPI_File_write_all_begin_c(at_own_place(file), written, LENGTH, MPI_INT);
    MPI_File_write_all_end(file, written, &status);
    MPI_File_read_all_begin_c(at_own_place(file), read_back, LENGTH, MPI_INT);
    MPI_File_read_all_end(file, read_back, &status);
}

static void ordered(MPI_File file) {
    MPI_File_write_ordered_c(file, written, LENGTH, MPI_INT, &status);
    MPI_File_seek_shared(file, 0, MPI_SEEK_SET);
    MPI_File_read_ordered_c(file, read_back, LENGTH, MPI_INT, &status);
}

static void ordered_split(MPI_File file) {
    MPI_File_write_ordered_begin_c(file, written, LENGTH, MPI_INT);
    MPI_File_write_ordered_end(file, written, &status);
    MPI_File_seek_shared(file, 0, MPI_SEEK_SET);
    MPI_File_read_ordered_begin_c(file, read_back, LENGTH, MPI_INT);
    MPI_File_read_ordered_end(file, read_back, &status);
}

static void pass_turns(int turns) {
    while (turns-- > 0)
        MPI_Barrier(MPI_COMM_WORLD);
}

static void shared(MPI_File file) {
    pass_turns(rank);
    MPI_File_write_shared_c(file, written, LENGTH, MPI_INT, &status);
    pass_turns(size - rank);
    MPI_File_seek_shared(file, 0, MPI_SEEK_SET);
    pass_turns(rank);
    MPI_File_read_shared_c(file, read_back, LENGTH, MPI_INT, &status);
    pass_turns(size - rank);
}

static void shared_nonblocking(MPI_File file) {
    pass_turns(rank);
    MPI_File_iwrite_shared_c(file, written, LENGTH, MPI_INT, &request);
    MPI_Wait(&request, &status);
    pass_turns(size - rank);
    MPI_File_seek_shared(file, 0, MPI_SEEK_SET);
    pass_turns(rank);
    MPI_File_iread_shared_c(file, read_back, LENGTH, MPI_INT, &request);
    MPI_Wait(&request, &status);
    pass_turns(size - rank);
}

static void try_way(void (*way)(MPI_File)) {
    int whole[MOST_RANKS * LENGTH];
    for (int i = 0; i < LENGTH; i++)
        written[i] = rank * LENGTH + i + 1;
    memset(read_back, 0, sizeof read_back);
    MPI_File file = open_scratch("");
    MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
    way(file);
    CHECK_EQUAL(count_in(&status, MPI_INT), LENGTH);
    CHECK(memcmp(read_back, written, sizeof written) == 0);
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK_EQUAL(read_plainly("scratch", whole, sizeof whole), (size_t)size * sizeof written);
    for (int i = 0; i < size * LENGTH; i++)
        CHECK_EQUAL(whole[i], i + 1);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_File_close(&file);
}

static void an_extent_passes_32_bits(void) {
    const MPI_Count count = (MPI_Count)1 << 32;
    MPI_Datatype type;
    MPI_Count extent;
    MPI_File file = open_scratch("");
    MPI_Type_contiguous_c(count, MPI_LONG, &type);
    MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "external32", MPI_INFO_NULL);
    CHECK_SUCCESS(MPI_File_get_type_extent_c(file, committed(type), &extent));
    CHECK_EQUAL(extent, 4 * count);
    MPI_Type_free(&type);
    MPI_File_close(&file);
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*run)(MPI_File);
    } ways[] = {
        CASE(at_an_offset),
        CASE(at_an_offset_together),
        CASE(at_an_offset_nonblocking),
        CASE(at_an_offset_together_nonblocking),
        CASE(at_an_offset_split),
        CASE(at_the_pointer),
        CASE(at_the_pointer_together),
        CASE(at_the_pointer_nonblocking),
        CASE(at_the_pointer_together_nonblocking),
        CASE(at_the_pointer_split),
        CASE(ordered),
        CASE(ordered_split),
        CASE(shared),
        CASE(shared_nonblocking),
    };
    MPI_Init(&argc, &argv);
    enter_folder();
    an_extent_passes_32_bits();
    for (size_t i = 0; i < sizeof ways / sizeof *ways; i++) {
        check_current_case = ways[i].name;
        try_way(ways[i].run);
    }
    leave_folder();
    return MPI_Finalize();
}
