#include "trial.h"

enum { MOST_RANKS = 32, GUARD = 4, SIDE_WORDS = 1 << 22, NOBODY = -1 };

/* Ways to describe the same words. */
enum shape { PLAIN, PAIRS, SPACED, EMPTY, SHAPE_COUNT };

static MPI_Datatype types[SHAPE_COUNT];
static MPI_Op composition;
static const uint32_t untouched = 0xdeadbeef;

/* A word is a map x -> ax + b on 16 bits. Composing them is associative, and does not commute. */
static uint32_t compose(uint32_t first, uint32_t second) {
    return (first >> 16) * (second >> 16) << 16 | (((first & 0xffff) * (second >> 16) + second) & 0xffff);
}

static void compose_all(void *in, void *inout, int *count, MPI_Datatype *type) {
    int step = *type == types[SPACED] ? 2 : 1, first = *type == types[SPACED] ? -1 : 0;
    for (int i = 0; i < *count; i++) {
        uint32_t *right = (uint32_t *)inout + first + (ptrdiff_t)i * step;
        *right = compose(((uint32_t *)in)[first + i * step], *right);
    }
}

/* A spaced word lies just below its address, so its lower bound is negative. */
void trial_start(void) {
    MPI_Datatype below;
    types[PLAIN] = MPI_UINT32_T;
    MPI_Type_contiguous(2, MPI_UINT32_T, &types[PAIRS]);
    MPI_Type_create_hindexed_block(1, 1, (MPI_Aint[]){-4}, MPI_UINT32_T, &below);
    MPI_Type_create_resized(below, -4, 8, &types[SPACED]);
    MPI_Type_free(&below);
    MPI_Type_contiguous(0, MPI_UINT32_T, &types[EMPTY]);
    for (int shape = PAIRS; shape < SHAPE_COUNT; shape++)
        MPI_Type_commit(&types[shape]);
    MPI_Op_create(compose_all, 0, &composition);
}

void trial_stop(void) {
    for (int shape = PAIRS; shape < SHAPE_COUNT; shape++)
        MPI_Type_free(&types[shape]);
    MPI_Op_free(&composition);
}

/* One side of a call. Places are counted in words of data. */
struct side {
    enum shape shape;
    int block_count, length;
    int words[MOST_RANKS], places[MOST_RANKS];
    uint32_t *memory, *expected;
    /* As the call takes them. */
    void *buffer;
    MPI_Datatype type, block_types[MOST_RANKS];
    int count, counts[MOST_RANKS], displacements[MOST_RANKS];
    MPI_Count large_counts[MOST_RANKS];
    MPI_Aint large_displacements[MOST_RANKS];
};

struct trial {
    MPI_Comm comm;
    enum collective collective;
    enum form form;
    int words;
    uint64_t seed;
    int inter, rank, size, peer_count;
    int self, peers[MOST_RANKS]; /* ranks in MPI_COMM_WORLD */
    int root;                    /* as the call takes it */
    bool is_root, is_leaf, in_place, large, all_plain;
    MPI_Op op;
    uint32_t salt;
    struct side send, receive;
};

static int draw(const struct trial *trial, int purpose, int limit) {
    struct random random = {trial->seed * 1000003 + (uint64_t)purpose};
    return random_below(&random, limit);
}

static bool is_among(enum collective collective, enum collective first, enum collective last) {
    return collective >= first && collective <= last;
}

static bool varies(enum collective collective) {
    return collective == GATHERV || collective == SCATTERV || collective == ALLGATHERV ||
           is_among(collective, ALLTOALLV, ALLTOALLW);
}

/* Even, and the same both ways, as an alltoallv in place needs. */
static int words_between(const struct trial *trial, int a, int b) {
    if (!varies(trial->collective))
        return 2 * trial->words;
    int pair = 1000 + (a < b ? a * 64 + b : b * 64 + a);
    return draw(trial, pair, 4) ? 2 * draw(trial, pair + 5000, trial->words + 1) : 0;
}

