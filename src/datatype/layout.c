#include "datatype/layout.h"

#include <stdlib.h>

/* A list this short is copied into its parent, which keeps nested structures shallow. */
enum { LONGEST_LIST_TO_SPLICE = 8 };

static bool has_failed(const struct build_errors *errors) {
    return errors->overflow || errors->no_memory;
}

struct byte_bounds bounds_repeat(struct byte_bounds one, int64_t offset, int64_t count, int64_t stride,
                                 struct build_errors *errors) {
    int64_t reach = checked_multiply(count - 1, stride, errors);
    return (struct byte_bounds){checked_add(checked_add(one.low, offset, errors), min64(reach, 0), errors),
                                checked_add(checked_add(one.high, offset, errors), max64(reach, 0), errors)};
}

struct byte_bounds loop_bounds(const struct loop *loop, struct build_errors *errors) {
    if (!loop->count)
        return (struct byte_bounds){0, 0};
    struct byte_bounds block = {0, loop->block};
    if (loop->inner)
        block = (struct byte_bounds){loop->inner->low, loop->inner->high};
    return bounds_repeat(block, loop->offset, loop->count, loop->stride, errors);
}

int64_t layout_find(const struct layout *layout, int64_t position) {
    if (layout->run_size)
        return position / layout->run_size;
    int64_t low = 0, high = layout->length;
    while (high - low > 1) {
        int64_t middle = low + (high - low) / 2;
        if (layout->starts[middle] <= position)
            low = middle;
        else
            high = middle;
    }
    return low;
}

struct loop loop_share(const struct loop *loop) {
    if (loop->inner)
        atomic_fetch_add(&loop->inner->references, 1);
    return *loop;
}

static void loops_release(const struct loop *loops, int64_t length) {
    for (int64_t i = 0; i < length; i++)
        loop_release(loops[i]);
}

/* Drops a reference, and returns `unused` with the layout in front if that was the last. */
static struct layout *layout_drop(struct layout *layout, struct layout *unused) {
    if (!layout || atomic_fetch_sub(&layout->references, 1) > 1)
        return unused;
    layout->next_to_free = unused;
    return layout;
}

void loop_release(struct loop loop) {
    for (struct layout *unused = layout_drop(loop.inner, NULL); unused;) {
        struct layout *layout = unused;
        unused = layout->next_to_free;
        for (int64_t i = 0; layout->loops && i < layout->length; i++)
            unused = layout_drop(layout->loops[i].inner, unused);
        free(layout);
    }
}

/* One allocation: the header, then the arrays. */
static struct layout *layout_allocate(int64_t length, bool only_runs) {
    size_t numbers = 2 * ((size_t)length + 1), loops = only_runs ? 0 : (size_t)length;
    struct layout *layout = malloc(sizeof *layout + numbers * sizeof(int64_t) + loops * sizeof(struct loop));
    if (!layout)
        return NULL;
    int64_t *first = (int64_t *)(layout + 1), *second = first + length + 1;
    *layout = (struct layout){.references = 1, .length = length, .low = INT64_MAX, .high = INT64_MIN};
    layout->starts = first;
    first[0] = second[0] = 0;
    if (only_runs) {
        layout->offsets = second;
    } else {
        layout->runs_before = second;
        layout->loops = (struct loop *)(first + numbers);
    }
    return layout;
}

/* A loop of one block, whose layout takes over the references of `loops`. */
static struct loop loop_around(const struct loop *loops, int64_t length, struct build_errors *errors) {
    bool only_runs = true, alike = true;
    for (int64_t i = 0; i < length; i++) {
        only_runs &= loop_is_run(&loops[i]);
        alike &= loops[i].block == loops[0].block;
    }
    struct layout *layout = layout_allocate(length, only_runs);
    if (!layout) {
        errors->no_memory = true;
        loops_release(loops, length);
        return (struct loop){0};
    }
    layout->run_size = only_runs && alike ? loops[0].block : 0;
    for (int64_t i = 0; i < length; i++) {
        struct byte_bounds bounds = loop_bounds(&loops[i], errors);
        layout->low = min64(layout->low, bounds.low);
        layout->high = max64(layout->high, bounds.high);
        layout->starts[i + 1] = layout->starts[i] + loop_size(&loops[i]);
        if (only_runs) {
            layout->offsets[i] = loops[i].offset;
        } else {
            layout->loops[i] = loops[i];
            if (loops[i].inner && loops[i].inner->depth >= layout->depth)
                layout->depth = loops[i].inner->depth + 1;
            layout->runs_before[i + 1] = layout->runs_before[i] + loop_runs(&loops[i]);
        }
    }
    return (struct loop){0, 1, 0, layout->starts[length], layout};
}

