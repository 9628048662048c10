#include "coll/calls/staging.h"

/* A few bytes can span the whole address space, if their datatype holds addresses. */
enum { WIDEST_STAGED_LAYOUT = 1 << 30 };

ALWAYS_INLINE void copy_input(struct schedule *schedule, struct cursor to, struct cursor from) {
    if (schedule->call.form != COLL_NONBLOCKING)
        schedule_copy(schedule, to, from);
    else if (likely(!schedule->is_abandoned) && cursor_left(&from) > 0)
        schedule_copy_now(to, from);
}

struct cursor stage_input(struct schedule *schedule, struct cursor input) {
    struct cursor copy = schedule_bytes(schedule, cursor_left(&input));
    copy_input(schedule, copy, input);
    return copy;
}

struct blocks stage_blocks(struct schedule *schedule, const struct blocks *input, int count) {
    if (blocks_are_even(input))
        return blocks_even(stage_input(schedule, input->whole), input->each);
    const int64_t *offsets = blocks_offsets(schedule, input, count);
    struct blocks run = {schedule_bytes(schedule, offsets[count]), .offsets = offsets};
    for (int i = 0; i < count; i++)
        copy_input(schedule, blocks_at(&run, i), blocks_at(input, i));
    return run;
}

const void *stage_elements(struct schedule *schedule, const void *input, int64_t count) {
    struct cursor elements = cursor_of(input, count, schedule->type);
    if (likely(!elements.type))
        return address_add(stage_input(schedule, elements).base, -schedule->type->true_lb);
    if (datatype_room(schedule->type, count).bytes > WIDEST_STAGED_LAYOUT)
        return input;
    void *copy = schedule_elements(schedule, count);
    copy_input(schedule, cursor_of(copy, count, schedule->type), elements);
    return copy;
}