static uint32_t word_of(const struct trial *trial, int from, int to, int index) {
    return ((uint32_t)(from * 64 + to + 1) * 0x9e3779b1U + (uint32_t)index * 0x85ebca6bU + trial->salt) |
           0x10000;
}

static int slot_of(const struct side *side, int place) {
    return GUARD + (side->shape == SPACED ? 2 * place - 1 : place);
}

/* Lays out blocks of side->words: in order, or backwards with gaps between them. */
static void side_build(struct side *side, int block_count, bool scattered, bool in_bytes) {
    int place = 0, per_element = side->shape == PAIRS ? 2 : 1;
    side->block_count = block_count;
    for (int i = 0; i < block_count; i++) {
        int block = scattered ? block_count - 1 - i : i;
        side->places[block] = place;
        side->large_counts[block] = side->counts[block] =
            side->shape == EMPTY ? 3 : side->words[block] / per_element;
        side->large_displacements[block] = side->displacements[block] =
            in_bytes ? place * (side->shape == SPACED ? 8 : 4) : place / per_element;
        side->block_types[block] = types[side->shape];
        if (in_bytes && side->shape == PAIRS && block % 2) {
            side->block_types[block] = types[PLAIN];
            side->large_counts[block] = side->counts[block] = side->words[block];
        }
        place += side->words[block] + (scattered ? 2 : 0);
    }
    side->length = slot_of(side, place) + GUARD;
    CHECK(2 * side->length <= SIDE_WORDS);
    side->expected = side->memory + side->length;
    side->buffer = block_count ? side->memory + GUARD : NULL;
    side->type = block_count ? types[side->shape] : MPI_DATATYPE_NULL;
    side->count = side->counts[0];
}

static void side_clear(struct side *side) {
    for (int i = 0; i < 2 * side->length; i++)
        side->memory[i] = untouched;
}

static void put_block(const struct trial *trial, const struct side *side, uint32_t *image, int block,
                      int from, int to) {
    for (int i = 0; i < side->words[block]; i++)
        image[slot_of(side, side->places[block] + i)] = word_of(trial, from, to, i);
}

static void side_check(const struct side *side, const char *name) {
    if (memcmp(side->memory, side->expected, (size_t)side->length * sizeof *side->memory) == 0)
        return;
    int i = 0;
    while (side->memory[i] == side->expected[i])
        i++;
    FAIL("word %d of the %s buffer is %#x, not %#x", i - GUARD, name, side->memory[i], side->expected[i]);
}

/* Who a block of the data-moving collectives is from and for. A block that all get is for NOBODY. */
struct label {
    int from, to;
};

static struct label sent_label(const struct trial *trial, int block) {
    bool personal = is_among(trial->collective, SCATTER, SCATTERV) || trial->collective >= ALLTOALL;
    return (struct label){trial->self, personal ? trial->peers[block] : NOBODY};
}

static struct label received_label(const struct trial *trial, int block) {
    if (trial->collective == BCAST)
        return (struct label){trial->is_root ? trial->self : trial->peers[trial->root], NOBODY};
    if (is_among(trial->collective, SCATTER, SCATTERV))
        return (struct label){trial->peers[trial->root], trial->self};
    return (struct label){trial->peers[block], trial->collective >= ALLTOALL ? trial->self : NOBODY};
}

static void build_for_copying(struct trial *trial) {
    enum collective collective = trial->collective;
    int all = trial->peer_count, sent = collective >= ALLTOALL ? all : 1, received = all;
    if (collective <= BCAST) {
        sent = 0;
        received = collective == BCAST && (trial->is_root || trial->is_leaf);
    } else if (collective <= SCATTERV) {
        int at_root = trial->is_root ? all : 0;
        sent = collective <= GATHERV ? trial->is_leaf : at_root;
        received = collective <= GATHERV ? at_root : trial->is_leaf;
    }
    for (int i = 0; i < sent; i++)
        trial->send.words[i] = words_between(trial, sent_label(trial, i).from, sent_label(trial, i).to);
    for (int i = 0; i < received; i++)
        trial->receive.words[i] =
            words_between(trial, received_label(trial, i).from, received_label(trial, i).to);
    bool scattered = varies(collective) && draw(trial, 300 + trial->self, 2);
    side_build(&trial->send, sent, scattered, collective == ALLTOALLW);
    side_build(&trial->receive, received, scattered, collective == ALLTOALLW);
}

