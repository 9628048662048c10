#include "coll/algorithms/reduce_tree.h"

static inline void *spare_at(struct schedule *schedule, struct reducer *reducer, int depth) {
    while (reducer->spare_count <= depth)
        reducer->spares[reducer->spare_count++] = schedule_elements(schedule, reducer->capacity);
    return reducer->spares[depth];
}

static NOINLINE const void *unpacked(struct schedule *schedule, void *spare, const void *packed,
                                     int64_t count) {
    schedule_copy(schedule, elements_of(schedule, spare, 0, count),
                  cursor_of_bytes(packed, count * schedule->type->size));
    return spare;
}

static NOINLINE void run_stack(struct schedule *schedule, struct reducer *reducer, const void *packed,
                               int64_t stride, struct vector vector) {
    const struct datatype *type = schedule->type;
    const void *stack[REDUCER_DEPTH];
    struct reduce_tree tree = tree_over(reducer->size);
    for (int left = reducer->size - 1, depth = 0; left >= 0; left--) {
        struct reduce_operand operand =
            reducer->operands ? reducer->operands[reducer->size - 1 - left] : tree_operand(tree, left);
        const void *top = address_add(packed, operand.index * stride);
        if (unlikely(reducer->buffers))
            top = address_add(reducer->buffers[operand.index], (intptr_t)top);
        top = operand.index == reducer->own_index ? vector.in
              : likely(type->dense)
                  ? address_add(top, -type->true_lb)
                  : unpacked(schedule, spare_at(schedule, reducer, depth), top, vector.count);
        for (; operand.merges > 0 && depth > 0; operand.merges--) {
            void *sum = --depth == 0 && left == 0 ? vector.out : spare_at(schedule, reducer, depth);
            schedule_reduce(schedule, top, stack[depth], sum, vector.count);
            top = sum;
        }
        stack[depth++] = top;
    }
}

void reducer_run(struct schedule *schedule, struct reducer *reducer, const void *packed, int64_t stride,
                 struct vector vector) {
    const struct datatype *type = schedule->type;
    int own = reducer->own_index;
    if (reducer->size == 2 && likely(type->dense && own >= 0 && !reducer->operands)) {
        const void *other = address_add(packed, !own * stride - type->true_lb);
        schedule_reduce(schedule, own ? other : vector.in, own ? vector.in : other, vector.out, vector.count);
    } else {
        run_stack(schedule, reducer, packed, stride, vector);
    }
}

void reducer_run_packed(struct schedule *schedule, struct reducer *reducer, const void *packed,
                        int64_t stride, struct vector vector) {
    const struct datatype *type = schedule->type;
    void *out =
        likely(type->dense) ? address_add(vector.out, -type->true_lb) : spare_at(schedule, reducer, 0);
    reducer_run(schedule, reducer, packed, stride, (struct vector){vector.in, out, vector.count});
    if (unlikely(!type->dense))
        schedule_copy(schedule, cursor_of_bytes(vector.out, vector.count * type->size),
                      elements_of(schedule, out, 0, vector.count));
}
