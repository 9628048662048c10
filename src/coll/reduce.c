/* Reduce, allreduce and reduce_scatter, as schedules. */
#include "coll/fold.h"

/* One rank on its way up the tree of fold.h. Each leaf has a holder: the root if it is there, else its first
 * rank. */
struct climb {
    struct schedule *schedule;
    const struct team *team;
    struct tree tree;
    int root, leaf;
    int64_t count;
    const void *held; /* what this rank has combined so far */
    void *sum;        /* where it goes on combining */
    void *spare;
    bool has_sum, has_spare, holds_sum;
    const struct blocks *shares; /* how halving cuts the vector; evenly if NULL */
};

/* Unless `keeps`, vector.out is not touched. */
static struct climb climb_start(struct schedule *schedule, const struct team *team, struct vector vector,
                                int root, bool keeps) {
    struct tree tree = tree_over(team->size);
    return (struct climb){schedule,
                          team,
                          tree,
                          root,
                          tree_leaf_of(tree, team->rank),
                          vector.count,
                          vector.in,
                          vector.out,
                          .has_sum = keeps,
                          .holds_sum = keeps && vector.in == vector.out};
}

static int holder_of(const struct climb *climb, int leaf) {
    return tree_leaf_of(climb->tree, climb->root) == leaf ? climb->root : tree_first_rank(climb->tree, leaf);
}

static void send_held(const struct climb *climb, int rank, int64_t first, int64_t end) {
    schedule_send(climb->schedule, climb->team, rank,
                  elements_of(climb->schedule, climb->held, first, end - first));
}

static void receive_sum(const struct climb *climb, int rank, int64_t first, int64_t end) {
    schedule_receive(climb->schedule, climb->team, rank,
                     elements_of(climb->schedule, climb->sum, first, end - first));
}

/* Receives a range from a rank and combines it with the held one. Each range lies within the one before. */
static void absorb(struct climb *climb, int rank, int64_t first, int64_t end) {
    struct schedule *schedule = climb->schedule;
    if (!climb->has_sum)
        climb->sum = schedule_elements(schedule, climb->count);
    if (climb->holds_sum && !climb->has_spare) {
        climb->spare = schedule_elements(schedule, end - first);
        climb->has_spare = true;
    }
    void *sum = element_at(schedule, climb->sum, first), *theirs = climb->holds_sum ? climb->spare : sum;
    const void *mine = element_at(schedule, climb->held, first);
    schedule_receive(schedule, climb->team, rank, elements_of(schedule, theirs, 0, end - first));
    schedule_wait(schedule);
    bool mine_is_left = climb->team->rank < rank;
    schedule_reduce(schedule, mine_is_left ? mine : theirs, mine_is_left ? theirs : mine, sum, end - first);
    climb->held = climb->sum;
    climb->has_sum = climb->holds_sum = true;
}

/* -1 unless this rank's leaf is a pair. */
static int partner_of(const struct climb *climb) {
    return climb->leaf < climb->tree.pairs ? climb->team->rank ^ 1 : -1;
}

/* Combines each pair on its holder. Returns whether this rank is a holder. */
static bool join_pair(struct climb *climb) {
    int partner = partner_of(climb);
    if (partner < 0)
        return true;
    if (partner != holder_of(climb, climb->leaf)) {
        absorb(climb, partner, 0, climb->count);
        return true;
    }
    send_held(climb, partner, 0, climb->count);
    schedule_wait(climb->schedule);
    return false;
}

static void share_with_pair(const struct climb *climb) {
    int partner = partner_of(climb);
    if (partner == holder_of(climb, climb->leaf))
        receive_sum(climb, partner, 0, climb->count);
    else if (partner >= 0)
        send_held(climb, partner, 0, climb->count);
    schedule_wait(climb->schedule);
}

