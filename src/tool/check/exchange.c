#include "tool/check/exchange.h"

#include "base/memory.h"

#include <stdlib.h>

static enum task_result conclude(struct task *task) {
    struct errand *errand = container_of(task, struct errand, task);
    struct request *request = errand->request;
    if (errand->finish)
        errand->finish(errand);
    free(errand);
    request_finish_and_reap(request, MPI_SUCCESS);
    return TASK_DONE;
}

struct errand *errand_new(struct comm *comm, size_t bytes, void (*finish)(struct errand *)) {
    struct errand *errand = memory_alloc(sizeof *errand + bytes);
    errand->task.run = conclude;
    errand->request = request_new(comm->context->lane, comm->context, NULL, NULL);
    errand->comm = comm;
    errand->finish = finish;
    completion_open(&errand->completion, &errand->task);
    return errand;
}

void errand_run(struct errand *errand, bool waits) {
    struct request *request = errand->request;
    if (completion_seal(&errand->completion, request->lane))
        conclude(&errand->task);
    if (waits)
        request_wait_and_free(request, NULL);
    else
        request_free(request);
}
