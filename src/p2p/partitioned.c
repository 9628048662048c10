/* A receive opens a context of its own and, when it is made, tells the sender the context id. A send posts
 * the receive for that when it is made, so the two pair up in the order of their making, started or not.
 * Everything else goes to that context: once, how the sender has divided the data; then its partitions,
 * tagged with their numbers. */
#include "p2p/partitioned.h"

#include "base/memory.h"
#include "comm/tags.h"
#include "engine/progress/wait.h"
#include "object/error.h"

#include <inttypes.h>
#include <stdlib.h>

enum { DIVISION_TAG = FIRST_INTERNAL_TAG };

enum piece_state { PIECE_IDLE, PIECE_READY, PIECE_MOVING, PIECE_MOVED };

/* One message of a pair. */
struct piece {
    struct task finished;
    struct completion completion;
    struct side *side;
    _Atomic int state;
};

struct division {
    int64_t partitions, partition_bytes;
};

/* One side of a pair. */
struct side {
    struct request *request;
    struct comm *comm;
    struct cursor data;
    int rank, tag; /* the other side's rank */
    struct division own, senders;
    struct context *inbox;        /* a receive's own context */
    struct context_id context_id; /* to it */
    struct piece context_id_piece, division_piece;
    struct piece *_Atomic pieces; /* one for each partition of the sender; a receive learns how many */
    _Atomic int64_t unfinished;   /* pieces of this round */
    _Atomic int error;            /* the first of this round */
    _Atomic int references;       /* the request's, and the context id's until it has moved */
};

static void side_release(struct side *side) {
    if (atomic_fetch_sub(&side->references, 1) > 1)
        return;
    if (side->data.type)
        object_release(&side->data.type->object);
    object_release(&side->comm->object);
    free(side->pieces);
    free(side);
}

static struct lane *lane_of(const struct side *side) {
    return side->comm->context->lane;
}

static struct piece *piece_of(struct task *task) {
    return container_of(task, struct piece, finished);
}

static void piece_init(struct piece *piece, struct side *side, enum task_result (*finished)(struct task *)) {
    piece->side = side;
    piece->finished.run = finished;
}

static void piece_seal(struct piece *piece) {
    if (completion_seal(&piece->completion, lane_of(piece->side)))
        piece->finished.run(&piece->finished);
}

static void piece_send(struct piece *piece, const struct envelope *envelope, struct cursor data) {
    completion_open(&piece->completion, &piece->finished);
    completion_send(&piece->completion, envelope, data);
    piece_seal(piece);
}

static void piece_receive(struct piece *piece, struct context *context, int tag, struct cursor data) {
    struct match_key key = {context, group_peer(piece->side->comm->targets, piece->side->rank), tag};
    completion_open(&piece->completion, &piece->finished);
    completion_receive(&piece->completion, &key, data);
    piece_seal(piece);
}

/* The part of this side's buffer that a partition of the sender covers. A short buffer cuts it. */
static struct cursor partition_data(const struct side *side, int64_t partition) {
    int64_t start = min64(partition * side->senders.partition_bytes, side->data.bytes);
    int64_t end = min64(start + side->senders.partition_bytes, side->data.bytes);
    return (struct cursor){side->data.base, side->data.type, start, end};
}

static void round_begin(struct side *side, int64_t pieces) {
    store_relaxed(&side->error, MPI_SUCCESS);
    store_relaxed(&side->unfinished, pieces);
}

/* After the last call the user may start again or free the request, so `side` is out of bounds. */
static void round_count_down(struct side *side, int error) {
    if (error)
        atomic_compare_exchange_strong(&side->error, &(int){MPI_SUCCESS}, error);
    if (atomic_fetch_sub(&side->unfinished, 1) > 1)
        return;
    int64_t bytes = min64(side->senders.partitions * side->senders.partition_bytes, side->data.bytes);
    side->request->outcome = side->inbox
                                 ? (struct outcome){.source = side->rank, .tag = side->tag, .bytes = bytes}
                                 : OUTCOME_EMPTY;
    request_finish(side->request, load_relaxed(&side->error));
}

