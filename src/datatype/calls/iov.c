/* MPIX_Type_iov: the runs of one element, numbered in packed order. */
#include "datatype/calls/calls.h"
#include "datatype/cursor.h"
#include "object/error.h"

#include <inttypes.h>

/* The start of a run. */
struct run_start {
    int64_t run, position;
};

/* The run that holds a packed byte, or the end. */
static struct run_start place_of_byte(struct loop loop, int64_t position) {
    struct run_start place = {0, 0};
    while (loop.count) {
        const struct layout *layout = loop.inner;
        int64_t blocks = (position - place.position) / loop.block;
        place.position += blocks * loop.block;
        place.run += blocks * (layout ? layout_runs(layout) : 1);
        if (!layout)
            break;
        int64_t index = layout_find(layout, position - place.position);
        place.position += layout->starts[index];
        place.run += layout->loops ? layout->runs_before[index] : index;
        loop = layout_entry(layout, index);
    }
    return place;
}

static int64_t position_of_run(const struct datatype *type, int64_t run) {
    int64_t low = 0, high = type->size;
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        if (place_of_byte(type->loop, middle).run < run)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

int datatype_iov_length(struct datatype *type, int64_t most_bytes, int64_t *length, int64_t *bytes) {
    if (most_bytes < -1)
        return error_new(MPI_ERR_ARG, "max_iov_bytes is %" PRId64 ", but must be -1 (no limit) or more",
                         most_bytes);
    struct run_start end =
        place_of_byte(type->loop, most_bytes < 0 ? type->size : min64(most_bytes, type->size));
    *length = end.run;
    *bytes = end.position;
    return MPI_SUCCESS;
}

struct segment_list {
    MPIX_Iov *segments;
    int64_t length, most;
};

/* Unlike cursor_runs, it joins no neighbours: the numbering must be that of place_of_byte. */
static bool list_segments(void *context, char *first, int64_t count, int64_t stride, int64_t block) {
    struct segment_list *list = context;
    for (int64_t i = 0; i < count && list->length < list->most; i++)
        list->segments[list->length++] = (MPIX_Iov){address_add(first, i * stride), block};
    return list->length < list->most;
}

int datatype_iov(struct datatype *type, int64_t first, MPIX_Iov *segments, int64_t most, int64_t *length) {
    struct segment_list list = {segments, 0, most};
    struct cursor cursor = cursor_of(NULL, 1, type);
    cursor.position = position_of_run(type, first);
    cursor_visit(&cursor, cursor_left(&cursor), list_segments, &list);
    *length = list.length;
    return MPI_SUCCESS;
}
