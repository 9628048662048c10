/* The collectives that only move data: from their arguments to an algorithm. */
#include "coll/arguments.h"
#include "coll/form.h"
#include "coll/inter.h"

int coll_barrier(struct comm *comm, enum coll_form form, struct request **request) {
    struct schedule storage, *schedule = form_begin(&storage, comm, form);
    if (unlikely(comm_is_inter(comm)))
        inter_barrier(schedule);
    else
        barrier_run(schedule, team_of(comm));
    return form_end(schedule, form, request);
}

int coll_bcast(void *buffer, int64_t count, struct datatype *type, int root, struct comm *comm,
               enum coll_form form, struct request **request) {
    struct cursor data = {0};
    TRY(check_root(comm, root));
    if (root != MPI_PROC_NULL)
        TRY(take_buffer("", buffer, count, type, &data));
    struct schedule storage, *schedule = form_begin(&storage, comm, form);
    if (unlikely(comm_is_inter(comm)))
        inter_bcast(schedule, data, root);
    else
        bcast_run(schedule, team_of(comm), data, root);
    return form_end(schedule, form, request);
}

/* For a rank that has one block as well as all of them. */
ALWAYS_INLINE int take_own_block(const struct comm *comm, const struct side *one, const struct blocks *all,
                                 bool sends_one, bool lenient, struct cursor *mine) {
    if (comm_is_inter(comm))
        return take_one_block(one, mine);
    struct cursor place = blocks_at(all, comm->rank);
    if (one->spread.buffer == MPI_IN_PLACE) {
        *mine = place;
        return MPI_SUCCESS;
    }
    TRY(take_one_block(one, mine));
    return check_own_block(sends_one ? *mine : place, sends_one ? place : *mine, lenient);
}

ALWAYS_INLINE int take_fan(const struct comm *comm, const struct side *one, const struct side *all,
                           struct fan *fan) {
    TRY(check_root(comm, fan->root));
    if (fan->root == MPI_PROC_NULL)
        return MPI_SUCCESS;
    if (fan->root == MPI_ROOT)
        return take_blocks(all, comm->target_count, &fan->all);
    if (fan->root == comm->rank && !comm_is_inter(comm)) {
        TRY(take_blocks(all, comm->size, &fan->all));
        return take_own_block(comm, one, &fan->all, fan->at_root == STEP_RECEIVE, all->varies, &fan->mine);
    }
    TRY(take_one_block(one, &fan->mine));
    fan->all = blocks_even(cursor_of_bytes(NULL, comm->size * fan->mine.bytes), fan->mine.bytes);
    return MPI_SUCCESS;
}

ALWAYS_INLINE int fan(enum step_kind at_root, struct side one, struct side all, int root, struct comm *comm,
                      enum coll_form form, struct request **request) {
    struct fan fan = {at_root, .root = root};
    TRY(take_fan(comm, &one, &all, &fan));
    struct schedule storage, *schedule = form_begin(&storage, comm, form);
    schedule->lenient = all.varies;
    if (unlikely(comm_is_inter(comm)))
        inter_fan(schedule, &fan, !all.varies);
    else
        (all.varies ? fanv_run : fan_run)(schedule, team_of(comm), &fan);
    return form_end(schedule, form, request);
}

int coll_gather(const void *send, int64_t send_count, struct datatype *send_type, void *receive,
                int64_t receive_count, struct datatype *receive_type, int root, struct comm *comm,
                enum coll_form form, struct request **request) {
    return fan(STEP_RECEIVE, side_even("send ", send, send_count, send_type),
               side_even("receive ", receive, receive_count, receive_type), root, comm, form, request);
}

int coll_gatherv(const void *send, int64_t send_count, struct datatype *send_type, void *receive,
                 const int64_t *receive_counts, const int64_t *receive_displacements,
                 struct datatype *receive_type, int root, struct comm *comm, enum coll_form form,
                 struct request **request) {
    return fan(STEP_RECEIVE, side_even("send ", send, send_count, send_type),
               side_v("receive ", receive, receive_counts, receive_displacements, receive_type), root, comm,
               form, request);
}

int coll_scatter(const void *send, int64_t send_count, struct datatype *send_type, void *receive,
                 int64_t receive_count, struct datatype *receive_type, int root, struct comm *comm,
                 enum coll_form form, struct request **request) {
    return fan(STEP_SEND, side_even("receive ", receive, receive_count, receive_type),
               side_even("send ", send, send_count, send_type), root, comm, form, request);
}

int coll_scatterv(const void *send, const int64_t *send_counts, const int64_t *send_displacements,
                  struct datatype *send_type, void *receive, int64_t receive_count,
                  struct datatype *receive_type, int root, struct comm *comm, enum coll_form form,
                  struct request **request) {
    return fan(STEP_SEND, side_even("receive ", receive, receive_count, receive_type),
               side_v("send ", send, send_counts, send_displacements, send_type), root, comm, form, request);
}

