#include "io/view.h"

#include "object/error.h"

#include <inttypes.h>

enum run_order { ORDER_ASCENDING, ORDER_OVERLAPPING, ORDER_DECREASING };

/* How some runs follow each other: where the first and the last start, and where the last ends. */
struct run_sequence {
    enum run_order order;
    int64_t first, last, end;
};

static void runs_append(struct run_sequence *runs, int64_t next_start) {
    enum run_order step = next_start >= runs->end    ? ORDER_ASCENDING
                          : next_start >= runs->last ? ORDER_OVERLAPPING
                                                     : ORDER_DECREASING;
    runs->order = step > runs->order ? step : runs->order;
}

static struct run_sequence runs_of_loop(const struct loop *loop);

static struct run_sequence runs_of_layout(const struct layout *layout) {
    struct run_sequence all = {0};
    for (int64_t i = 0; i < layout->length; i++) {
        struct loop entry = layout_entry(layout, i);
        struct run_sequence next = runs_of_loop(&entry);
        if (i)
            runs_append(&all, next.first);
        all = (struct run_sequence){next.order > all.order ? next.order : all.order,
                                    i ? all.first : next.first, next.last, next.end};
    }
    return all;
}

static struct run_sequence runs_of_loop(const struct loop *loop) {
    struct run_sequence one =
        loop->inner ? runs_of_layout(loop->inner) : (struct run_sequence){.end = loop->block};
    if (loop->count > 1)
        runs_append(&one, one.first + loop->stride);
    int64_t last_block = loop->offset + (loop->count - 1) * loop->stride;
    return (struct run_sequence){one.order, loop->offset + one.first, last_block + one.last,
                                 last_block + one.end};
}

/* The class is MPICH's. */
static int check_order(const struct datatype *type, const char *name, bool is_writable, bool *ascends) {
    enum run_order order = type->size ? runs_of_loop(&type->loop).order : ORDER_ASCENDING;
    if (type->true_lb < 0)
        return error_new(MPI_ERR_IO, "%s has the negative displacement %" PRId64, name, type->true_lb);
    if (order == ORDER_DECREASING)
        return error_new(MPI_ERR_IO, "the displacements of %s decrease; they must be in the file's order",
                         name);
    if (order == ORDER_OVERLAPPING && is_writable)
        return error_new(MPI_ERR_IO, "%s has parts that overlap, which needs MPI_MODE_RDONLY", name);
    *ascends = order == ORDER_ASCENDING;
    return MPI_SUCCESS;
}

static int measure_etype(struct view *view, bool is_writable) {
    struct datatype *stored;
    TRY(representation_lay_out(view->representation, view->etype, &stored));
    int error = check_order(stored, "etype", is_writable, &(bool){0});
    view->unit = stored->size;
    object_release(&stored->object);
    return error;
}

static int check_tile(struct view *view, bool is_writable) {
    TRY(check_order(view->tile, "filetype", is_writable, &view->tile_ascends));
    if (view->tile->size && (!view->unit || view->tile->size % view->unit))
        return error_new(MPI_ERR_ARG,
                         "filetype holds %" PRId64 " bytes, which is no whole number of etypes of %" PRId64,
                         view->tile->size, view->unit);
    return MPI_SUCCESS;
}

int view_make(struct view *view, int64_t displacement, struct datatype *etype, struct datatype *filetype,
              const struct representation *representation, bool is_writable) {
    struct view made = {displacement, etype, filetype, .representation = representation};
    TRY(measure_etype(&made, is_writable));
    TRY(representation_lay_out(representation, filetype, &made.tile));
    object_retain(&etype->object);
    object_retain(&filetype->object);
    int error = check_tile(&made, is_writable);
    if (error)
        view_release(&made);
    else
        *view = made;
    return error;
}

void view_release(struct view *view) {
    if (!view->tile)
        return;
    object_release(&view->etype->object);
    object_release(&view->filetype->object);
    object_release(&view->tile->object);
    view->tile = NULL;
}