/* Of two leaves that differ in this bit, whether this rank's is the one further from the root's. */
static bool gives_way(const struct climb *climb, int bit) {
    return (climb->leaf ^ tree_leaf_of(climb->tree, climb->root)) & bit;
}

void reduce_binomial(struct schedule *schedule, struct team *team, struct vector vector, int root) {
    struct climb climb = climb_start(schedule, team, vector, root, team->rank == root);
    if (!join_pair(&climb))
        return;
    for (int bit = 1; bit < climb.tree.leaves; bit *= 2) {
        int other = holder_of(&climb, climb.leaf ^ bit);
        if (gives_way(&climb, bit)) {
            send_held(&climb, other, 0, vector.count);
            schedule_wait(schedule);
            return;
        }
        absorb(&climb, other, 0, vector.count);
    }
}

void allreduce_doubling(struct schedule *schedule, struct team *team, struct vector vector) {
    struct climb climb = climb_start(schedule, team, vector, 0, true);
    if (join_pair(&climb)) {
        for (int bit = 1; bit < climb.tree.leaves; bit *= 2) {
            int other = holder_of(&climb, climb.leaf ^ bit);
            send_held(&climb, other, 0, vector.count);
            absorb(&climb, other, 0, vector.count);
        }
    }
    share_with_pair(&climb);
}

/* Halving cuts the vector into one piece for each leaf. This is the element that a piece starts at. */
static int64_t piece_start(const struct climb *climb, int piece) {
    if (climb->shares)
        return blocks_offset(climb->shares, tree_first_rank(climb->tree, piece)) /
               climb->schedule->type->size;
    return min64(piece * ((climb->count + climb->tree.leaves - 1) / climb->tree.leaves), climb->count);
}

/* The piece that a leaf ends with has the leaf's bits in reverse, and the other way round. */
static int reversed(struct tree tree, int leaf) {
    int piece = 0;
    for (int bit = 1; bit < tree.leaves; bit *= 2)
        piece = 2 * piece + ((leaf & bit) != 0);
    return piece;
}

/* At each level of the tree, keeps one half of the pieces and gives away the other. */
static void halve(struct climb *climb) {
    int last = reversed(climb->tree, climb->leaf);
    for (int bit = 1, width = climb->tree.leaves / 2; width > 0; bit *= 2, width /= 2) {
        int other = holder_of(climb, climb->leaf ^ bit), kept = last & -width, given = kept ^ width;
        send_held(climb, other, piece_start(climb, given), piece_start(climb, given + width));
        absorb(climb, other, piece_start(climb, kept), piece_start(climb, kept + width));
    }
}

/* Retraces `halve`, which brings the pieces to every holder, or just to the root. */
static void collect(const struct climb *climb, bool everywhere) {
    int last = reversed(climb->tree, climb->leaf);
    for (int bit = climb->tree.leaves / 2, width = 1; bit > 0; bit /= 2, width *= 2) {
        int other = holder_of(climb, climb->leaf ^ bit), mine = last & -width, theirs = mine ^ width;
        bool leaving = !everywhere && gives_way(climb, bit);
        if (everywhere || leaving)
            send_held(climb, other, piece_start(climb, mine), piece_start(climb, mine + width));
        if (!leaving)
            receive_sum(climb, other, piece_start(climb, theirs), piece_start(climb, theirs + width));
        schedule_wait(climb->schedule);
        if (leaving)
            return;
    }
}

void reduce_halving(struct schedule *schedule, struct team *team, struct vector vector, int root) {
    struct climb climb = climb_start(schedule, team, vector, root, team->rank == root);
    if (!join_pair(&climb))
        return;
    halve(&climb);
    collect(&climb, false);
}

void allreduce_halving(struct schedule *schedule, struct team *team, struct vector vector) {
    struct climb climb = climb_start(schedule, team, vector, 0, true);
    if (join_pair(&climb)) {
        halve(&climb);
        collect(&climb, true);
    }
    share_with_pair(&climb);
}