static void emit_allgather(struct schedule *schedule, struct cursor mine, const struct blocks *all) {
    if (unlikely(comm_is_inter(schedule->comm)))
        inter_allgather(schedule, mine, all);
    else
        (all->spread ? allgatherv_run : allgather_run)(schedule, team_of(schedule->comm), mine, all);
}

ALWAYS_INLINE int allgather(struct side send, struct side receive, struct comm *comm, enum coll_form form,
                            struct request **request) {
    struct blocks all;
    struct cursor mine;
    TRY(take_blocks(&receive, comm->target_count, &all));
    TRY(take_own_block(comm, &send, &all, true, false, &mine));
    struct schedule storage, *schedule = form_begin(&storage, comm, form);
    emit_allgather(schedule, mine, &all);
    return form_end(schedule, form, request);
}

int coll_allgather(const void *send, int64_t send_count, struct datatype *send_type, void *receive,
                   int64_t receive_count, struct datatype *receive_type, struct comm *comm,
                   enum coll_form form, struct request **request) {
    return allgather(side_even("send ", send, send_count, send_type),
                     side_even("receive ", receive, receive_count, receive_type), comm, form, request);
}

int coll_allgatherv(const void *send, int64_t send_count, struct datatype *send_type, void *receive,
                    const int64_t *receive_counts, const int64_t *receive_displacements,
                    struct datatype *receive_type, struct comm *comm, enum coll_form form,
                    struct request **request) {
    return allgather(side_even("send ", send, send_count, send_type),
                     side_v("receive ", receive, receive_counts, receive_displacements, receive_type), comm,
                     form, request);
}

void coll_allgather_then(struct comm *comm, const void *mine, int64_t bytes, void *all,
                         void (*done)(void *argument, int error), void *argument) {
    struct schedule *schedule = form_begin(NULL, comm, COLL_NONBLOCKING);
    struct blocks blocks = blocks_even(cursor_of_bytes(all, comm->target_count * bytes), bytes);
    emit_allgather(schedule, cursor_of_bytes(mine, bytes), &blocks);
    replay_then(schedule, done, argument);
}

ALWAYS_INLINE int alltoall(struct side send, struct side receive, struct comm *comm, enum coll_form form,
                           struct request **request) {
    struct blocks out, in;
    bool inter = comm_is_inter(comm), in_place = send.spread.buffer == MPI_IN_PLACE && !inter;
    TRY(take_blocks(&receive, comm->target_count, &in));
    if (unlikely(inter && send.spread.buffer == MPI_IN_PLACE))
        return arguments_explain(send.name, MPI_IN_PLACE, 0, datatype_byte);
    if (!in_place)
        TRY(take_blocks(&send, comm->target_count, &out));
    if (!in_place && !inter)
        TRY(check_own_block(blocks_at(&out, comm->rank), blocks_at(&in, comm->rank), receive.varies));
    struct schedule storage, *schedule = form_begin(&storage, comm, form);
    schedule->lenient = receive.varies;
    if (unlikely(inter))
        inter_alltoall(schedule, &out, &in);
    else
        (receive.varies ? alltoallv_run : alltoall_run)(schedule, team_of(comm), in_place ? &in : &out, &in);
    return form_end(schedule, form, request);
}

int coll_alltoall(const void *send, int64_t send_count, struct datatype *send_type, void *receive,
                  int64_t receive_count, struct datatype *receive_type, struct comm *comm,
                  enum coll_form form, struct request **request) {
    return alltoall(side_even("send ", send, send_count, send_type),
                    side_even("receive ", receive, receive_count, receive_type), comm, form, request);
}

int coll_alltoallv(const void *send, const int64_t *send_counts, const int64_t *send_displacements,
                   struct datatype *send_type, void *receive, const int64_t *receive_counts,
                   const int64_t *receive_displacements, struct datatype *receive_type, struct comm *comm,
                   enum coll_form form, struct request **request) {
    return alltoall(side_v("send ", send, send_counts, send_displacements, send_type),
                    side_v("receive ", receive, receive_counts, receive_displacements, receive_type), comm,
                    form, request);
}

int coll_alltoallw(const void *send, const int64_t *send_counts, const int64_t *send_displacements,
                   struct datatype *const *send_types, void *receive, const int64_t *receive_counts,
                   const int64_t *receive_displacements, struct datatype *const *receive_types,
                   struct comm *comm, enum coll_form form, struct request **request) {
    return alltoall(side_w("send ", send, send_counts, send_displacements, send_types),
                    side_w("receive ", receive, receive_counts, receive_displacements, receive_types), comm,
                    form, request);
}
