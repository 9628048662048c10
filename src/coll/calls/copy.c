/* The collectives that only move data: from their arguments to an algorithm. */
#include "coll/calls/arguments.h"
#include "coll/calls/form.h"
#include "coll/calls/staging.h"
#include "coll/select/inter.h"

ALWAYS_INLINE int barrier(struct comm *comm, enum coll_form form, struct request **request) {
    struct schedule storage,
        *schedule = form_begin(&storage, comm, form, (struct shared_arguments){.kind = COLL_BARRIER});
    if (unlikely(comm_is_inter(comm)))
        inter_barrier(schedule);
    else if (may_be_small_call(comm, form))
        small_call_run(schedule, (struct small_call){0});
    else
        barrier_run(schedule, team_of(comm));
    return form_end(schedule, form, request);
}

/* The blocking form gets code of its own, in which the form is a constant. */
int coll_barrier(struct comm *comm, enum coll_form form, struct request **request) {
    return likely(form == COLL_BLOCKING) ? barrier(comm, COLL_BLOCKING, NULL) : barrier(comm, form, request);
}

int coll_bcast(void *buffer, int64_t count, struct datatype *type, int root, struct comm *comm,
               enum coll_form form, struct request **request) {
    struct cursor data = {0};
    int error = check_root(comm, root);
    if (!error && root != MPI_PROC_NULL)
        error = take_buffer("", buffer, count, type, &data);
    if (unlikely(error))
        return coll_abandon(comm, COLL_BCAST, form, error);
    struct schedule storage,
        *schedule = form_begin(&storage, comm, form, shared_with_root(comm, COLL_BCAST, root, data.bytes));
    if (is_read_early(form, data) && root == (comm_is_inter(comm) ? MPI_ROOT : comm->rank))
        data = stage_input(schedule, data);
    if (unlikely(comm_is_inter(comm)))
        inter_bcast(schedule, data, root);
    else if (may_be_small_call(comm, form))
        small_call_run(schedule, (struct small_call){.data = data});
    else
        bcast_run(schedule, team_of(comm), data, root);
    return form_end(schedule, form, request);
}

/* For a rank that has one block as well as all of them. */
ALWAYS_INLINE int take_own_block(const struct comm *comm, const struct call_side *one,
                                 const struct call_side *side, const struct blocks *all, bool sends_one,
                                 struct cursor *mine) {
    if (comm_is_inter(comm))
        return take_one_block(one, mine);
    struct cursor place = blocks_at(all, comm->rank);
    if (one->spread.buffer == MPI_IN_PLACE) {
        *mine = place;
        return MPI_SUCCESS;
    }
    TRY(take_one_block(one, mine));
    TRY(check_own_block(sends_one ? *mine : place, sends_one ? place : *mine, side->varies));
    if (unlikely(cursors_coincide(mine, &place)) && cursor_left(mine) > 0)
        return arguments_aliased(one->spread.type == side->spread.type &&
                                 (side->varies || one->count == side->count));
    return MPI_SUCCESS;
}

/* Whether a rank's one block may lie within the buffer of all, at another place than its own. */
static inline bool may_overlap(const struct call_side *one, const struct call_side *all) {
    return unlikely(one->spread.buffer == all->spread.buffer || !settings.coll_alias_check) &&
           one->spread.buffer != MPI_IN_PLACE;
}

ALWAYS_INLINE int take_rooted(const struct comm *comm, const struct call_side *one,
                              const struct call_side *all, struct rooted *args) {
    TRY(check_root(comm, args->root));
    if (args->root == MPI_PROC_NULL)
        return MPI_SUCCESS;
    if (args->root == MPI_ROOT)
        return take_blocks(all, comm->target_count, &args->all);
    if (args->root == comm->rank && !comm_is_inter(comm)) {
        TRY(take_blocks(all, comm->size, &args->all));
        return take_own_block(comm, one, all, &args->all, args->at_root == STEP_RECEIVE, &args->mine);
    }
    TRY(take_one_block(one, &args->mine));
    args->all = blocks_even(cursor_of_bytes(NULL, comm->size * args->mine.bytes), args->mine.bytes);
    return MPI_SUCCESS;
}