static void fill_for_copying(struct trial *trial) {
    struct side *send = &trial->send, *receive = &trial->receive;
    bool scatters = is_among(trial->collective, SCATTER, SCATTERV);
    for (int i = 0; i < send->block_count; i++) {
        struct label label = sent_label(trial, i);
        put_block(trial, send, send->memory, i, label.from, label.to);
        if (trial->in_place && !scatters)
            put_block(trial, receive, receive->memory, trial->collective >= ALLTOALL ? i : trial->rank,
                      label.from, label.to);
    }
    if (trial->collective == BCAST && trial->is_root)
        put_block(trial, receive, receive->memory, 0, trial->self, NOBODY);
    for (int i = 0; i < receive->block_count && !(trial->in_place && scatters); i++)
        put_block(trial, receive, receive->expected, i, received_label(trial, i).from,
                  received_label(trial, i).to);
}

/* Where a rank's share of a reduce_scatter begins. Two groups need the same total. */
static int share_start(const struct trial *trial, int rank) {
    int each = trial->inter ? trial->words * trial->peer_count : trial->words;
    bool shifted = trial->collective == REDUCE_SCATTER && rank < trial->size && draw(trial, 400 + rank, 2);
    return (rank + shifted * (rank > 0)) * each;
}

static bool scatters_sums(const struct trial *trial) {
    return is_among(trial->collective, REDUCE_SCATTER, REDUCE_SCATTER_BLOCK);
}

static void build_for_reducing(struct trial *trial) {
    struct side *send = &trial->send, *receive = &trial->receive;
    bool spaced = trial->op == composition && !trial->all_plain && draw(trial, 300 + trial->self, 2);
    send->shape = receive->shape = spaced ? SPACED : PLAIN;
    send->words[0] = receive->words[0] =
        scatters_sums(trial) ? share_start(trial, trial->size) : trial->words;
    side_build(send, trial->collective != REDUCE || trial->is_leaf, false, false);
    side_build(receive, trial->collective != REDUCE || trial->is_root, false, false);
    send->type = types[send->shape];
    send->count = send->words[0];
    for (int rank = 0; rank < trial->size; rank++)
        receive->large_counts[rank] = receive->counts[rank] =
            share_start(trial, rank + 1) - share_start(trial, rank);
}

static uint32_t apply(MPI_Op op, uint32_t left, uint32_t right) {
    if (op == MPI_SUM)
        return left + right;
    if (op == composition)
        return compose(left, right);
    return (left < right) == (op == MPI_MIN) ? left : right;
}

static void fill_for_reducing(struct trial *trial) {
    struct side *send = &trial->send, *receive = &trial->receive;
    if (send->block_count)
        put_block(trial, send, send->memory, 0, trial->self, NOBODY);
    if (trial->in_place) {
        put_block(trial, receive, receive->memory, 0, trial->self, NOBODY);
        put_block(trial, receive, receive->expected, 0, trial->self, NOBODY);
    }
    int first = scatters_sums(trial) ? share_start(trial, trial->rank) : 0;
    int count = scatters_sums(trial) ? receive->counts[trial->rank] : trial->words;
    int ranks = trial->collective < SCAN ? trial->peer_count : trial->rank + (trial->collective == SCAN);
    for (int i = 0; i < count && receive->block_count && ranks; i++) {
        uint32_t sum = word_of(trial, trial->peers[0], NOBODY, first + i);
        for (int rank = 1; rank < ranks; rank++)
            sum = apply(trial->op, sum, word_of(trial, trial->peers[rank], NOBODY, first + i));
        receive->expected[slot_of(receive, i)] = sum;
    }
}