static enum task_result piece_moved(struct task *task) {
    struct piece *piece = piece_of(task);
    store_release(&piece->state, PIECE_MOVED);
    round_count_down(piece->side, piece->completion.error);
    return TASK_DONE;
}

static int pieces_new(struct side *side, int64_t count, struct piece **pieces) {
    *pieces = calloc((size_t)max64(count, 1), sizeof **pieces);
    if (!*pieces)
        return error_new(MPI_ERR_NO_MEM, "no memory to keep track of %" PRId64 " partitions", count);
    for (int64_t i = 0; i < count; i++)
        piece_init(&(*pieces)[i], side, piece_moved);
    return MPI_SUCCESS;
}

static void pieces_reset(const struct side *side, struct piece *pieces) {
    for (int64_t i = 0; i < side->senders.partitions; i++)
        store_relaxed(&pieces[i].state, PIECE_IDLE);
}

/* Sending. */

static bool context_id_is_known(const struct side *side) {
    return atomic_load(&side->context_id_piece.state) == PIECE_MOVED;
}

/* A thread that marks a piece and the task that learns the context id may both get here; one of them sends.
 */
static void send_if_ready(struct side *side, struct piece *piece) {
    if (!atomic_compare_exchange_strong(&piece->state, &(int){PIECE_READY}, PIECE_MOVING))
        return;
    if (side->rank == MPI_PROC_NULL || side->context_id_piece.completion.error) {
        round_count_down(side, side->context_id_piece.completion.error);
        return;
    }
    bool is_division = piece == &side->division_piece;
    int tag = is_division ? DIVISION_TAG : (int)(piece - side->pieces);
    struct envelope envelope = comm_envelope(side->comm, side->rank, tag);
    envelope.remote = side->context_id;
    piece_send(piece, &envelope,
               is_division ? cursor_of_bytes(&side->senders, sizeof side->senders)
                           : partition_data(side, tag));
}

static bool mark_ready(struct side *side, struct piece *piece) {
    /* Once the piece is marked, context_id_arrived may finish the round, and the user free the request. */
    atomic_fetch_add(&side->references, 1);
    bool was_idle = atomic_compare_exchange_strong(&piece->state, &(int){PIECE_IDLE}, PIECE_READY);
    if (was_idle && context_id_is_known(side))
        send_if_ready(side, piece);
    side_release(side);
    return was_idle;
}

static enum task_result context_id_arrived(struct task *task) {
    struct side *side = piece_of(task)->side;
    atomic_store(&side->context_id_piece.state, PIECE_MOVED);
    send_if_ready(side, &side->division_piece);
    for (int64_t i = 0; i < side->senders.partitions; i++)
        send_if_ready(side, &side->pieces[i]);
    side_release(side);
    return TASK_DONE;
}

static int send_start(struct request *request) {
    struct side *side = request->state;
    bool is_first = load_relaxed(&side->division_piece.state) == PIECE_IDLE;
    round_begin(side, max64(side->senders.partitions + is_first, 1));
    pieces_reset(side, side->pieces);
    if (is_first)
        mark_ready(side, &side->division_piece);
    else if (unlikely(side->senders.partitions == 0))
        round_count_down(side, MPI_SUCCESS);
    return MPI_SUCCESS;
}

/* Receiving. */

/* Ends with the count that the caller holds, which keeps the round open meanwhile. */
static void receive_partitions(struct side *side) {
    int64_t sent = side->senders.partitions * side->senders.partition_bytes;
    if (sent > side->data.bytes)
        store_relaxed(&side->error, error_new(MPI_ERR_TRUNCATE,
                                              "the partitioned send of rank %d with tag %d has %" PRId64
                                              " bytes, but the receive has room for %" PRId64,
                                              side->rank, side->tag, sent, side->data.bytes));
    atomic_fetch_add(&side->unfinished, side->senders.partitions);
    for (int64_t i = 0; i < side->senders.partitions; i++)
        piece_receive(&side->pieces[i], side->inbox, (int)i, partition_data(side, i));
    round_count_down(side, MPI_SUCCESS);
}