ALWAYS_INLINE void emit_rooted(struct schedule *schedule, const struct rooted *args, bool varies) {
    if (unlikely(comm_is_inter(schedule->comm)))
        inter_rooted(schedule, args, !varies);
    else
        (varies ? rooted_v_run : rooted_run)(schedule, team_of(schedule->comm), args);
}

/* Away from the root nothing tells of the room there, so the blocks travel at the size that they are sent. */
static COLD void gather_into_more_room(struct schedule *schedule, const struct rooted *args) {
    struct rooted tight = *args;
    int64_t each = cursor_left(&args->mine);
    tight.all = blocks_even(schedule_bytes(schedule, schedule->comm->size * each), each);
    emit_rooted(schedule, &tight, false);
    blocks_copy(schedule, &args->all, &tight.all, schedule->comm->size);
}

ALWAYS_INLINE int gather(struct call_side one, struct call_side all, int root, struct comm *comm,
                         enum coll_form form, struct request **request) {
    struct rooted args = {STEP_RECEIVE, .root = root};
    enum coll_kind kind = all.varies ? COLL_GATHERV : COLL_GATHER;
    bool is_root = root == comm->rank && !comm_is_inter(comm);
    int error = take_rooted(comm, &one, &all, &args);
    if (unlikely(error))
        return arguments_reject(comm, kind, form, error, is_root ? one.spread.buffer : NULL,
                                all.spread.buffer);
    int64_t bytes = all.varies ? 0 : root == MPI_ROOT ? args.all.each : cursor_left(&args.mine);
    struct schedule storage,
        *schedule = form_begin(&storage, comm, form, shared_with_root(comm, kind, root, bytes));
    schedule->lenient = all.varies;
    if ((is_read_early(form, args.mine) && one.spread.buffer != MPI_IN_PLACE) ||
        (is_root && may_overlap(&one, &all)))
        args.mine = stage_input(schedule, args.mine);
    if (unlikely(!all.varies && bytes < args.all.each))
        gather_into_more_room(schedule, &args);
    else
        emit_rooted(schedule, &args, all.varies);
    return form_end(schedule, form, request);
}

ALWAYS_INLINE int scatter(struct call_side one, struct call_side all, int root, struct comm *comm,
                          enum coll_form form, struct request **request) {
    struct rooted args = {STEP_SEND, .root = root};
    enum coll_kind kind = all.varies ? COLL_SCATTERV : COLL_SCATTER;
    bool is_root = root == comm->rank && !comm_is_inter(comm);
    int error = take_rooted(comm, &one, &all, &args);
    if (unlikely(error))
        return arguments_reject(comm, kind, form, error, is_root ? one.spread.buffer : NULL,
                                all.spread.buffer);
    bool is_lenient = all.varies || (!comm_is_inter(comm) && scatter_needs_no_size(team_of(comm)));
    struct schedule storage,
        *schedule = form_begin(&storage, comm, form,
                               shared_with_root(comm, kind, root, is_lenient ? 0 : args.all.each));
    schedule->lenient = is_lenient;
    if (is_root && !all.varies)
        args.mine = slice_of(args.mine, 0, args.all.each);
    if (((is_root || root == MPI_ROOT) && blocks_are_read_early(form, &args.all, comm->target_count)) ||
        (is_root && may_overlap(&one, &all))) {
        args.all = stage_blocks(schedule, &args.all, comm->target_count);
        if (is_root && one.spread.buffer == MPI_IN_PLACE)
            args.mine = blocks_at(&args.all, root);
    }
    if (is_lenient && !all.varies)
        scatter_unsized(schedule, team_of(comm), &args);
    else
        emit_rooted(schedule, &args, all.varies);
    return form_end(schedule, form, request);
}

int coll_gather(const void *send, int64_t send_count, struct datatype *send_type, void *receive,
                int64_t receive_count, struct datatype *receive_type, int root, struct comm *comm,
                enum coll_form form, struct request **request) {
    return gather(side_even("send ", send, send_count, send_type),
                  side_even("receive ", receive, receive_count, receive_type), root, comm, form, request);
}