static void fill(struct trial *trial) {
    trial->salt += 0x61c88647;
    side_clear(&trial->send);
    side_clear(&trial->receive);
    (trial->collective >= REDUCE ? fill_for_reducing : fill_for_copying)(trial);
    memcpy(trial->send.expected, trial->send.memory, (size_t)trial->send.length * sizeof(uint32_t));
}

#define CALL(Name, name, plain, large_arguments) \
    CALL_FORM(trial->form, trial->large, request, Name, name, plain, large_arguments)
#define CALL_EVEN(Name, name, ...) CALL(Name, name, (__VA_ARGS__), (__VA_ARGS__))
#define ONE(side) (side)->buffer, (side)->count, (side)->type
#define V(side) (side)->buffer, (side)->counts, (side)->displacements, (side)->type
#define V_LARGE(side) (side)->buffer, (side)->large_counts, (side)->large_displacements, (side)->type
#define W(side) (side)->buffer, (side)->counts, (side)->displacements, (side)->block_types
#define W_LARGE(side) (side)->buffer, (side)->large_counts, (side)->large_displacements, (side)->block_types

static int call(const struct trial *trial, MPI_Request *request) {
    const struct side *s = &trial->send, *r = &trial->receive;
    MPI_Comm comm = trial->comm;
    MPI_Op op = trial->op;
    int root = trial->root;
    switch (trial->collective) {
    case BARRIER:
        return CALL_NAMED(trial->form, request, MPI_Barrier, MPI_Ibarrier, MPI_Barrier_init, comm);
    case BCAST:
        return CALL_EVEN(Bcast, bcast, ONE(r), root, comm);
    case GATHER:
        return CALL_EVEN(Gather, gather, ONE(s), ONE(r), root, comm);
    case GATHERV:
        return CALL(Gatherv, gatherv, (ONE(s), V(r), root, comm), (ONE(s), V_LARGE(r), root, comm));
    case SCATTER:
        return CALL_EVEN(Scatter, scatter, ONE(s), ONE(r), root, comm);
    case SCATTERV:
        return CALL(Scatterv, scatterv, (V(s), ONE(r), root, comm), (V_LARGE(s), ONE(r), root, comm));
    case ALLGATHER:
        return CALL_EVEN(Allgather, allgather, ONE(s), ONE(r), comm);
    case ALLGATHERV:
        return CALL(Allgatherv, allgatherv, (ONE(s), V(r), comm), (ONE(s), V_LARGE(r), comm));
    case ALLTOALL:
        return CALL_EVEN(Alltoall, alltoall, ONE(s), ONE(r), comm);
    case ALLTOALLV:
        return CALL(Alltoallv, alltoallv, (V(s), V(r), comm), (V_LARGE(s), V_LARGE(r), comm));
    case ALLTOALLW:
        return CALL(Alltoallw, alltoallw, (W(s), W(r), comm), (W_LARGE(s), W_LARGE(r), comm));
    case REDUCE:
        return CALL_EVEN(Reduce, reduce, s->buffer, r->buffer, s->count, s->type, op, root, comm);
    case ALLREDUCE:
        return CALL_EVEN(Allreduce, allreduce, s->buffer, r->buffer, s->count, s->type, op, comm);
    case REDUCE_SCATTER:
        return CALL(Reduce_scatter, reduce_scatter, (s->buffer, r->buffer, r->counts, s->type, op, comm),
                    (s->buffer, r->buffer, r->large_counts, s->type, op, comm));
    case REDUCE_SCATTER_BLOCK:
        return CALL_EVEN(Reduce_scatter_block, reduce_scatter_block, s->buffer, r->buffer, r->counts[0],
                         s->type, op, comm);
    case SCAN:
        return CALL_EVEN(Scan, scan, s->buffer, r->buffer, s->count, s->type, op, comm);
    default:
        return CALL_EVEN(Exscan, exscan, s->buffer, r->buffer, s->count, s->type, op, comm);
    }
}

