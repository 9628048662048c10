/* Runs recorded schedules inside progress: nonblocking and persistent collectives. */
#include "base/memory.h"
#include "coll/form.h"

#include <stdlib.h>

struct replay {
    struct schedule schedule;
    struct schedule_mark recorded;
    struct request *request;
    void (*done)(void *argument, int error);
    void *argument;
};

static struct replay *replay_of(struct schedule *schedule) {
    return container_of(schedule, struct replay, schedule);
}

struct schedule *replay_new(void) {
    struct replay *replay = memory_alloc(sizeof *replay);
    replay->done = NULL;
    return &replay->schedule;
}

static void replay_free(struct replay *replay) {
    schedule_free_scratch(&replay->schedule);
    free(replay);
}

static inline void visit_type(struct datatype *type, void (*visit)(struct object *)) {
    if (type)
        visit(&type->object);
}

/* The user may free these while the request lives. */
ALWAYS_INLINE void visit_objects(const struct schedule *schedule, void (*visit)(struct object *)) {
    for (const struct step *step = schedule->steps; step != schedule->steps + schedule->step_count; step++) {
        if (step->kind == STEP_SEND || step->kind == STEP_RECEIVE) {
            visit_type(step->transfer.data.type, visit);
        } else if (step->kind == STEP_COPY) {
            visit_type(step->copy.to.type, visit);
            visit_type(step->copy.from.type, visit);
        } else if (step->kind == STEP_KEEP) {
            visit_type(step->kept, visit);
        }
    }
    visit_type(schedule->type, visit);
    if (schedule->op)
        visit(&schedule->op->object);
}

static void conclude(struct replay *replay) {
    struct request *request = replay->request;
    int error = schedule_result(&replay->schedule);
    if (!replay->done) {
        request->outcome = OUTCOME_EMPTY;
        request_finish(request, error);
        return;
    }
    replay->done(replay->argument, error);
    request_finish(request, MPI_SUCCESS);
    request_free(request);
}

/* Once the latch is sealed with transfers pending, another thread may be running the rest. */
static void advance(struct replay *replay) {
    struct schedule *schedule = &replay->schedule;
    for (const struct step *step; (step = schedule_next(schedule));) {
        if (step->kind != STEP_WAIT)
            schedule_run_step(schedule, step);
        else if (schedule_seal(schedule))
            schedule_fail(schedule, schedule->latch.error);
        else
            return;
    }
    conclude(replay);
}

static enum task_result resume(struct task *task) {
    struct schedule *schedule = container_of(task, struct schedule, task);
    schedule_fail(schedule, schedule->latch.error);
    advance(replay_of(schedule));
    return TASK_DONE;
}

static int start(struct request *request) {
    struct replay *replay = request->state;
    schedule_return_to(&replay->schedule, &replay->recorded);
    schedule_rewind(&replay->schedule);
    advance(replay);
    return MPI_SUCCESS;
}

static int destroy(struct request *request) {
    struct replay *replay = request->state;
    visit_objects(&replay->schedule, object_release);
    replay_free(replay);
    return MPI_SUCCESS;
}

static const struct request_class nonblocking_class = {
    .name = "a nonblocking collective", .collective = true, .destroy = destroy};

static const struct request_class persistent_class = {.name = "a persistent collective",
                                                      .persistent = true,
                                                      .collective = true,
                                                      .start = start,
                                                      .destroy = destroy};

int replay_finish(struct schedule *schedule, enum coll_form form, struct request **request) {
    struct replay *replay = replay_of(schedule);
    struct context *context = schedule->comm->context;
    int error = schedule->error;
    if (unlikely(error)) {
        replay_free(replay);
        return error;
    }
    visit_objects(schedule, object_retain);
    replay->recorded = schedule_mark(schedule);
    schedule->task.run = resume;
    *request = replay->request = request_new(
        context->lane, context, form == COLL_PERSISTENT ? &persistent_class : &nonblocking_class, replay);
    return form == COLL_PERSISTENT ? MPI_SUCCESS : start(*request);
}

void replay_then(struct schedule *schedule, void (*done)(void *argument, int error), void *argument) {
    struct request *request;
    replay_of(schedule)->done = done;
    replay_of(schedule)->argument = argument;
    int error = replay_finish(schedule, COLL_NONBLOCKING, &request);
    if (error)
        done(argument, error);
}
