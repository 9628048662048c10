/* The one path of all the standard's reads and writes: check, convert, find the place, move, count. A rank
 * whose own part of a collective call is bad still takes part, with no data, so that nobody waits for it. */
#include "base/memory.h"
#include "engine/progress/wait.h"
#include "io/move.h"
#include "object/error.h"
#include "object/tolerate.h"
#include "p2p/status.h"

#include <inttypes.h>
#include <stdlib.h>

struct file_operation {
    unsigned form;
    struct converted converted;
    int64_t position, etypes;
    struct move move;
    struct outcome outcome;
    bool is_delivered;
    struct request *request;
    struct worker_job job;
};

/* The ranks share the mode, so they need not tell each other. */
static int check_mode(const struct file *file, unsigned form) {
    if (!(form & ACCESS_SHARED_POINTER))
        TRY(file_check_seekable(file));
    if (form & ACCESS_WRITE)
        return file_check_writable(file);
    if (file->mode & MPI_MODE_WRONLY)
        return error_new(MPI_ERR_ACCESS, "\"%s\" was opened with MPI_MODE_WRONLY", file->name);
    return MPI_SUCCESS;
}

static int check_call(const struct file *file, unsigned form, bool is_empty) {
    int error = check_mode(file, form);
    if (error && is_empty && !(form & ACCESS_ALL)) {
        tolerate("the mode of \"%s\" does not allow this access, even of nothing", file->name);
        return MPI_SUCCESS;
    }
    if (form & ACCESS_ALL && file->split)
        tolerate("a split collective call on \"%s\" has begun, and must end first", file->name);
    return error;
}

static int count_etypes(struct file_operation *access) {
    const struct view *view = &access->move.file->view;
    int64_t bytes = access->converted.data.bytes;
    if (bytes && !view->tile->size && access->form & ACCESS_WRITE)
        return error_new(MPI_ERR_IO, "the view's filetype is empty, so %" PRId64 " bytes have nowhere to go",
                         bytes);
    if (!view->tile->size)
        return MPI_SUCCESS;
    if (bytes % view->unit)
        return error_new(MPI_ERR_TYPE,
                         "the data has %" PRId64 " bytes, which is no whole number of etypes of %" PRId64,
                         bytes, view->unit);
    access->etypes = bytes / view->unit;
    return MPI_SUCCESS;
}

/* Leaves `error`, or any that it finds, as the outcome's, and then nothing to move. */
static void access_prepare(struct file_operation *access, unsigned form, int64_t position, struct file *file,
                           const void *buffer, int64_t count, struct datatype *type, int error) {
    bool writes = form & ACCESS_WRITE;
    *access = (struct file_operation){.form = form,
                                      .converted = {.representation = file->view.representation,
                                                    .buffer = (void *)buffer,
                                                    .count = count,
                                                    .type = type,
                                                    .writes = writes},
                                      .move = {.file = file, .writes = writes},
                                      .outcome = OUTCOME_EMPTY};
    error = first_error(error, converted_start(&access->converted));
    if (!error)
        error = count_etypes(access);
    if (!error && position < 0)
        error = error_new(MPI_ERR_ARG, "offset is %" PRId64 ", but may not be negative", position);
    error = first_error(error, file_advance(file, form, access->etypes, error != MPI_SUCCESS, &position));
    if (!error)
        error = view_region(&file->view, position, access->etypes * file->view.unit, &access->move.region);
    if (!error && access->etypes)
        access->move.memory = access->converted.data;
    access->position = position;
    access->outcome.error = error;
}

static void access_move(struct file_operation *access, bool is_collective) {
    int outer_failure = device_swap_failure(MPI_SUCCESS);
    int error = is_collective ? move_collective(&access->move) : move_independent(&access->move);
    error = first_error(device_swap_failure(outer_failure), error);
    access->outcome.error = first_error(access->outcome.error, error);
}

static void access_deliver(struct file_operation *access) {
    if (access->is_delivered)
        return;
    access->is_delivered = true;
    access->outcome.bytes = access->move.memory.position;
    access->outcome.error =
        first_error(access->outcome.error, converted_deliver(&access->converted, &access->outcome.bytes));
}

/* Leaves this rank's pointer after the last etype that was reached, unless it has been moved again. */
static void take_back_unmoved(const struct file_operation *access) {
    struct file *file = access->move.file;
    int64_t moved = access->move.memory.position, unit = file->view.unit;
    if (!(access->form & ACCESS_OWN_POINTER) || moved == access->etypes * unit)
        return;
    int64_t expected = (int64_t)((uint64_t)access->position + (uint64_t)access->etypes);
    atomic_compare_exchange_strong(&file->pointer, &expected,
                                   access->position + (moved ? (moved - 1) / unit + 1 : 0));
}

