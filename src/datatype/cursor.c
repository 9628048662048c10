/* Walks a range of packed bytes through a type's loops. A walk keeps no state between calls: finding its
 * start costs a division or a binary search per level. */
#include "datatype/cursor.h"

#include "base/memory.h"
#include "datatype/copy.h"
#include "datatype/device_copy.h"

#include <stdlib.h>

enum {
    MOST_COLUMNS = 16,         /* runs in a block that is copied column by column */
    COLUMN_BATCH_BYTES = 4096, /* so that the rows stay in the first-level cache from column to column */
    COPY_BUFFER_BYTES = 8192,
    DEEPEST_RECURSION = 6, /* in levels of layouts, each of which takes about 300 bytes of stack */
};

/* Either copies, to or from `packed`, or calls `visit`. */
struct cursor_walk {
    char *packed;
    bool unpack;
    cursor_visitor *visit;
    void *context;
};

static bool walk_loop(struct cursor_walk *walk, const struct loop *loop, char *base, int64_t skip,
                      int64_t bytes);

static void copy_column(const struct cursor_walk *walk, char *packed, int64_t packed_stride, char *first,
                        int64_t stride, int64_t count, int64_t block) {
    if (walk->unpack)
        copy_strided(first, stride, packed, packed_stride, count, block);
    else
        copy_strided(packed, packed_stride, first, stride, count, block);
}

static bool walk_runs(struct cursor_walk *walk, char *first, int64_t count, int64_t stride, int64_t block) {
    if (walk->visit)
        return walk->visit(walk->context, first, count, stride, block);
    copy_column(walk, walk->packed, block, first, stride, count, block);
    walk->packed += count * block;
    return true;
}

/* Copies the runs from `index` on that lie wholly before the packed byte `end`. Returns the next index. */
static int64_t copy_listed_runs(struct cursor_walk *walk, const struct layout *layout, char *base,
                                int64_t index, int64_t end) {
    int64_t stop = end == layout->starts[layout->length] ? layout->length : layout_find(layout, end);
    if (layout->run_size)
        copy_indexed(walk->packed, base, layout->offsets + index, stop - index, layout->run_size,
                     walk->unpack);
    else
        copy_ragged(walk->packed, base, layout->offsets + index, layout->starts + index, stop - index,
                    walk->unpack);
    walk->packed += layout->starts[stop] - layout->starts[index];
    return stop;
}

static bool walk_layout(struct cursor_walk *walk, const struct layout *layout, char *base, int64_t skip,
                        int64_t bytes) {
    int64_t index = skip ? layout_find(layout, skip) : 0, end = skip + bytes;
    while (skip < end) {
        int64_t start = layout->starts[index], next = layout->starts[index + 1];
        if (!layout->loops && !walk->visit && skip == start && next <= end) {
            index = copy_listed_runs(walk, layout, base, index, end);
        } else {
            struct loop entry = layout_entry(layout, index++);
            if (!walk_loop(walk, &entry, base, skip - start, min64(next, end) - skip))
                return false;
        }
        skip = layout->starts[index];
    }
    return true;
}

struct run_list {
    struct iovec *runs;
    int64_t length, most, bytes;
};

static bool list_runs(void *context, char *first, int64_t count, int64_t stride, int64_t block) {
    struct run_list *list = context;
    for (int64_t i = 0; i < count; i++) {
        char *start = address_add(first, i * stride);
        int64_t last = list->length - 1;
        if (last >= 0 && address_add(list->runs[last].iov_base, (int64_t)list->runs[last].iov_len) == start)
            list->runs[last].iov_len += (size_t)block;
        else if (list->length < list->most)
            list->runs[list->length++] = (struct iovec){start, (size_t)block};
        else
            return false;
        list->bytes += block;
    }
    return true;
}

