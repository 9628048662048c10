#include "io/pattern.h"

#include "datatype/copy.h"

#include <stdlib.h>

struct pattern_builder {
    struct pattern_list *list;
    int64_t first, block_offset;
    uint32_t grain;
};

/* A single run may continue the stride before it, which keeps the pattern of a regular indexed type short. */
static bool extend(struct stride *last, struct stride next) {
    if (next.count > 1 || next.bytes != last->bytes)
        return false;
    if (last->count == 1)
        last->step = next.offset - last->offset;
    else if (next.offset != last->offset + (int64_t)last->count * last->step)
        return false;
    last->count++;
    return true;
}

static bool list_stride(void *context, char *first, int64_t count, int64_t step, int64_t bytes) {
    struct pattern_builder *builder = context;
    struct pattern_list *list = builder->list;
    struct stride next = {(int32_t)((intptr_t)first - builder->block_offset), (int32_t)count,
                          count > 1 ? (int32_t)step : 0, (int32_t)bytes};
    builder->grain |= (uint32_t)(next.offset | next.step | next.bytes);
    if (list->length > builder->first && extend(&list->strides[list->length - 1], next))
        return true;
    if (list->length == list->capacity) {
        int64_t capacity = max64(2 * list->capacity, 64);
        struct stride *grown = reallocarray(list->strides, (size_t)capacity, sizeof next);
        list->lacks_memory |= !grown;
        if (!grown)
            return false;
        list->strides = grown;
        list->capacity = capacity;
    }
    list->strides[list->length++] = next;
    return true;
}

uint32_t pattern_append(struct pattern_list *list, struct cursor *runs, int64_t bytes, int64_t block_offset) {
    struct pattern_builder builder = {list, list->length, block_offset, 0};
    cursor_visit(runs, bytes, list_stride, &builder);
    runs->position += bytes;
    return builder.grain;
}

bool coverage_clear(struct coverage *coverage, int32_t low, int32_t high, uint32_t grain) {
    coverage->shift = __builtin_ctz(grain);
    coverage->end = high >> coverage->shift;
    if (coverage->end > coverage->capacity) {
        free(coverage->marks);
        coverage->marks = malloc((size_t)coverage->end);
        coverage->capacity = coverage->marks ? coverage->end : 0;
    }
    if (coverage->marks)
        memset(coverage->marks + (low >> coverage->shift), 0, (size_t)((high - low) >> coverage->shift));
    return coverage->marks != NULL;
}

static void coverage_mark(struct coverage *coverage, struct stride stride) {
    char *marks = coverage->marks + (stride.offset >> coverage->shift);
    int64_t step = stride.step >> coverage->shift, width = stride.bytes >> coverage->shift;
    if (width == 1)
        for (int64_t i = 0; i < stride.count; i++)
            marks[i * step] = 1;
    else
        for (int64_t i = 0; i < stride.count; i++)
            memset(marks + i * step, 1, (size_t)width);
}

static int64_t find_mark(const struct coverage *coverage, int64_t from, int mark) {
    const char *found = memchr(coverage->marks + from, mark, (size_t)(coverage->end - from));
    return found ? found - coverage->marks : coverage->end;
}

bool coverage_next(const struct coverage *coverage, int64_t *low, int64_t *high) {
    int64_t first = find_mark(coverage, *low >> coverage->shift, 1);
    *low = first << coverage->shift;
    *high = find_mark(coverage, first, 0) << coverage->shift;
    return first < coverage->end;
}

void pattern_scatter(const struct stride *strides, int64_t count, const char *packed, char *block,
                     struct coverage *coverage) {
    for (const struct stride *stride = strides; stride < strides + count; stride++) {
        copy_strided(block + stride->offset, stride->step, packed, stride->bytes, stride->count,
                     stride->bytes);
        coverage_mark(coverage, *stride);
        packed += (int64_t)stride->count * stride->bytes;
    }
}

int64_t pattern_gather(const struct stride *strides, int64_t count, char *packed, const char *block,
                       int64_t limit) {
    int64_t done = 0;
    for (const struct stride *stride = strides; stride < strides + count && stride->offset < limit;
         stride++) {
        int64_t room = limit - stride->offset - stride->bytes;
        int64_t whole = room < 0 ? 0 : stride->step ? min64(room / stride->step + 1, stride->count) : 1;
        copy_strided(packed + done, stride->bytes, block + stride->offset, stride->step, whole,
                     stride->bytes);
        done += whole * stride->bytes;
        int64_t cut = stride->offset + whole * stride->step;
        if (whole < stride->count && cut < limit) {
            memcpy(packed + done, block + cut, (size_t)(limit - cut));
            done += limit - cut;
        }
    }
    return done;
}
