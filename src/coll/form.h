/* The three forms of a call. Between form_begin and form_end an algorithm emits its steps, and does not know
 * which form it serves. */
#pragma once

#include "coll/schedule.h"
#include "comm/tags.h"

struct schedule *replay_new(void);

/* Makes the request that owns the schedule, and starts it unless it is persistent. */
int replay_finish(struct schedule *schedule, enum coll_form form, struct request **request);

/* Starts the schedule, for a caller that wants a call back and no request. */
void replay_then(struct schedule *schedule, void (*done)(void *argument, int error), void *argument);

static inline int form_next_tag(struct comm *comm, enum coll_form form) {
    return tag_in(form == COLL_PERSISTENT ? TAGS_PERSISTENT : TAGS_COLLECTIVE,
                  collective_number(comm->collective_counts, form == COLL_BLOCKING));
}

/* A blocking call uses `storage`. */
static inline struct schedule *form_begin(struct schedule *storage, struct comm *comm, enum coll_form form) {
    struct schedule *schedule = form == COLL_BLOCKING ? storage : replay_new();
    schedule_init(schedule, comm, form_next_tag(comm, form), form != COLL_BLOCKING);
    if (unlikely(comm_is_inter(comm))) {
        schedule->remote_tag = schedule->tag;
        schedule->tag = form_next_tag(comm->local, form);
    }
    return schedule;
}

static inline int form_end(struct schedule *schedule, enum coll_form form, struct request **request) {
    if (form != COLL_BLOCKING)
        return replay_finish(schedule, form, request);
    if (unlikely(schedule->scratch))
        schedule_free_scratch(schedule);
    return schedule_result(schedule);
}