/* An array of small structures: one strided copy per member is much faster than one walk per structure. */
static NOINLINE void copy_by_columns(struct cursor_walk *walk, const struct loop *loop, char *first,
                                     int64_t count) {
    struct iovec columns[MOST_COLUMNS];
    struct run_list list = {columns, 0, MOST_COLUMNS, 0};
    walk_layout(&(struct cursor_walk){.visit = list_runs, .context = &list}, loop->inner, NULL, 0,
                loop->block);
    int64_t batch = max64(COLUMN_BATCH_BYTES / loop->block, 8);
    for (int64_t row = 0; row < count; row += batch) {
        int64_t rows = min64(batch, count - row);
        char *memory = address_add(first, row * loop->stride), *packed = walk->packed;
        for (int64_t i = 0; i < list.length; i++) {
            copy_column(walk, packed, loop->block, address_add(memory, (intptr_t)columns[i].iov_base),
                        loop->stride, rows, (int64_t)columns[i].iov_len);
            packed += columns[i].iov_len;
        }
        walk->packed += rows * loop->block;
    }
}

static bool walk_whole_blocks(struct cursor_walk *walk, const struct loop *loop, char *first, int64_t count) {
    if (!loop->inner)
        return walk_runs(walk, first, count, loop->stride, loop->block);
    if (!walk->visit && count >= 4 && layout_runs(loop->inner) <= MOST_COLUMNS) {
        copy_by_columns(walk, loop, first, count);
        return true;
    }
    for (int64_t i = 0; i < count; i++)
        if (!walk_layout(walk, loop->inner, address_add(first, i * loop->stride), 0, loop->block))
            return false;
    return true;
}

static bool walk_part_of_block(struct cursor_walk *walk, const struct loop *loop, char *block, int64_t skip,
                               int64_t bytes) {
    if (loop->inner)
        return walk_layout(walk, loop->inner, block, skip, bytes);
    return walk_runs(walk, address_add(block, skip), 1, 0, bytes);
}

static bool walk_loop(struct cursor_walk *walk, const struct loop *loop, char *base, int64_t skip,
                      int64_t bytes) {
    char *at = address_add(base, loop->offset);
    if (skip) {
        at = address_add(at, skip / loop->block * loop->stride);
        skip %= loop->block;
    }
    if (skip) {
        int64_t head = min64(bytes, loop->block - skip);
        if (!walk_part_of_block(walk, loop, at, skip, head))
            return false;
        at = address_add(at, loop->stride);
        bytes -= head;
    }
    int64_t whole = bytes / loop->block, tail = bytes % loop->block;
    if (whole && !walk_whole_blocks(walk, loop, at, whole))
        return false;
    return !tail || walk_part_of_block(walk, loop, address_add(at, whole * loop->stride), 0, tail);
}

static bool is_deep(const struct loop *loop) {
    return loop->inner && loop->inner->depth >= DEEPEST_RECURSION;
}

/* What is left to walk of one loop. */
struct walk_level {
    struct loop loop;
    char *base;
    int64_t skip, bytes;
};

/* Takes the next entry of the loop's layout, or what of it lies in the range. */
static struct walk_level next_entry(struct walk_level *level) {
    const struct loop *loop = &level->loop;
    int64_t within = level->skip % loop->block, index = layout_find(loop->inner, within);
    struct walk_level entry = {
        layout_entry(loop->inner, index),
        address_add(level->base, loop->offset + level->skip / loop->block * loop->stride),
        within - loop->inner->starts[index], min64(level->bytes, loop->inner->starts[index + 1] - within)};
    level->skip += entry.bytes;
    level->bytes -= entry.bytes;
    return entry;
}

/* Keeps the outer levels on the heap, and recurses only for the innermost. */
static NOINLINE bool walk_deep_loop(struct cursor_walk *walk, struct walk_level whole) {
    struct walk_level *levels = memory_resize(NULL, (size_t)whole.loop.inner->depth, sizeof *levels);
    bool goes_on = true;
    levels[0] = whole;
    for (int top = 0; top >= 0 && goes_on;) {
        if (!levels[top].bytes) {
            top--;
            continue;
        }
        struct walk_level entry = next_entry(&levels[top]);
        if (is_deep(&entry.loop))
            levels[++top] = entry;
        else
            goes_on = walk_loop(walk, &entry.loop, entry.base, entry.skip, entry.bytes);
    }
    free(levels);
    return goes_on;
}

