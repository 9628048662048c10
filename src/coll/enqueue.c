/* The CUDA stream itself copies device buffers to and from pinned memory, and tells of its progress through
 * callbacks. A task on the MPIX_Stream's lane, which a progress thread runs, communicates on that host
 * memory, and opens a gate that the CUDA stream waits at.
 *
 * So no callback waits, since the driver may run those of all streams on one thread. And nothing that a gate
 * depends on calls the driver, where any call may wait for the stream that stands at the gate. */
#include "coll/enqueue.h"

#include "base/memory.h"
#include "datatype/located.h"
#include "engine/wait.h"
#include "object/errhandler.h"
#include "object/error.h"
#include "object/finalize.h"
#include "p2p/p2p.h"
#include "p2p/progress_thread.h"
#include "p2p/status.h"

#include <stdlib.h>

struct stream_queue {
    struct task task;
    struct stream *stream;
    struct list in_served; /* linked to itself while it has no progress thread */
    _Atomic int steps_due, error;
    struct list running, gates; /* the task's own */
    struct mutex lock;
    struct list steps;
    bool is_posted;
};

/* Something for the task to do, once the CUDA stream has come that far. */
struct step {
    struct device_callback callback;
    struct list in_steps;
    struct stream_queue *queue;
    void (*run)(struct step *);
};

/* A buffer, and what the operation uses in its place. */
struct stand_in {
    struct located user; /* no device if the buffer is used as it is */
    char *pinned;
    unsigned layout;
};

/* The state of the request that the user sees. */
struct operation {
    struct step start;
    struct list in_running;
    struct request *request, *inner; /* the inner one is persistent, and does the work */
    struct datatype *type;
    struct stand_in result;
    bool is_awaited; /* by the CUDA stream, which then delivers the result */
    struct device_block *blocks;
};

struct gate {
    struct step watch, retire;
    struct list in_gates;
    _Atomic uint32_t *is_open;
    struct device_block *blocks;
    MPI_Status *statuses;
    int count;
    struct request *requests[]; /* some may be NULL */
};

static struct mutex served_lock;
static struct list served = LIST_INITIALIZER(served);

static void step_arrive(struct device_callback *callback) {
    struct step *step = container_of(callback, struct step, callback);
    struct stream_queue *queue = step->queue;
    mutex_lock(&queue->lock);
    list_append(&queue->steps, &step->in_steps);
    bool posts = !queue->is_posted;
    queue->is_posted = true;
    if (posts)
        stream_retain(queue->stream);
    mutex_unlock(&queue->lock);
    if (posts)
        task_post(queue->stream->lane, &queue->task);
    else
        wake_own_waiters();
}

static struct device_callback *step_prepare(struct step *step, struct stream_queue *queue,
                                            void (*run)(struct step *)) {
    *step = (struct step){.callback.run = step_arrive, .queue = queue, .run = run};
    atomic_fetch_add(&queue->steps_due, 1);
    return &step->callback;
}

static void keep_error(struct stream_queue *queue, int error) {
    atomic_compare_exchange_strong(&queue->error, &(int){MPI_SUCCESS}, error);
}

static int stream_failure(void) {
    return error_new(MPI_ERR_OTHER,
                     "earlier work on the CUDA stream has failed, so the driver has dropped the rest");
}

static void operation_start(struct step *step) {
    struct operation *operation = container_of(step, struct operation, start);
    if (step->callback.has_failed) {
        request_finish(operation->request, stream_failure());
        return;
    }
    request_activate(operation->inner);
    int error = operation->inner->class->start(operation->inner);
    if (error)
        request_finish(operation->inner, error);
    list_append(&step->queue->running, &operation->in_running);
}

static void finish_operations(struct stream_queue *queue) {
    list_each_safe (node, &queue->running) {
        struct operation *operation = container_of(node, struct operation, in_running);
        if (!request_is_done(operation->inner))
            continue;
        list_remove(node);
        operation->request->outcome = operation->inner->outcome;
        request_finish(operation->request, operation->inner->outcome.error);
    }
}

static void gate_try(struct gate *gate) {
    for (int i = 0; i < gate->count; i++)
        if (gate->requests[i] && !request_is_done(gate->requests[i]))
            return;
    for (int i = 0; i < gate->count; i++) {
        const struct outcome *outcome = gate->requests[i] ? &gate->requests[i]->outcome : &OUTCOME_EMPTY;
        if (gate->statuses) {
            status_fill(&gate->statuses[i], outcome);
            gate->statuses[i].MPI_ERROR = outcome->error;
        } else {
            keep_error(gate->watch.queue, outcome->error);
        }
    }
    list_leave(&gate->in_gates);
    store_release(gate->is_open, 1);
}

