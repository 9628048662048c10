/* The neighbourhood collectives. Edges between the same two ranks match in the order that they are listed.
 * Empty blocks travel too, or one that only its sender takes for empty would shift that order. */
#include "coll/calls/arguments.h"
#include "coll/calls/form.h"
#include "coll/calls/staging.h"

/* In a periodic dimension of length 1 or 2 both neighbours are one rank, and what it sent downwards arrives
 * here from above. So on a grid the receives of each dimension start with the upper one. */
static void exchange(struct schedule *schedule, const struct neighbors *neighbors, const struct blocks *send,
                     bool one_for_all, const struct blocks *receive) {
    struct team everybody = team_plain(schedule->comm->size, schedule->comm->rank);
    for (int i = 0; i < neighbors->destination_count; i++)
        if (neighbors->destinations[i] != MPI_PROC_NULL)
            schedule_transfer(schedule, STEP_SEND, &everybody, neighbors->destinations[i],
                              blocks_at(send, one_for_all ? 0 : i));
    for (int i = 0; i < neighbors->source_count; i++) {
        int edge = neighbors->cartesian ? i ^ 1 : i;
        if (neighbors->sources[edge] != MPI_PROC_NULL)
            schedule_transfer(schedule, STEP_RECEIVE, &everybody, neighbors->sources[edge],
                              blocks_at(receive, edge));
    }
    schedule_wait(schedule);
}

static int neighbor_call(struct call_side send, bool one_for_all, struct call_side receive, struct comm *comm,
                         enum coll_form form, struct request **request) {
    const struct neighbors *neighbors = comm->neighbors;
    if (!neighbors)
        return error_new(MPI_ERR_TOPOLOGY,
                         "the communicator has no topology, so its ranks have no neighbours");
    struct blocks out, in;
    enum coll_kind kind = one_for_all ? COLL_NEIGHBOR_ALLGATHER : COLL_NEIGHBOR_ALLTOALL;
    int send_count = one_for_all ? neighbors->destination_count > 0 : neighbors->destination_count;
    int error = take_blocks(&send, send_count, &out);
    if (unlikely(error || (error = take_blocks(&receive, neighbors->source_count, &in))))
        return coll_abandon(comm, kind, form, error);
    struct schedule storage,
        *schedule = form_begin(&storage, comm, form, (struct shared_arguments){.kind = kind});
    if (blocks_are_read_early(form, &out, send_count) ||
        (unlikely(!settings.coll_alias_check) && send.spread.buffer == receive.spread.buffer))
        out = stage_blocks(schedule, &out, send_count);
    exchange(schedule, neighbors, &out, one_for_all, &in);
    return form_end(schedule, form, request);
}

int coll_neighbor_allgather(const void *send, int64_t send_count, struct datatype *send_type, void *receive,
                            int64_t receive_count, struct datatype *receive_type, struct comm *comm,
                            enum coll_form form, struct request **request) {
    return neighbor_call(side_even("send ", send, send_count, send_type), true,
                         side_even("receive ", receive, receive_count, receive_type), comm, form, request);
}

int coll_neighbor_allgatherv(const void *send, int64_t send_count, struct datatype *send_type, void *receive,
                             const int64_t *receive_counts, const int64_t *receive_displacements,
                             struct datatype *receive_type, struct comm *comm, enum coll_form form,
                             struct request **request) {
    return neighbor_call(side_even("send ", send, send_count, send_type), true,
                         side_v("receive ", receive, receive_counts, receive_displacements, receive_type),
                         comm, form, request);
}

int coll_neighbor_alltoall(const void *send, int64_t send_count, struct datatype *send_type, void *receive,
                           int64_t receive_count, struct datatype *receive_type, struct comm *comm,
                           enum coll_form form, struct request **request) {
    return neighbor_call(side_even("send ", send, send_count, send_type), false,
                         side_even("receive ", receive, receive_count, receive_type), comm, form, request);
}

int coll_neighbor_alltoallv(const void *send, const int64_t *send_counts, const int64_t *send_displacements,
                            struct datatype *send_type, void *receive, const int64_t *receive_counts,
                            const int64_t *receive_displacements, struct datatype *receive_type,
                            struct comm *comm, enum coll_form form, struct request **request) {
    return neighbor_call(side_v("send ", send, send_counts, send_displacements, send_type), false,
                         side_v("receive ", receive, receive_counts, receive_displacements, receive_type),
                         comm, form, request);
}

int coll_neighbor_alltoallw(const void *send, const int64_t *send_counts, const int64_t *send_displacements,
                            struct datatype *const *send_types, void *receive, const int64_t *receive_counts,
                            const int64_t *receive_displacements, struct datatype *const *receive_types,
                            struct comm *comm, enum coll_form form, struct request **request) {
    return neighbor_call(side_w("send ", send, send_counts, send_displacements, send_types), false,
                         side_w("receive ", receive, receive_counts, receive_displacements, receive_types),
                         comm, form, request);
}