int64_t region_offset(const struct file_region *region, int64_t ahead) {
    struct cursor cursor = region->runs;
    struct iovec run;
    cursor.position += ahead;
    cursor_runs(&cursor, 1, &run, 1);
    return (int64_t)(intptr_t)run.iov_base;
}

int64_t region_bytes_before(const struct file_region *region, int64_t offset) {
    int64_t low = 0, high = cursor_left(&region->runs);
    if (!high || offset >= region->high)
        return high;
    /* Bytes ascend by at least one each, which often settles it at once. */
    high = min64(high, max64(offset - region_offset(region, 0), 0));
    while (region->runs.type && low < high) {
        int64_t middle = low + (high - low) / 2;
        if (region_offset(region, middle) < offset)
            low = middle + 1;
        else
            high = middle;
    }
    return high;
}

/* Sets the bounds to those of the whole tiles that it touches. Returns how many these are, or 0 if they do
 * not lie within what a file can hold. */
static int64_t bound_by_tiles(const struct view *view, struct file_region *region) {
    const struct datatype *tile = view->tile;
    struct build_errors errors = {0};
    int64_t first = region->runs.position / tile->size;
    int64_t count = (region->runs.bytes - 1) / tile->size - first + 1;
    int64_t start = checked_add(view->displacement, checked_multiply(first, tile->extent, &errors), &errors);
    struct byte_bounds bounds =
        bounds_repeat((struct byte_bounds){tile->true_lb, tile->true_lb + tile->true_extent}, start, count,
                      tile->extent, &errors);
    region->low = bounds.low;
    region->high = bounds.high;
    return errors.overflow || bounds.low < 0 ? 0 : count;
}

int view_region(const struct view *view, int64_t position, int64_t bytes, struct file_region *region) {
    struct datatype *tile = view->tile;
    struct build_errors errors = {0};
    *region = (struct file_region){0};
    if (!bytes || !tile->size)
        return MPI_SUCCESS;
    int64_t start = checked_multiply(position, view->unit, &errors);
    struct file_region found = {
        .runs = {address_add(NULL, view->displacement), tile, start, checked_add(start, bytes, &errors)}};
    int64_t tiles = errors.overflow || position < 0 ? 0 : bound_by_tiles(view, &found);
    if (!tiles)
        return error_new(MPI_ERR_ARG,
                         "%" PRId64 " bytes at position %" PRId64 " of the view lie outside any file", bytes,
                         position);
    found.ascends = view->tile_ascends && (tiles == 1 || tile->extent >= tile->true_extent);
    found.run_bytes = min64(tile->size / loop_runs(&tile->loop), bytes);
    if (found.ascends) {
        found.low = tile->dense ? view->displacement + tile->true_lb + start : region_offset(&found, 0);
        found.high = tile->dense ? found.low + bytes : region_offset(&found, bytes - 1) + 1;
    }
    if (found.ascends && found.high - found.low == bytes) {
        found.runs = cursor_of_bytes(address_add(NULL, found.low), bytes);
        found.run_bytes = bytes;
    }
    *region = found;
    return MPI_SUCCESS;
}

int view_byte_offset(const struct view *view, int64_t position, int64_t *offset) {
    struct file_region region;
    TRY(view_region(view, position, 1, &region));
    *offset = region.runs.bytes ? region_offset(&region, 0) : view->displacement;
    return MPI_SUCCESS;
}

int64_t view_end(const struct view *view, int64_t file_size) {
    const struct datatype *tile = view->tile;
    if (!tile->size)
        return 0;
    /* It lies at the start of the first tile that is wholly past the end, or before. */
    struct build_errors errors = {0};
    int64_t tiles = tile->extent > 0 ? max64(file_size - view->displacement, 0) / tile->extent + 1 : 1;
    int64_t low = 0, high = checked_multiply(tiles, tile->size, &errors) / view->unit;
    if (errors.overflow)
        high = INT64_MAX / view->unit;
    while (low < high) {
        int64_t middle = low + (high - low) / 2, offset;
        if (view_byte_offset(view, middle, &offset) == MPI_SUCCESS && offset < file_size)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