static void gate_watch(struct step *step) {
    list_append(&step->queue->gates, &container_of(step, struct gate, watch)->in_gates);
}

static void gate_retire(struct step *step) {
    struct gate *gate = container_of(step, struct gate, retire);
    if (step->callback.has_failed)
        keep_error(step->queue, stream_failure());
    list_remove(&gate->in_gates);
    for (int i = 0; i < gate->count; i++)
        if (gate->requests[i])
            request_free(gate->requests[i]);
    device_blocks_give(gate->blocks);
    free(gate);
}

static enum task_result queue_run(struct task *task) {
    struct stream_queue *queue = container_of(task, struct stream_queue, task);
    struct list steps;
    mutex_lock(&queue->lock);
    list_move_all(&queue->steps, &steps);
    mutex_unlock(&queue->lock);
    list_each_safe (node, &steps) {
        struct step *step = container_of(node, struct step, in_steps);
        step->run(step);
        if (atomic_fetch_sub(&queue->steps_due, 1) == 1)
            wake_own_waiters();
    }
    finish_operations(queue);
    list_each_safe (node, &queue->gates)
        gate_try(container_of(node, struct gate, in_gates));
    mutex_lock(&queue->lock);
    bool has_steps = !list_is_empty(&queue->steps);
    bool goes_on = queue->is_posted = has_steps || !list_is_empty(&queue->running);
    mutex_unlock(&queue->lock);
    if (goes_on)
        return has_steps ? TASK_BUSY : TASK_WATCH;
    stream_release(queue->stream);
    return TASK_DONE;
}

static bool no_step_is_due(void *queue) {
    return atomic_load(&((struct stream_queue *)queue)->steps_due) == 0;
}

/* The progress thread holds the stream. */
static void queue_stop(struct stream_queue *queue) {
    mutex_lock(&served_lock);
    bool is_served = !list_is_empty(&queue->in_served);
    list_leave(&queue->in_served);
    mutex_unlock(&served_lock);
    if (!is_served)
        return;
    struct stream *stream = stream_retain(queue->stream);
    wait_until(stream->lane, no_step_is_due, queue, NULL);
    progress_thread_stop(stream);
    progress_lane(stream->lane); /* lets the task end */
    stream_release(stream);
}

static void stop_all_queues(void) {
    while (!list_is_empty(&served))
        queue_stop(container_of(served.next, struct stream_queue, in_served));
}

static struct stream_queue *queue_new(struct stream *stream) {
    struct stream_queue *queue = memory_zeroed(1, sizeof *queue);
    queue->task.run = queue_run;
    queue->stream = stream;
    list_init(&queue->in_served);
    list_init(&queue->running);
    list_init(&queue->gates);
    list_init(&queue->steps);
    return queue;
}

/* Begins a call's work on the CUDA stream. Also returns an error that no status has reported. */
static int queue_enter(struct stream *stream, struct device_work *work) {
    static struct finalize_hook hook = {.stage = FINALIZE_FIRST, .run = stop_all_queues};
    if (!stream || !stream->device)
        return error_new(MPI_ERR_COMM,
                         "the communicator has no CUDA stream; make it with MPIX_Stream_comm_create, "
                         "from an MPIX_Stream whose info has the type cudaStream_t");
    threads_enable();
    finalize_hook_add(&hook);
    mutex_lock(&served_lock);
    if (!stream->queue)
        stream->queue = queue_new(stream);
    int error = atomic_exchange(&stream->queue->error, MPI_SUCCESS);
    if (!error && list_is_empty(&stream->queue->in_served) && !(error = progress_thread_start(stream)))
        list_append(&served, &stream->queue->in_served);
    mutex_unlock(&served_lock);
    device_work_begin_on(work, stream->device, stream->device_stream);
    return first_error(error, work->error);
}

int enqueue_free_stream(struct stream *stream) {
    if (stream->queue) {
        queue_stop(stream->queue);
        TRY(atomic_exchange(&stream->queue->error, MPI_SUCCESS));
    }
    return stream_free(stream);
}