int coll_gatherv(const void *send, int64_t send_count, struct datatype *send_type, void *receive,
                 const int64_t *receive_counts, const int64_t *receive_displacements,
                 struct datatype *receive_type, int root, struct comm *comm, enum coll_form form,
                 struct request **request) {
    return gather(side_even("send ", send, send_count, send_type),
                  side_v("receive ", receive, receive_counts, receive_displacements, receive_type), root,
                  comm, form, request);
}

int coll_scatter(const void *send, int64_t send_count, struct datatype *send_type, void *receive,
                 int64_t receive_count, struct datatype *receive_type, int root, struct comm *comm,
                 enum coll_form form, struct request **request) {
    return scatter(side_even("receive ", receive, receive_count, receive_type),
                   side_even("send ", send, send_count, send_type), root, comm, form, request);
}

int coll_scatterv(const void *send, const int64_t *send_counts, const int64_t *send_displacements,
                  struct datatype *send_type, void *receive, int64_t receive_count,
                  struct datatype *receive_type, int root, struct comm *comm, enum coll_form form,
                  struct request **request) {
    return scatter(side_even("receive ", receive, receive_count, receive_type),
                   side_v("send ", send, send_counts, send_displacements, send_type), root, comm, form,
                   request);
}

static void emit_allgather(struct schedule *schedule, struct cursor mine, const struct blocks *all) {
    if (unlikely(comm_is_inter(schedule->comm)))
        inter_allgather(schedule, mine, all);
    else
        allgather_run(schedule, team_of(schedule->comm), mine, all);
}

/* Between two groups each way has a size of its own. */
static struct shared_arguments shared_between(const struct comm *comm, enum coll_kind kind, int64_t sent,
                                              int64_t received) {
    return (struct shared_arguments){kind, .bytes = sent + received,
                                     .others =
                                         hash_onto(0, (uint64_t)(comm->is_low_group ? sent : received))};
}

ALWAYS_INLINE struct shared_arguments shared_by_allgather(const struct comm *comm, struct cursor mine,
                                                          const struct blocks *all) {
    if (all->spread) {
        uint64_t sizes = 0;
        for (int rank = 0; rank < comm->target_count; rank++)
            sizes = hash_onto(sizes, (uint64_t)(all->spread->counts[rank] * all->spread->type->size));
        return (struct shared_arguments){COLL_ALLGATHERV, .group_others = sizes};
    }
    if (likely(!comm_is_inter(comm)))
        return (struct shared_arguments){COLL_ALLGATHER, .bytes = all->each};
    /* The block of a rank that is alone in its group may find more room than it needs. */
    struct shared_arguments shared =
        shared_between(comm, COLL_ALLGATHER, comm->size > 1 ? mine.bytes : mine.bytes > 0,
                       comm->target_count > 1 ? all->each : all->each > 0);
    shared.group_others = hash_onto(0, (uint64_t)all->each);
    return shared;
}

ALWAYS_INLINE int allgather(struct call_side send, struct call_side receive, struct comm *comm,
                            enum coll_form form, struct request **request) {
    struct blocks all;
    struct cursor mine;
    int error = take_blocks(&receive, comm->target_count, &all);
    if (unlikely(error || (error = take_own_block(comm, &send, &receive, &all, true, &mine))))
        return coll_abandon(comm, receive.varies ? COLL_ALLGATHERV : COLL_ALLGATHER, form, error);
    struct schedule storage,
        *schedule = form_begin(&storage, comm, form, shared_by_allgather(comm, mine, &all));
    if ((is_read_early(form, mine) && send.spread.buffer != MPI_IN_PLACE) || may_overlap(&send, &receive))
        mine = stage_input(schedule, mine);
    /* As on MPICH, all of the room travels, so each rank may fill as much of its own as it likes. */
    if (!comm_is_inter(comm) && unlikely(cursor_left(&mine) < blocks_bytes_at(&all, comm->rank))) {
        schedule_copy(schedule, blocks_at(&all, comm->rank), mine);
        mine = blocks_at(&all, comm->rank);
    }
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
    struct blocks blocks = blocks_even(cursor_of_bytes(all, comm->target_count * bytes), bytes);
    struct schedule *schedule = form_begin(NULL, comm, COLL_NONBLOCKING,
                                           shared_by_allgather(comm, cursor_of_bytes(mine, bytes), &blocks));
    emit_allgather(schedule, cursor_of_bytes(mine, bytes), &blocks);
    replay_then(schedule, done, argument);
}