bool loop_fold(struct loop *loop, int64_t count, int64_t stride) {
    int64_t period;
    if (count == 1)
        return true;
    if (loop_is_run(loop) && stride == loop->block) {
        loop->block *= count;
        return true;
    }
    if (loop->count == 1)
        loop->stride = stride;
    else if (__builtin_mul_overflow(loop->count, loop->stride, &period) || period != stride)
        return false;
    loop->count *= count;
    return true;
}

struct loop loop_repeat(struct loop loop, int64_t offset, int64_t count, int64_t stride,
                        struct build_errors *errors) {
    if (loop.count && count) {
        checked_multiply(loop_size(&loop), count, errors);
        bounds_repeat(loop_bounds(&loop, errors), offset, count, stride, errors);
        loop.offset = checked_add(loop.offset, offset, errors);
    }
    if (!loop.count || !count || has_failed(errors)) {
        loop_release(loop);
        return (struct loop){0};
    }
    if (!loop_fold(&loop, count, stride)) {
        loop = loop_around(&loop, 1, errors);
        loop_fold(&loop, count, stride);
    }
    return loop;
}

static bool list_grow(struct loop_list *list) {
    int64_t capacity = list->capacity ? 2 * list->capacity : 8;
    struct loop *loops = realloc(list->loops, (size_t)capacity * sizeof *loops);
    if (!loops)
        return false;
    list->loops = loops;
    list->capacity = capacity;
    return true;
}

static bool runs_adjoin(const struct loop *first, const struct loop *second) {
    return loop_is_run(first) && loop_is_run(second) && first->offset + first->block == second->offset;
}

static void list_append(struct loop_list *list, struct loop loop, struct build_errors *errors) {
    if (list->length && runs_adjoin(&list->loops[list->length - 1], &loop)) {
        list->loops[list->length - 1].block += loop.block;
    } else if (list->length < list->capacity || list_grow(list)) {
        list->loops[list->length++] = loop;
    } else {
        errors->no_memory = true;
        loop_release(loop);
    }
}

void loop_list_add(struct loop_list *list, struct loop loop, struct build_errors *errors) {
    list->size = checked_add(list->size, loop_size(&loop), errors);
    if (!loop.count || has_failed(errors)) {
        loop_release(loop);
    } else if (loop.count == 1 && loop.inner && loop.inner->length <= LONGEST_LIST_TO_SPLICE) {
        for (int64_t i = 0; i < loop.inner->length; i++) {
            struct loop entry = layout_entry(loop.inner, i);
            entry.offset = checked_add(entry.offset, loop.offset, errors);
            list_append(list, loop_share(&entry), errors);
        }
        loop_release(loop);
    } else {
        list_append(list, loop, errors);
    }
}

/* Whether the entries are alike and evenly spaced: a vector that was spelled out. */
static bool list_is_regular(const struct loop_list *list, int64_t *stride) {
    const struct loop *first = list->loops;
    *stride = 0;
    for (int64_t i = 1; i < list->length; i++) {
        const struct loop *loop = &list->loops[i];
        int64_t step;
        if (__builtin_sub_overflow(loop->offset, loop[-1].offset, &step) || (i > 1 && step != *stride) ||
            loop->count != first->count || loop->stride != first->stride || loop->block != first->block ||
            loop->inner != first->inner)
            return false;
        *stride = step;
    }
    return true;
}

struct loop loop_list_finish(struct loop_list *list, struct build_errors *errors) {
    struct loop whole = {0};
    int64_t stride;
    if (!list->length || has_failed(errors)) {
        loops_release(list->loops, list->length);
    } else if (list_is_regular(list, &stride)) {
        loops_release(list->loops + 1, list->length - 1);
        whole = loop_repeat(list->loops[0], 0, list->length, stride, errors);
    } else {
        whole = loop_around(list->loops, list->length, errors);
    }
    free(list->loops);
    return whole;
}
