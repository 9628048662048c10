/* Stream-ordered calls: each takes its place among the work of the CUDA stream that the communicator's
 * MPIX_Stream was made from, and returns at once. */
#pragma once

#include "coll/coll.h"

/* Without `request`, the stream also waits for the operation. */
int enqueue_send(const void *buffer, int64_t count, struct datatype *type, int destination, int tag,
                 struct comm *comm, struct request **request);
int enqueue_receive(void *buffer, int64_t count, struct datatype *type, int source, int tag,
                    struct comm *comm, MPI_Status *status, struct request **request);
int enqueue_allreduce(const void *send, void *receive, int64_t count, struct datatype *type, struct op *op,
                      struct comm *comm);
int enqueue_wait_all(int count, MPI_Request *handles, MPI_Status *statuses);

/* MPIX_Stream_free, of any stream. First waits until the CUDA stream has passed what was enqueued. */
int enqueue_free_stream(struct stream *stream);