static COLD bool sides_are_alike(const struct call_side *send, const struct call_side *receive,
                                 int block_count) {
    const struct scattered *out = &send->spread, *in = &receive->spread;
    for (int i = 0; send->varies && i < block_count; i++)
        if (out->counts[i] != in->counts[i] || out->displacements[i] != in->displacements[i])
            return false;
    return send->count == receive->count && out->type == in->type;
}

/* Leaves `out` alone if the call is in place. */
ALWAYS_INLINE int take_alltoall(const struct comm *comm, const struct call_side *send,
                                const struct call_side *receive, struct blocks *out, struct blocks *in,
                                bool *overlap) {
    TRY(take_blocks(receive, comm->target_count, in));
    if (send->spread.buffer == MPI_IN_PLACE && !comm_is_inter(comm))
        return MPI_SUCCESS;
    if (unlikely(send->spread.buffer == MPI_IN_PLACE && send->varies))
        return arguments_explain(send->name, MPI_IN_PLACE, 0, datatype_byte);
    TRY(take_blocks(send, comm->target_count, out));
    *overlap = unlikely(!settings.coll_alias_check) && send->spread.buffer == receive->spread.buffer;
    if (comm_is_inter(comm))
        return MPI_SUCCESS;
    struct cursor own = blocks_at(out, comm->rank), place = blocks_at(in, comm->rank);
    TRY(check_own_block(own, place, receive->varies));
    *overlap |= !send->varies && send->spread.buffer == receive->spread.buffer;
    if (likely(!cursors_coincide(&own, &place)) || cursor_left(&own) == 0)
        return MPI_SUCCESS;
    *overlap = true;
    return arguments_aliased(sides_are_alike(send, receive, comm->size));
}

static COLD void alltoall_into_more_room(struct schedule *schedule, const struct blocks *out,
                                         const struct blocks *in) {
    struct blocks tight = blocks_even(schedule_bytes(schedule, cursor_left(&out->whole)), out->each);
    alltoall_run(schedule, team_of(schedule->comm), out, &tight);
    blocks_copy(schedule, in, &tight, schedule->comm->size);
}

ALWAYS_INLINE int alltoall(struct call_side send, struct call_side receive, struct comm *comm,
                           enum coll_form form, struct request **request) {
    struct blocks out, in;
    enum coll_kind kind = receive.varies ? COLL_ALLTOALLV : COLL_ALLTOALL;
    bool inter = comm_is_inter(comm), in_place = send.spread.buffer == MPI_IN_PLACE && !inter,
         overlap = false;
    int error = take_alltoall(comm, &send, &receive, &out, &in, &overlap);
    if (unlikely(error))
        return coll_abandon(comm, kind, form, error);
    struct shared_arguments shared = {kind, .bytes = receive.varies ? 0 : in_place ? in.each : out.each};
    if (unlikely(inter) && !receive.varies)
        shared = shared_between(comm, kind, out.each, in.each);
    struct schedule storage, *schedule = form_begin(&storage, comm, form, shared);
    schedule->lenient = receive.varies;
    if (unlikely(overlap) || (!in_place && blocks_are_read_early(form, &out, comm->target_count)))
        out = stage_blocks(schedule, &out, comm->target_count);
    if (unlikely(inter))
        inter_alltoall(schedule, &out, &in);
    else if (unlikely(!receive.varies && shared.bytes < in.each))
        alltoall_into_more_room(schedule, &out, &in);
    else
        alltoall_run(schedule, team_of(comm), in_place ? &in : &out, &in);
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
