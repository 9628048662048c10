/* The point-to-point chapter, on objects. */
#pragma once

#include "comm/comm.h"
#include "comm/session.h"

/* A ready send is a standard one. */
enum send_mode { SEND_STANDARD, SEND_SYNCHRONOUS, SEND_BUFFERED };

/* messages.c */

int p2p_send(const void *buffer, int64_t count, struct datatype *type, int destination, int tag,
             struct comm *comm, enum send_mode mode);
int p2p_isend(const void *buffer, int64_t count, struct datatype *type, int destination, int tag,
              struct comm *comm, enum send_mode mode, struct request **request);
int p2p_recv(void *buffer, int64_t count, struct datatype *type, int source, int tag, struct comm *comm,
             MPI_Status *status);
int p2p_irecv(void *buffer, int64_t count, struct datatype *type, int source, int tag, struct comm *comm,
              struct request **request);

/* One that is done, and reports MPI_PROC_NULL. `comm` may be NULL. */
struct request *p2p_proc_null_request(struct comm *comm);

/* persistent.c */

int p2p_send_init(const void *buffer, int64_t count, struct datatype *type, int destination, int tag,
                  struct comm *comm, enum send_mode mode, struct request **request);
int p2p_recv_init(void *buffer, int64_t count, struct datatype *type, int source, int tag, struct comm *comm,
                  struct request **request);
int p2p_sendrecv(const void *send_buffer, int64_t send_count, struct datatype *send_type, int destination,
                 int send_tag, void *receive_buffer, int64_t receive_count, struct datatype *receive_type,
                 int source, int receive_tag, struct comm *comm, MPI_Status *status);
int p2p_isendrecv(const void *send_buffer, int64_t send_count, struct datatype *send_type, int destination,
                  int send_tag, void *receive_buffer, int64_t receive_count, struct datatype *receive_type,
                  int source, int receive_tag, struct comm *comm, struct request **request);
int p2p_sendrecv_replace(void *buffer, int64_t count, struct datatype *type, int destination, int send_tag,
                         int source, int receive_tag, struct comm *comm, MPI_Status *status);
int p2p_isendrecv_replace(void *buffer, int64_t count, struct datatype *type, int destination, int send_tag,
                          int source, int receive_tag, struct comm *comm, struct request **request);

/* probe.c. The matched receives null the handle themselves, even when they fail. */

int p2p_probe(int source, int tag, struct comm *comm, MPI_Status *status);
int p2p_iprobe(int source, int tag, struct comm *comm, int *flag, MPI_Status *status);
int p2p_mprobe(int source, int tag, struct comm *comm, MPI_Message *message, MPI_Status *status);
int p2p_improbe(int source, int tag, struct comm *comm, int *flag, MPI_Message *message, MPI_Status *status);
int p2p_mrecv(void *buffer, int64_t count, struct datatype *type, MPI_Message *message, MPI_Status *status);
int p2p_imrecv(void *buffer, int64_t count, struct datatype *type, MPI_Message *message,
               struct request **request);

/* requests.c. These check the handles themselves. */

int p2p_wait(MPI_Request *handle, MPI_Status *status);
int p2p_waitany(int count, MPI_Request *handles, int *index, MPI_Status *status);
int p2p_waitall(int count, MPI_Request *handles, MPI_Status *statuses);
int p2p_waitsome(int count, MPI_Request *handles, int *done_count, int *indices, MPI_Status *statuses);
int p2p_test(MPI_Request *handle, int *flag, MPI_Status *status);
int p2p_testany(int count, MPI_Request *handles, int *index, int *flag, MPI_Status *status);
int p2p_testall(int count, MPI_Request *handles, int *flag, MPI_Status *statuses);
int p2p_testsome(int count, MPI_Request *handles, int *done_count, int *indices, MPI_Status *statuses);
int p2p_request_get_status(MPI_Request handle, int *flag, MPI_Status *status);
int p2p_request_get_status_any(int count, const MPI_Request *handles, int *index, int *flag,
                               MPI_Status *status);
int p2p_request_get_status_all(int count, const MPI_Request *handles, int *flag, MPI_Status *statuses);
int p2p_request_get_status_some(int count, const MPI_Request *handles, int *done_count, int *indices,
                                MPI_Status *statuses);

/* control.c. These check the handles themselves. */

int p2p_start(const MPI_Request *handle);
int p2p_startall(int count, const MPI_Request *handles);
int p2p_cancel(const MPI_Request *handle);
int p2p_request_free(MPI_Request *handle);

/* The error for a handle that names no request. `index` is its place in an array, or -1. */
COLD int p2p_bad_request(MPI_Request handle, int index);

/* status.c */

int p2p_test_cancelled(const MPI_Status *status, int *flag);
int p2p_status_set_cancelled(MPI_Status *status, int flag);
int p2p_status_get_source(const MPI_Status *status, int *source);
int p2p_status_set_source(MPI_Status *status, int source);
int p2p_status_get_tag(const MPI_Status *status, int *tag);
int p2p_status_set_tag(MPI_Status *status, int tag);
int p2p_status_get_error(const MPI_Status *status, int *error);
int p2p_status_set_error(MPI_Status *status, int error);

/* buffered.c */

/* Copies the message and sends the copy. Cancelling `stand_in`, which may be NULL, cancels the message. */
int buffered_send(struct comm *comm, const struct envelope *envelope, struct cursor data,
                  struct request *stand_in);

int buffered_attach(void *memory, int64_t bytes);
int buffered_detach(void *memory_address, int64_t *bytes);
int buffered_flush(void);
int buffered_iflush(struct request **request);
int buffered_comm_attach(struct comm *comm, void *memory, int64_t bytes);
int buffered_comm_detach(struct comm *comm, void *memory_address, int64_t *bytes);
int buffered_comm_flush(struct comm *comm);
int buffered_comm_iflush(struct comm *comm, struct request **request);
int buffered_session_attach(struct session *session, void *memory, int64_t bytes);
int buffered_session_detach(struct session *session, void *memory_address, int64_t *bytes);
int buffered_session_flush(struct session *session);
int buffered_session_iflush(struct session *session, struct request **request);