static void stand_in_move(struct device_work *work, const struct stand_in *stand_in, unsigned move) {
    const struct cursor *user = &stand_in->user.cursor;
    if (stand_in->user.device)
        device_work_move(work, user, stand_in->pinned, user->bytes, move | stand_in->layout);
}

/* Returns the buffer for the operation to use. */
static void *stand_in_make(struct device_work *work, struct stand_in *stand_in, const void *buffer,
                           int64_t count, struct datatype *type, unsigned layout) {
    *stand_in = (struct stand_in){locate_unknown(cursor_of(buffer, count, type)), NULL, layout};
    const struct cursor *user = &stand_in->user.cursor;
    if (!stand_in->user.device)
        return (void *)buffer;
    if (user->type && stand_in->user.device != work->device && !work->error)
        work->error =
            error_new(MPI_ERR_BUFFER, "the buffer has gaps, and is not in the CUDA stream's context");
    struct span room = layout ? datatype_room(type, count) : (struct span){0, user->bytes};
    char *copy = address_add(device_work_memory(work, MEMORY_PINNED, room.bytes), -room.low);
    stand_in->pinned = layout ? address_add(copy, (intptr_t)user->base - (intptr_t)buffer) : copy;
    return copy;
}

/* For a request that MPI_Wait or its kin completes. */
static int operation_query(struct request *request, MPI_Status *status) {
    struct operation *operation = request->state;
    struct located user = operation->result.user;
    status_fill(status, &request->outcome);
    operation->result.user.device = NULL;
    if (!user.device || operation->is_awaited)
        return MPI_SUCCESS;
    int64_t bytes = request->outcome.bytes;
    return located_copy(user, (struct located){cursor_of_bytes(operation->result.pinned, bytes), NULL},
                        bytes);
}

static int operation_destroy(struct request *request) {
    struct operation *operation = request->state;
    int error = operation_query(request, NULL);
    request_free(operation->inner);
    object_release(&operation->type->object);
    device_blocks_give(operation->blocks);
    free(operation);
    return error;
}

static const struct request_class operation_class = {
    .name = "a stream-ordered operation", .query = operation_query, .destroy = operation_destroy};

/* Takes over the requests, even if it fails. */
static int await(struct device_work *work, struct stream_queue *queue, struct gate *gate) {
    list_init(&gate->in_gates);
    if ((gate->is_open = device_work_memory(work, MEMORY_PINNED, sizeof *gate->is_open))) {
        atomic_store(gate->is_open, 0);
        step_arrive(step_prepare(&gate->watch, queue, gate_watch));
        device_work_hold(work, gate->is_open);
    }
    for (int i = 0; i < gate->count; i++) {
        if (!gate->requests[i])
            continue;
        struct operation *operation = gate->requests[i]->state;
        operation->is_awaited = true;
        stand_in_move(work, &operation->result, MOVE_UNPACK);
    }
    gate->blocks = work->blocks;
    device_work_call(work, step_prepare(&gate->retire, queue, gate_retire));
    if (work->error) {
        device_work_wait(work);
        step_arrive(&gate->retire.callback);
    }
    return work->error;
}

static struct gate *gate_new(int count, MPI_Status *statuses) {
    struct gate *gate = memory_zeroed(1, sizeof *gate + (size_t)count * sizeof(struct request *));
    gate->count = count;
    gate->statuses = statuses;
    return gate;
}

/* `plan` has the inner request, unless the work has failed. */
static int submit(struct device_work *work, struct operation plan, struct comm *comm, MPI_Status *status,
                  struct request **request) {
    if (work->error) {
        device_work_end(work);
        return work->error;
    }
    struct stream_queue *queue = comm->stream->queue;
    struct operation *operation = memory_copy(&plan, sizeof plan);
    struct request *made = request_new(comm->context->lane, comm->context, &operation_class, operation);
    object_retain(&plan.type->object);
    operation->request = made;
    operation->blocks = work->blocks;
    device_work_call(work, step_prepare(&operation->start, queue, operation_start));
    if (work->error) {
        device_work_wait(work);
        atomic_fetch_sub(&queue->steps_due, 1);
        request_finish(made, MPI_SUCCESS);
        request_free(made);
        return work->error;
    }
    if (request) {
        *request = made;
        return MPI_SUCCESS;
    }
    struct gate *gate = gate_new(1, status);
    gate->requests[0] = made;
    device_work_begin_on(work, work->device, work->stream);
    return await(work, queue, gate);
}

