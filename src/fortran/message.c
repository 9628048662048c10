#include "fortran/message.h"

#include <inttypes.h>

/* A section as a grid of items of one datatype. The first dimension is that within a run. */
struct grid {
    struct fortran_call *call;
    MPI_Datatype item;
    int top;                              /* the last dimension */
    int64_t strides[LARGEST_RANK + 1];    /* in bytes */
    int64_t step_items[LARGEST_RANK + 1]; /* how many items one step along a dimension passes */
};

struct item_bounds {
    MPI_Count extent, true_lower, true_extent;
};

/* False if the call is to go to C as it is: with nothing to move, or to have its arguments refused there. */
static bool read_bounds(struct item_bounds *bounds, MPI_Count count, MPI_Datatype datatype) {
    MPI_Count lower;
    return count > 0 && datatype != MPI_DATATYPE_NULL &&
           PMPI_Type_get_extent_c(datatype, &lower, &bounds->extent) == MPI_SUCCESS &&
           PMPI_Type_get_true_extent_c(datatype, &bounds->true_lower, &bounds->true_extent) == MPI_SUCCESS &&
           bounds->true_extent > 0;
}

static bool check_fit(struct fortran_call *call, const struct array_section *section,
                      const struct item_bounds *bounds, MPI_Count count) {
    __int128 last = (__int128)(count - 1) * bounds->extent;
    __int128 low = bounds->true_lower + (last < 0 ? last : 0);
    __int128 high = bounds->true_lower + (last > 0 ? last : 0) + bounds->true_extent;
    if (low >= 0 && high <= section->bytes)
        return true;
    call_set_fault(call,
                   "the array section holds %" PRId64 " bytes, and %" PRId64 " items of an extent of %" PRId64
                   " bytes reach outside it",
                   section->bytes, (int64_t)count, (int64_t)bounds->extent);
    return false;
}

/* False if an item may straddle a gap. */
static bool grid_of_section(struct grid *grid, const struct array_section *section,
                            const struct item_bounds *bounds) {
    if (bounds->true_lower < 0 || bounds->true_lower + bounds->true_extent > bounds->extent ||
        section->run_bytes % bounds->extent != 0)
        return false;
    grid->top = section->rank;
    grid->strides[0] = bounds->extent;
    grid->step_items[0] = 1;
    int64_t items = section->run_bytes / bounds->extent;
    for (int i = 0; i < section->rank; i++) {
        grid->strides[i + 1] = section->dimensions[i].stride;
        grid->step_items[i + 1] = items;
        items *= section->dimensions[i].length;
    }
    return true;
}

/* The first items, which lie within the dimensions up to that one: whole steps along it, and a remainder. */
static MPI_Datatype first_items(const struct grid *grid, int dimension, int64_t count) {
    int64_t per_step = grid->step_items[dimension], steps = count / per_step, rest = count % per_step;
    MPI_Datatype step = dimension == 0 ? grid->item : first_items(grid, dimension - 1, per_step);
    MPI_Datatype whole, both;
    PMPI_Type_create_hvector_c(steps, 1, grid->strides[dimension], step, &whole);
    call_own_datatype(grid->call, whole);
    if (rest == 0)
        return whole;
    MPI_Datatype parts[] = {whole, first_items(grid, dimension - 1, rest)};
    PMPI_Type_create_struct_c(2, (MPI_Count[]){1, 1}, (MPI_Count[]){0, steps * grid->strides[dimension]},
                              parts, &both);
    return call_own_datatype(grid->call, both);
}

static bool is_basic(MPI_Datatype datatype, MPI_Count lengths[4]) {
    int combiner;
    PMPI_Type_get_envelope_c(datatype, &lengths[0], &lengths[1], &lengths[2], &lengths[3], &combiner);
    return lengths[3] == 0 || combiner == MPI_COMBINER_VALUE_INDEX;
}

/* The one predefined type that the datatype is made of, or MPI_BYTE if there are several. */
static MPI_Datatype basic_type_of(struct fortran_call *call, MPI_Datatype datatype) {
    MPI_Count lengths[4], part_lengths[4];
    if (is_basic(datatype, lengths))
        return datatype;
    MPI_Datatype *parts = call_allocate(call, lengths[3], sizeof(MPI_Datatype)), common = MPI_BYTE;
    PMPI_Type_get_contents_c(datatype, lengths[0], lengths[1], lengths[2], lengths[3],
                             call_allocate(call, lengths[0], sizeof(int)),
                             call_allocate(call, lengths[1], sizeof(MPI_Aint)),
                             call_allocate(call, lengths[2], sizeof(MPI_Count)), parts);
    for (MPI_Count i = 0; i < lengths[3]; i++) {
        if (!is_basic(parts[i], part_lengths))
            call_own_datatype(call, parts[i]);
        MPI_Datatype basic = basic_type_of(call, parts[i]);
        common = i == 0 || basic == common ? basic : MPI_BYTE;
    }
    return common;
}