void reduce_scatter_halving(struct schedule *schedule, struct team *team, struct vector vector,
                            const struct blocks *shares) {
    struct climb climb = climb_start(schedule, team, vector, 0, false);
    struct cursor mine =
        elements_of(schedule, vector.out, 0, blocks_bytes_at(shares, team->rank) / schedule->type->size);
    int piece = reversed(climb.tree, climb.leaf), source = holder_of(&climb, piece);
    climb.shares = shares;
    if (join_pair(&climb)) {
        halve(&climb);
        struct blocks sums = *shares;
        sums.whole = elements_of(schedule, climb.sum, 0, vector.count);
        for (int rank = tree_first_rank(climb.tree, piece); rank < tree_first_rank(climb.tree, piece + 1);
             rank++)
            if (rank == team->rank)
                schedule_copy(schedule, mine, blocks_at(&sums, rank));
            else
                schedule_send(schedule, team, rank, blocks_at(&sums, rank));
    }
    if (source != team->rank)
        schedule_receive(schedule, team, source, mine);
    schedule_wait(schedule);
}

static void fold_run(struct schedule *schedule, const struct team *team, const struct blocks *run,
                     void *out) {
    struct fold fold;
    fold_init(&fold, team->size, -1, run->each / schedule->type->size);
    fold_into(schedule, &fold, run->whole.base, run->each, (struct vector){NULL, out, fold.capacity});
}

void reduce_scatter_pairwise(struct schedule *schedule, struct team *team, struct vector vector,
                             const struct blocks *shares) {
    int64_t bytes = blocks_bytes_at(shares, team->rank);
    struct blocks arrived = blocks_even(schedule_bytes(schedule, team->size * bytes), bytes);
    alltoall_windowed(schedule, team, shares, &arrived);
    fold_run(schedule, team, &arrived, vector.out);
}

void reduce_flat(struct schedule *schedule, struct team *team, struct vector vector, int root) {
    struct cursor mine = elements_of(schedule, vector.in, 0, vector.count);
    struct fan fan = {STEP_RECEIVE, root, mine, {.each = mine.bytes}};
    if (team->rank == root)
        fan.all.whole = schedule_bytes(schedule, team->size * mine.bytes);
    fan_linear(schedule, team, &fan);
    if (team->rank == root)
        fold_run(schedule, team, &fan.all, vector.out);
}

void allreduce_flat(struct schedule *schedule, struct team *team, struct vector vector) {
    reduce_flat(schedule, team, vector, 0);
    bcast_flat(schedule, team, elements_of(schedule, vector.out, 0, vector.count), 0);
}

/* Each piece gathers its sum once round the ring, starting at a different rank: hence commutative only. */
void allreduce_ring(struct schedule *schedule, struct team *team, struct vector vector) {
    int64_t size = schedule->type->size, each = (vector.count + team->size - 1) / team->size;
    struct blocks in = blocks_even(elements_of(schedule, vector.in, 0, vector.count), each * size);
    struct blocks out = blocks_even(elements_of(schedule, vector.out, 0, vector.count), each * size);
    void *theirs = schedule_elements(schedule, each);
    for (int lap = 1; lap < team->size; lap++) {
        int piece = team_shift(team, -lap - 1);
        int64_t first = blocks_offset(&in, piece) / size, count = blocks_bytes_at(&in, piece) / size;
        schedule_send(schedule, team, team_shift(team, 1),
                      blocks_at(lap == 1 ? &in : &out, team_shift(team, -lap)));
        schedule_receive(schedule, team, team_shift(team, -1), elements_of(schedule, theirs, 0, count));
        schedule_wait(schedule);
        schedule_reduce(schedule, theirs, element_at(schedule, vector.in, first),
                        element_at(schedule, vector.out, first), count);
    }
    allgather_ring(schedule, team, blocks_at(&out, team->rank), &out);
}
