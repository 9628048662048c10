/* The host's side of stream-ordered calls.
 *
 * The CUDA stream itself copies device buffers to and from pinned memory, and tells of its progress through
 * callbacks. A task on the MPIX_Stream's lane, which a progress thread runs, communicates on that host
 * memory, and opens a gate that the CUDA stream waits at.
 *
 * So no callback waits, since the driver may run those of all streams on one thread. And nothing that a gate
 * depends on calls the driver, where any call may wait for the stream that stands at the gate. */
#pragma once

#include "comm/comm.h"
#include "datatype/device_copy.h"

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
struct queue_step {
    struct device_callback callback;
    struct list in_steps;
    struct stream_queue *queue;
    void (*run)(struct queue_step *);
};

/* A buffer, and what the operation uses in its place. */
struct host_copy {
    struct device_cursor user; /* no device if the buffer is used as it is */
    char *pinned;
    unsigned layout;
};

/* The state of the request that the user sees. */
struct queued_operation {
    struct queue_step start;
    struct list in_running;
    struct request *request, *inner; /* the inner one is persistent, and does the work */
    struct datatype *type;
    struct host_copy result;
    bool is_awaited; /* by the CUDA stream, which then delivers the result */
    struct device_block *blocks;
};

struct gate {
    struct queue_step watch, retire;
    struct list in_gates;
    _Atomic uint32_t *is_open;
    struct device_block *blocks;
    MPI_Status *statuses;
    int count;
    struct request *requests[]; /* some may be NULL */
};

/* Begins a call's work on the CUDA stream. Also returns an error that no status has reported. */
int queue_enter(struct stream *stream, struct device_work *work);

/* Waits until the CUDA stream has passed all steps, and ends the progress thread. Returns as above. */
int queue_close(struct stream_queue *queue);

/* Has the operation start once the CUDA stream has done the work so far. If the work fails, it never does. */
void queue_add_operation(struct stream_queue *queue, struct device_work *work,
                         struct queued_operation *operation);

/* Holds the CUDA stream until the gate's requests are done. */
void queue_add_gate(struct stream_queue *queue, struct device_work *work, struct gate *gate);

/* Ends the work. The gate and its requests are freed once the CUDA stream is through, even if that fails. */
void queue_retire_gate(struct stream_queue *queue, struct device_work *work, struct gate *gate);
