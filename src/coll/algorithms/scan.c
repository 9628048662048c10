/* Scans, by recursive doubling: after the step at distance d, a rank's window covers the 2d ranks up to
 * itself. */
#include "coll/algorithms/reduce_tree.h"

void scan_doubling(struct schedule *schedule, struct team *team, struct vector vector, bool exclusive) {
    int64_t count = vector.count;
    int rank = team->rank;
    const void *window = vector.in;
    void *sum = !exclusive || rank == 0 ? vector.out : schedule_elements(schedule, count);
    void *theirs = rank > 0 ? schedule_elements(schedule, count) : NULL;
    for (int64_t distance = 1; distance < team->size; distance *= 2) {
        if (rank + distance < team->size)
            schedule_send(schedule, team, rank + (int)distance, elements_of(schedule, window, 0, count));
        if (distance > rank)
            continue;
        schedule_receive(schedule, team, rank - (int)distance, elements_of(schedule, theirs, 0, count));
        schedule_wait(schedule);
        if (!exclusive || rank + 2 * distance < team->size) {
            schedule_reduce(schedule, theirs, window, sum, count);
            window = sum;
        }
        if (exclusive && distance == 1)
            copy_elements(schedule, vector.out, theirs, count);
        else if (exclusive)
            schedule_reduce(schedule, theirs, vector.out, vector.out, count);
    }
    if (!exclusive && rank == 0)
        copy_elements(schedule, vector.out, vector.in, count);
    schedule_wait(schedule);
}