static int access_now(struct file_operation *access, MPI_Status *status) {
    struct file *file = access->move.file;
    if (access->form & ACCESS_ALL)
        worker_drain(&file->collective_worker, file->comm->context->lane);
    access_move(access, access->form & ACCESS_ALL);
    access_deliver(access);
    take_back_unmoved(access);
    converted_end(&access->converted);
    status_fill(status, &access->outcome);
    return access->outcome.error;
}

int file_access(unsigned form, int64_t offset, struct file *file, const void *buffer, int64_t count,
                struct datatype *type, MPI_Status *status) {
    struct file_operation access;
    status_fill(status, &OUTCOME_EMPTY);
    TRY(check_call(file, form, !count || !type->size));
    access_prepare(&access, form, offset, file, buffer, count, type, MPI_SUCCESS);
    return access_now(&access, status);
}

static void access_finish(void *argument, int error) {
    struct file_operation *access = argument;
    access->outcome.error = first_error(access->outcome.error, error);
    if (!access->converted.representation->extent)
        access_deliver(access);
    request_finish(access->request, access->outcome.error);
}

static void access_run(struct worker_job *job) {
    struct file_operation *access = container_of(job, struct file_operation, job);
    access_move(access, access->form & ACCESS_ALL);
    access_finish(access, MPI_SUCCESS);
}

static int access_query(struct request *request, MPI_Status *status) {
    struct file_operation *access = request->state;
    access_deliver(access);
    status_fill(status, &access->outcome);
    return access->outcome.error;
}

static int access_destroy(struct request *request) {
    struct file_operation *access = request->state;
    access_deliver(access);
    converted_end(&access->converted);
    object_release(&access->move.file->object);
    free(access);
    return MPI_SUCCESS;
}

/* An access that has started runs to its end. */
static int access_cancel(struct request *request) {
    (void)request;
    return MPI_SUCCESS;
}

static const struct request_class independent_class = {
    .name = "a file access", .cancel = access_cancel, .query = access_query, .destroy = access_destroy};
static const struct request_class collective_class = {
    .name = "a collective file access", .collective = true, .query = access_query, .destroy = access_destroy};

/* Takes over the access, which is prepared. */
static struct request *access_start(struct file_operation *access) {
    struct file *file = access->move.file;
    bool is_collective = access->form & ACCESS_ALL;
    struct worker *worker = is_collective ? &file->collective_worker : &file->independent_worker;
    struct request *request = access->request = request_new(
        file->comm->context->lane, NULL, is_collective ? &collective_class : &independent_class, access);
    object_retain(&file->object);
    request->owner = &file->object;
    access->job.run = access_run;
    if (worker_start(worker)) {
        worker_submit(worker, &access->job);
    } else if (is_collective && move_may_exchange(&access->move)) {
        /* With no thread, the caller moves its own bytes now: the other ranks may start much later. */
        access_move(access, false);
        move_decline_exchange(file, access_finish, access);
    } else {
        access_run(&access->job);
    }
    return request;
}

int file_start(unsigned form, int64_t offset, struct file *file, const void *buffer, int64_t count,
               struct datatype *type, struct request **request) {
    struct file_operation access;
    TRY(check_call(file, form, !count || !type->size));
    access_prepare(&access, form, offset, file, buffer, count, type, MPI_SUCCESS);
    int error = access.outcome.error;
    if (error)
        take_back_unmoved(&access);
    if (error && !(form & ACCESS_ALL)) {
        converted_end(&access.converted);
        return error;
    }
    *request = access_start(memory_copy(&access, sizeof access));
    return MPI_SUCCESS;
}

int file_abandon_access(unsigned form, struct file *file, enum coll_form call, int error) {
    struct file_operation access;
    if (!(form & ACCESS_ALL) || check_mode(file, form) != MPI_SUCCESS)
        return error;
    access_prepare(&access, form, 0, file, NULL, 0, datatype_byte, error);
    if (call != COLL_BLOCKING)
        request_free(access_start(memory_copy(&access, sizeof access)));
    else
        access_now(&access, NULL);
    return error;
}

int file_begin(unsigned form, int64_t offset, struct file *file, const void *buffer, int64_t count,
               struct datatype *type) {
    if (file->split)
        return file_abandon_access(
            form, file, COLL_NONBLOCKING,
            error_new(MPI_ERR_IO, "a split collective call on \"%s\" has begun, and must end first",
                      file->name));
    TRY(file_start(form, offset, file, buffer, count, type, &file->split));
    file->split_form = form;
    return MPI_SUCCESS;
}

int file_end(unsigned form, struct file *file, MPI_Status *status) {
    struct request *request = file->split;
    if (!request)
        return error_new(MPI_ERR_IO, "no split collective call on \"%s\" has begun", file->name);
    if (form != file->split_form)
        tolerate("the split collective call that has begun on \"%s\" is another one", file->name);
    wait_for_request(request);
    int error = access_query(request, status);
    if (!error)
        take_back_unmoved(request->state);
    file->split = NULL;
    request_free(request);
    return error;
}