static void find_peers(struct trial *trial) {
    MPI_Group world, group;
    int ranks[MOST_RANKS];
    MPI_Comm_test_inter(trial->comm, &trial->inter);
    MPI_Comm_rank(trial->comm, &trial->rank);
    MPI_Comm_size(trial->comm, &trial->size);
    MPI_Comm_rank(MPI_COMM_WORLD, &trial->self);
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    (trial->inter ? MPI_Comm_remote_group : MPI_Comm_group)(trial->comm, &group);
    MPI_Group_size(group, &trial->peer_count);
    CHECK(trial->peer_count <= MOST_RANKS && trial->size <= MOST_RANKS);
    for (int i = 0; i < trial->peer_count; i++)
        ranks[i] = i;
    MPI_Group_translate_ranks(group, trial->peer_count, ranks, world, trial->peers);
    MPI_Group_free(&group);
    MPI_Group_free(&world);
}

/* The communicator has every process of the world. */
static void pick_root(struct trial *trial) {
    int root = draw(trial, 0, trial->peer_count + (trial->inter ? trial->size : 0));
    trial->is_root = root == trial->self;
    trial->root = trial->is_root ? MPI_ROOT : MPI_PROC_NULL;
    for (int i = 0; i < trial->peer_count; i++)
        if (trial->peers[i] == root)
            trial->root = i;
    trial->is_leaf = trial->root >= 0;
}

static enum shape pick_shape(const struct trial *trial, int purpose) {
    int shapes = trial->words == 0 ? SHAPE_COUNT : trial->all_plain ? SPACED : EMPTY;
    return (enum shape)draw(trial, purpose + trial->self, shapes);
}

static void build(struct trial *trial) {
    enum collective collective = trial->collective;
    const MPI_Op ops[] = {MPI_SUM, MPI_MIN, MPI_MAX, composition, composition, composition};
    find_peers(trial);
    pick_root(trial);
    bool rooted = is_among(collective, GATHER, SCATTERV) || collective == REDUCE;
    trial->in_place =
        !trial->inter && collective > BCAST && draw(trial, 1, 3) == 0 && (!rooted || trial->is_root);
    trial->large = draw(trial, 2, 2);
    trial->all_plain = draw(trial, 3, 2);
    trial->op = ops[draw(trial, 4, 6)];
    trial->send.shape = pick_shape(trial, 100);
    trial->receive.shape = pick_shape(trial, 200);
    (collective >= REDUCE ? build_for_reducing : build_for_copying)(trial);
    if (trial->in_place)
        (is_among(collective, SCATTER, SCATTERV) ? &trial->receive : &trial->send)->buffer = MPI_IN_PLACE;
}

void trial_run(MPI_Comm comm, enum collective collective, enum form form, int words, uint64_t seed) {
    struct trial trial = {.comm = comm, .collective = collective, .form = form, .words = words, .seed = seed};
    static uint32_t memory[2][SIDE_WORDS];
    trial.send.memory = memory[0];
    trial.receive.memory = memory[1];
    MPI_Request request = MPI_REQUEST_NULL;
    build(&trial);
    fill(&trial);
    CHECK_SUCCESS(call(&trial, &request));
    for (int run = 0; run < (form == PERSISTENT ? 3 : 1); run++) {
        if (form == PERSISTENT) {
            fill(&trial);
            CHECK_SUCCESS(MPI_Start(&request));
        }
        CHECK_SUCCESS(MPI_Wait(&request, MPI_STATUS_IGNORE));
        side_check(&trial.send, "send");
        side_check(&trial.receive, "receive");
    }
    if (form == PERSISTENT)
        MPI_Request_free(&request);
}