struct section_pieces {
    MPI_Count count;
    MPI_Count *lengths, *offsets; /* NULL while they are only counted */
};

static void cut_at_gaps(struct section_pieces *pieces, const struct array_section *section,
                        const MPIX_Iov *segments, MPI_Count segment_count) {
    pieces->count = 0;
    for (MPI_Count i = 0; i < segment_count; i++) {
        int64_t position = (intptr_t)segments[i].iov_base, end = position + segments[i].iov_len;
        for (int64_t next; position < end; position = next, pieces->count++) {
            next = position - position % section->run_bytes + section->run_bytes;
            if (!pieces->lengths)
                continue;
            pieces->lengths[pieces->count] = (next < end ? next : end) - position;
            pieces->offsets[pieces->count] = section_offset(section, position);
        }
    }
}

/* Turns the lengths from bytes into items, unless an item has padding or a gap cuts one. */
static bool count_in_items(struct section_pieces *pieces, MPI_Datatype basic) {
    MPI_Count size, lower, extent;
    PMPI_Type_size_c(basic, &size);
    PMPI_Type_get_extent_c(basic, &lower, &extent);
    for (MPI_Count i = 0; i < pieces->count; i++)
        if (size == 0 || size != extent || pieces->lengths[i] % size != 0)
            return false;
    for (MPI_Count i = 0; i < pieces->count; i++)
        pieces->lengths[i] /= size;
    return true;
}

/* The general case, which lists every piece. */
static MPI_Datatype list_pieces(struct fortran_call *call, const struct array_section *section,
                                MPI_Count count, MPI_Datatype datatype) {
    MPI_Datatype all, listed;
    MPI_Count bytes, segment_count;
    PMPI_Type_contiguous_c(count, datatype, &all);
    PMPI_Type_commit(&all);
    PMPI_Type_size_c(call_own_datatype(call, all), &bytes);
    PMPIX_Type_iov_len(all, bytes, &segment_count, &bytes);
    MPIX_Iov *segments = call_allocate(call, segment_count, sizeof *segments);
    PMPIX_Type_iov(all, 0, segments, segment_count, &segment_count);

    struct section_pieces pieces = {0};
    cut_at_gaps(&pieces, section, segments, segment_count);
    pieces.lengths = call_allocate(call, pieces.count, sizeof(MPI_Count));
    pieces.offsets = call_allocate(call, pieces.count, sizeof(MPI_Count));
    cut_at_gaps(&pieces, section, segments, segment_count);

    MPI_Datatype basic = basic_type_of(call, datatype);
    if (!count_in_items(&pieces, basic))
        basic = MPI_BYTE;
    PMPI_Type_create_hindexed_c(pieces.count, pieces.lengths, pieces.offsets, basic, &listed);
    return call_own_datatype(call, listed);
}

/* MPI_DATATYPE_NULL unless each partition is the same whole steps along one dimension. */
static MPI_Datatype partition_type(const struct grid *grid, int64_t count, int partitions) {
    for (int dimension = 0; dimension <= grid->top; dimension++) {
        if (dimension < grid->top && count * partitions > grid->step_items[dimension + 1])
            continue;
        if (count % grid->step_items[dimension] != 0)
            break;
        MPI_Datatype spaced;
        PMPI_Type_create_resized_c(first_items(grid, dimension, count), 0,
                                   count / grid->step_items[dimension] * grid->strides[dimension], &spaced);
        return call_own_datatype(grid->call, spaced);
    }
    return MPI_DATATYPE_NULL;
}

static void skip_gaps(struct fortran_call *call, const struct array_section *section,
                      struct section_message *message, int partitions) {
    struct item_bounds bounds;
    MPI_Count total;
    if (__builtin_mul_overflow(message->count, partitions, &total) || partitions <= 0 ||
        !read_bounds(&bounds, total, message->datatype) || !check_fit(call, section, &bounds, total))
        return;
    struct grid grid = {.call = call, .item = message->datatype};
    bool is_grid = grid_of_section(&grid, section, &bounds);
    if (partitions > 1)
        message->datatype = is_grid ? partition_type(&grid, message->count, partitions) : MPI_DATATYPE_NULL;
    else if (is_grid)
        message->datatype = first_items(&grid, grid.top, total);
    else
        message->datatype = list_pieces(call, section, total, message->datatype);
    message->count = 1;
    if (message->datatype == MPI_DATATYPE_NULL)
        call_set_fault(call, "the partitions differ in where the gaps of the array section fall; each must "
                             "be whole elements, columns or planes of it");
    else
        PMPI_Type_commit(&message->datatype);
}

struct section_message message_in_section(struct fortran_call *call, const struct descriptor *descriptor,
                                          MPI_Count count, MPI_Datatype datatype, int partitions) {
    struct section_message message = {section_start(descriptor), count, datatype};
    struct array_section section;
    if (section_read(&section, descriptor))
        skip_gaps(call, &section, &message, partitions);
    return message;
}