/* The buffer goes to the host for a receive too: the whole of it comes back, whatever the message's length.
 */
static int enqueue_message(bool receives, const void *buffer, int64_t count, struct datatype *type, int rank,
                           int tag, struct comm *comm, MPI_Status *status, struct request **request) {
    struct device_work work;
    struct operation plan = {.type = type};
    struct stand_in data;
    TRY(queue_enter(comm->stream, &work));
    void *host = stand_in_make(&work, &data, buffer, rank == MPI_PROC_NULL ? 0 : count, type, 0);
    stand_in_move(&work, &data, MOVE_PACK);
    if (data.user.device) {
        count *= type->size;
        type = datatype_byte;
    }
    if (receives)
        plan.result = data;
    if (!work.error)
        work.error = receives ? p2p_recv_init(host, count, type, rank, tag, comm, &plan.inner)
                              : p2p_send_init(host, count, type, rank, tag, comm, SEND_STANDARD, &plan.inner);
    return submit(&work, plan, comm, status, request);
}

int enqueue_send(const void *buffer, int64_t count, struct datatype *type, int destination, int tag,
                 struct comm *comm, struct request **request) {
    return enqueue_message(false, buffer, count, type, destination, tag, comm, NULL, request);
}

int enqueue_receive(void *buffer, int64_t count, struct datatype *type, int source, int tag,
                    struct comm *comm, MPI_Status *status, struct request **request) {
    return enqueue_message(true, buffer, count, type, source, tag, comm, status, request);
}

/* Made now, so that it has its place among the communicator's collectives by the order of the calls. */
int enqueue_allreduce(const void *send, void *receive, int64_t count, struct datatype *type, struct op *op,
                      struct comm *comm) {
    struct device_work work;
    struct operation plan = {.type = type};
    TRY(queue_enter(comm->stream, &work));
    void *out = stand_in_make(&work, &plan.result, receive, count, type, MOVE_KEEP_LAYOUT);
    struct stand_in given = plan.result;
    const void *in = send == MPI_IN_PLACE ? send
                     : send == receive    ? out
                                          : stand_in_make(&work, &given, send, count, type, MOVE_KEEP_LAYOUT);
    stand_in_move(&work, &given, MOVE_PACK);
    if (!work.error)
        work.error = coll_allreduce(in, out, count, type, op, comm, COLL_PERSISTENT, &plan.inner);
    return submit(&work, plan, comm, NULL, NULL);
}

static int refuse(const struct request *request, int index, const char *reason) {
    if (request_owner(request))
        errhandler_redirect(request_owner(request));
    return error_new(MPI_ERR_REQUEST, "request %d %s", index, reason);
}

static int gate_fill(struct gate *gate, const MPI_Request *handles, struct stream_queue **queue) {
    for (int i = 0; i < gate->count; i++) {
        struct request *request = request_from_handle(handles[i]);
        if (handles[i] == MPI_REQUEST_NULL)
            continue;
        if (!request || request->abandoned)
            return p2p_bad_request(handles[i], i);
        struct operation *operation = request->class == &operation_class ? request->state : NULL;
        if (!operation)
            return refuse(request, i, "is not from MPIX_Isend_enqueue or MPIX_Irecv_enqueue");
        if (operation->is_awaited)
            return refuse(request, i, "has been given to a stream-ordered wait already");
        if (*queue && *queue != operation->start.queue)
            return refuse(request, i, "is on another stream than those before it");
        *queue = operation->start.queue;
        operation->is_awaited = true;
        gate->requests[i] = request;
    }
    return MPI_SUCCESS;
}

int enqueue_wait_all(int count, MPI_Request *handles, MPI_Status *statuses) {
    struct gate *gate = gate_new(count, statuses);
    struct stream_queue *queue = NULL;
    struct device_work work;
    int error = gate_fill(gate, handles, &queue);
    if (!error && queue && !(error = queue_enter(queue->stream, &work))) {
        for (int i = 0; i < count; i++)
            handles[i] = MPI_REQUEST_NULL;
        return await(&work, queue, gate);
    }
    for (int i = 0; i < count; i++) {
        if (gate->requests[i])
            ((struct operation *)gate->requests[i]->state)->is_awaited = false;
        if (!error && statuses)
            status_fill_empty(&statuses[i]);
    }
    free(gate);
    return error;
}
