/* The two ways in which the user gives up a communicator. */
#include "derive/derive.h"
#include "object/error.h"
#include "p2p/p2p.h"

/* The buffer stays attached, for persistent sends, but nobody can detach it later. */
int comm_free(struct comm *comm) {
    TRY(attributes_delete_all(&comm->object, &comm->attributes));
    if (comm->send_buffer)
        TRY(buffered_comm_flush(comm));
    comm_leave_session(comm);
    comm_release(comm);
    return MPI_SUCCESS;
}

/* Once all have arrived, every receive is complete, so no process needs another any more. */
int comm_disconnect(struct comm *comm) {
    TRY(attributes_delete_all(&comm->object, &comm->attributes));
    int error = coll_wait_for_all(comm);
    if (error && error_class_of(error) != MPIX_ERR_PROC_FAILED) /* the dead need nothing either */
        return error;
    return comm_free(comm);
}