static void receive_first_partitions(struct side *side) {
    struct piece *pieces = NULL;
    int error = side->division_piece.completion.error;
    if (error || (error = pieces_new(side, side->senders.partitions, &pieces))) {
        round_count_down(side, error);
        return;
    }
    store_release(&side->pieces, pieces);
    receive_partitions(side);
}

static enum task_result division_arrived(struct task *task) {
    store_relaxed(&piece_of(task)->state, PIECE_MOVED);
    receive_first_partitions(piece_of(task)->side);
    return TASK_DONE;
}

static enum task_result context_id_left(struct task *task) {
    side_release(piece_of(task)->side);
    return TASK_DONE;
}

static int receive_start(struct request *request) {
    struct side *side = request->state;
    round_begin(side, 1);
    if (side->rank == MPI_PROC_NULL) {
        request->outcome = (struct outcome){.source = MPI_PROC_NULL, .tag = MPI_ANY_TAG};
        request_finish(request, MPI_SUCCESS);
    } else if (side->pieces) {
        pieces_reset(side, side->pieces);
        receive_partitions(side);
    } else if (load_relaxed(&side->division_piece.state) == PIECE_MOVED) {
        receive_first_partitions(side);
    } else {
        piece_receive(&side->division_piece, side->inbox, DIVISION_TAG,
                      cursor_of_bytes(&side->senders, sizeof side->senders));
    }
    return MPI_SUCCESS;
}

/* Making and freeing. */

static int side_destroy(struct request *request) {
    struct side *side = request->state;
    if (side->inbox)
        context_close(side->inbox, NULL);
    side_release(side);
    return MPI_SUCCESS;
}

static const struct request_class send_class = {.name = "a partitioned send",
                                                .persistent = true,
                                                .collective = true,
                                                .must_be_completed = true,
                                                .start = send_start,
                                                .destroy = side_destroy};
static const struct request_class receive_class = {.name = "a partitioned receive",
                                                   .persistent = true,
                                                   .collective = true,
                                                   .must_be_completed = true,
                                                   .start = receive_start,
                                                   .destroy = side_destroy};

static int side_new(const void *buffer, int partitions, int64_t count, struct datatype *type, int rank,
                    int tag, struct comm *comm, struct side **made) {
    int64_t elements, bytes;
    if (partitions == 0 && count > 0)
        return error_new(MPI_ERR_ARG, "partitions is 0, but must be at least 1 unless the count is 0");
    if (__builtin_mul_overflow(count, partitions, &elements) ||
        __builtin_mul_overflow(elements, type->size, &bytes))
        return error_new(MPI_ERR_COUNT, "%d partitions with a count of %" PRId64 " are more than 2^63 bytes",
                         partitions, count);
    struct side *side = *made = memory_zeroed(1, sizeof *side);
    side->comm = comm;
    side->data = cursor_of(buffer, elements, type);
    side->rank = rank;
    side->tag = tag;
    side->own = (struct division){partitions, bytes / max64(partitions, 1)};
    side->references = 1 + (rank != MPI_PROC_NULL);
    object_retain(&comm->object);
    if (side->data.type)
        object_retain(&type->object);
    return MPI_SUCCESS;
}

int partitioned_send_init(const void *buffer, int partitions, int64_t count, struct datatype *type,
                          int destination, int tag, struct comm *comm, struct request **request) {
    struct side *side;
    struct piece *pieces;
    TRY(side_new(buffer, partitions, count, type, destination, tag, comm, &side));
    int error = pieces_new(side, partitions, &pieces);
    if (error) {
        side->references = 1;
        side_release(side);
        return error;
    }
    side->pieces = pieces;
    side->senders = side->own;
    piece_init(&side->division_piece, side, piece_moved);
    piece_init(&side->context_id_piece, side, context_id_arrived);
    *request = side->request = request_new(lane_of(side), comm->context, &send_class, side);
    if (destination == MPI_PROC_NULL)
        side->context_id_piece.state = PIECE_MOVED;
    else
        piece_receive(&side->context_id_piece, comm->context, tag_in(TAGS_PARTITIONED, (uint32_t)tag),
                      cursor_of_bytes(&side->context_id, sizeof side->context_id));
    return MPI_SUCCESS;
}