static bool walk_outer_loop(struct cursor_walk *walk, const struct loop *loop, const struct cursor *cursor,
                            int64_t bytes) {
    if (unlikely(is_deep(loop)))
        return walk_deep_loop(walk, (struct walk_level){*loop, cursor->base, cursor->position, bytes});
    return walk_loop(walk, loop, cursor->base, cursor->position, bytes);
}

static bool walk_cursor(struct cursor_walk *walk, const struct cursor *cursor, int64_t bytes) {
    struct datatype *type = cursor->type;
    if (!bytes)
        return true;
    if (!type)
        return walk_runs(walk, address_add(cursor->base, cursor->position), 1, 0, bytes);
    int64_t count = (cursor->position + bytes - 1) / type->size + 1;
    struct loop all = type->loop;
    if (loop_fold(&all, count, type->extent))
        return walk_outer_loop(walk, &all, cursor, bytes);
    int64_t starts[] = {0, type->size}, runs_before[] = {0, loop_runs(&type->loop)};
    struct layout one = {.length = 1, .starts = starts, .loops = &type->loop, .runs_before = runs_before};
    one.depth = type->loop.inner ? type->loop.inner->depth + 1 : 0;
    all = (struct loop){0, count, type->extent, type->size, &one};
    return walk_outer_loop(walk, &all, cursor, bytes);
}

static COLD void copy_with_device(struct cursor to, struct cursor from, int64_t bytes) {
    device_note_failure(device_cursor_copy(cursor_locate(to), cursor_locate(from), bytes));
}

void cursor_pack_scattered(const struct cursor *cursor, void *packed, int64_t bytes) {
    if (cursor_has_device_type(cursor))
        copy_with_device(cursor_of_bytes(packed, bytes), *cursor, bytes);
    else
        walk_cursor(&(struct cursor_walk){.packed = packed}, cursor, bytes);
}

void cursor_unpack_scattered(const struct cursor *cursor, const void *packed, int64_t bytes) {
    if (cursor_has_device_type(cursor))
        copy_with_device(*cursor, cursor_of_bytes(packed, bytes), bytes);
    else
        walk_cursor(&(struct cursor_walk){.packed = (char *)packed, .unpack = true}, cursor, bytes);
}

bool cursor_visit(const struct cursor *cursor, int64_t bytes, cursor_visitor *visit, void *context) {
    return walk_cursor(&(struct cursor_walk){.visit = visit, .context = context}, cursor, bytes);
}

int64_t cursor_runs(struct cursor *cursor, int64_t bytes, struct iovec *runs, int64_t most) {
    struct run_list list = {runs, 0, most, 0};
    cursor_visit(cursor, bytes, list_runs, &list);
    cursor->position += list.bytes;
    return list.length;
}

void cursor_copy(struct cursor *to, struct cursor *from, int64_t bytes) {
    if (!to->type) {
        cursor_pack(from, address_add(to->base, to->position), bytes);
        to->position += bytes;
    } else if (!from->type) {
        cursor_unpack(to, address_add(from->base, from->position), bytes);
        from->position += bytes;
    } else if (unlikely(to->type->original || from->type->original)) {
        copy_with_device(*to, *from, bytes);
        to->position += bytes;
        from->position += bytes;
    } else {
        _Alignas(CACHE_LINE) char buffer[COPY_BUFFER_BYTES];
        for (int64_t done = 0; done < bytes; done += COPY_BUFFER_BYTES) {
            int64_t piece = min64(bytes - done, COPY_BUFFER_BYTES);
            cursor_pack(from, buffer, piece);
            cursor_unpack(to, buffer, piece);
        }
    }
}