int partitioned_receive_init(void *buffer, int partitions, int64_t count, struct datatype *type, int source,
                             int tag, struct comm *comm, struct request **request) {
    struct side *side;
    TRY(side_new(buffer, partitions, count, type, source, tag, comm, &side));
    *request = side->request = request_new(lane_of(side), comm->context, &receive_class, side);
    if (source == MPI_PROC_NULL)
        return MPI_SUCCESS;
    side->inbox = context_open(lane_of(side));
    side->context_id = side->inbox->id;
    piece_init(&side->division_piece, side, division_arrived);
    piece_init(&side->context_id_piece, side, context_id_left);
    struct envelope envelope = comm_envelope(comm, source, tag_in(TAGS_PARTITIONED, (uint32_t)tag));
    piece_send(&side->context_id_piece, &envelope,
               cursor_of_bytes(&side->context_id, sizeof side->context_id));
    return MPI_SUCCESS;
}

/* Single partitions. */

static int check_class(const struct request *request, const struct request_class *class) {
    if (request->class == class)
        return MPI_SUCCESS;
    return error_new(MPI_ERR_REQUEST, "request is %s, but must be %s",
                     request->class && request->class->name ? request->class->name : "not partitioned",
                     class->name);
}

static int check_partition(const struct side *side, int partition) {
    if (partition >= 0 && partition < side->own.partitions)
        return MPI_SUCCESS;
    return error_new(MPI_ERR_ARG, "partition is %d, but must be from 0 to %" PRId64, partition,
                     side->own.partitions - 1);
}

static int check_started_send(const struct request *request) {
    TRY(check_class(request, &send_class));
    if (request->inactive)
        return error_new(MPI_ERR_REQUEST, "the partitioned send is not active; call MPI_Start first");
    return MPI_SUCCESS;
}

static int send_partition(struct side *side, int partition) {
    /* The context id may have come since the last progress, and the caller may make none for a long time. */
    if (!context_id_is_known(side))
        progress_lane(lane_of(side));
    if (!mark_ready(side, &side->pieces[partition]))
        return error_new(MPI_ERR_ARG, "partition %d has been marked ready already", partition);
    return MPI_SUCCESS;
}

int partitioned_ready(int partition, struct request *request) {
    return partitioned_ready_list(1, &partition, request);
}

int partitioned_ready_range(int lowest, int highest, struct request *request) {
    TRY(check_started_send(request));
    struct side *side = request->state;
    TRY(check_partition(side, lowest));
    TRY(check_partition(side, highest));
    if (lowest > highest)
        return error_new(MPI_ERR_ARG, "partition_low is %d, but may not exceed partition_high, which is %d",
                         lowest, highest);
    for (int partition = lowest; partition <= highest; partition++)
        TRY(send_partition(side, partition));
    return MPI_SUCCESS;
}

int partitioned_ready_list(int length, const int *partitions, struct request *request) {
    TRY(check_started_send(request));
    struct side *side = request->state;
    for (int i = 0; i < length; i++)
        TRY(check_partition(side, partitions[i]));
    for (int i = 0; i < length; i++)
        TRY(send_partition(side, partitions[i]));
    return MPI_SUCCESS;
}

static bool has_arrived(const struct side *side, int partition) {
    if (request_is_done(side->request))
        return true;
    const struct piece *pieces = load_acquire(&side->pieces);
    if (!pieces || side->senders.partition_bytes == 0)
        return false;
    int64_t start = partition * side->own.partition_bytes, each = side->senders.partition_bytes;
    int64_t end = min64((start + side->own.partition_bytes + each - 1) / each, side->senders.partitions);
    for (int64_t i = start / each; i < end; i++)
        if (load_acquire(&pieces[i].state) != PIECE_MOVED || pieces[i].completion.error)
            return false;
    return true;
}

int partitioned_arrived(struct request *request, int partition, int *flag) {
    *flag = true;
    if (!request)
        return MPI_SUCCESS;
    TRY(check_class(request, &receive_class));
    TRY(check_partition(request->state, partition));
    if (!has_arrived(request->state, partition)) {
        progress_poll(request->lane);
        *flag = has_arrived(request->state, partition);
    }
    return MPI_SUCCESS;
}
