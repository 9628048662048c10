/* Kernels that move data through the team's shared memory, a post at a time. They take any datatype. */
#include "base/settings.h"
#include "coll/algorithms.h"
#include "coll/node.h"

/* The next piece of one block. A post starts with a parcel, and may hold one for each rank. */
struct parcel {
    int64_t left; /* of the block, counting this piece */
    char data[];
};

static struct parcel *parcel_at(const struct post *post, int64_t offset) {
    return address_add(&post->note, offset);
}

ALWAYS_INLINE void parcel_fill(struct node *node, struct parcel *parcel, struct cursor block, int64_t done,
                               int64_t piece) {
    struct cursor rest = slice_of(block, done, cursor_left(&block));
    parcel->left = cursor_left(&rest);
    node_pack(node, slice_of(rest, 0, piece), parcel->data);
}

NOINLINE static void read_long_piece(const struct schedule *schedule, struct cursor piece, const char *from) {
    copy_out(&piece, from, cursor_left(&piece), schedule->bytes_copied);
}

/* For what a rank sends to itself. */
ALWAYS_INLINE void copy_own(struct schedule *schedule, struct cursor to, struct cursor from) {
    int64_t bytes = min64(cursor_left(&to), cursor_left(&from));
    if (unlikely(to.type || from.type || bytes >= COPY_SMALLEST_PIECE))
        schedule_copy(schedule, to, from);
    else if (!cursors_coincide(&to, &from))
        copy_shared(address_add(to.base, to.position), address_add(from.base, from.position), bytes);
}

ALWAYS_INLINE void parcel_empty(struct schedule *schedule, const struct team *team, int source,
                                const struct parcel *parcel, struct cursor block, int64_t done,
                                int64_t piece) {
    struct cursor rest = slice_of(block, done, cursor_left(&block));
    if (done == 0)
        schedule_check_length(schedule, team_member(team, source), parcel->left, cursor_left(&rest));
    rest = slice_of(rest, 0, min64(piece, parcel->left));
    if (likely(cursor_left(&rest) < COPY_SMALLEST_PIECE))
        node_unpack(rest, parcel->data);
    else
        read_long_piece(schedule, rest, parcel->data);
}

/* How far apart the parcels of a post stand when there is one for each rank. */
static int64_t parcel_stride(const struct node *node, int64_t largest) {
    return min64(round_up(min64(largest, node->share) + (int64_t)sizeof(struct parcel), sizeof(int64_t)),
                 node->share);
}

/* A round in which this rank only hands out a piece. */
ALWAYS_INLINE bool give_piece(struct schedule *schedule, struct node *node, struct cursor data, int64_t done,
                              int64_t piece) {
    struct post *post = node_begin_writing(schedule, node);
    if (!post)
        return false;
    parcel_fill(node, parcel_at(post, 0), data, done, piece);
    node_publish(node, post);
    node_end_round(node);
    return true;
}

/* A round in which it only takes one, the post's `index`-th. */
ALWAYS_INLINE bool take_piece(struct schedule *schedule, struct team *team, int source, int index,
                              struct cursor data, int64_t done, int64_t piece) {
    node_begin_round(team->node);
    node_look_ahead(team->node, source, cursor_left(&data));
    const struct post *post = node_await(schedule, team->node, source);
    if (!post)
        return false;
    if (team->size == 2)
        node_has_heard_all(team->node);
    int64_t stride = piece + (int64_t)sizeof(struct parcel);
    parcel_empty(schedule, team, source, parcel_at(post, index * stride), data, done, piece);
    node_end_round(team->node);
    return true;
}

void bcast_shared(struct schedule *schedule, struct team *team, struct cursor data, int root) {
    int64_t bytes = cursor_left(&data), piece = node_piece_for_overlap(team->node, bytes);
    for (int64_t done = 0; done < bytes; done += piece)
        if (!(team->rank == root ? give_piece(schedule, team->node, data, done, piece)
                                 : take_piece(schedule, team, root, 0, data, done, piece)))
            return;
}

static bool take_from_all(struct schedule *schedule, struct team *team, const struct blocks *all,
                          int64_t done, int64_t piece) {
    node_begin_round(team->node);
    node_look_ahead(team->node, team_shift(team, 1), all->each);
    for (int distance = 1; distance < team->size; distance++) {
        int source = team_shift(team, distance);
        const struct post *post = node_await(schedule, team->node, source);
        if (!post)
            return false;
        parcel_empty(schedule, team, source, parcel_at(post, 0), blocks_at(all, source), done, piece);
    }
    node_has_heard_all(team->node);
    node_end_round(team->node);
    return true;
}

/* Which of the parcels in the post of `source` is for this rank. None is left for the writer itself, so the
 * first shares the line that readers poll. */
static int parcel_from(const struct team *team, int source) {
    return team->rank - source - 1 + (team->rank < source ? team->size : 0);
}

ALWAYS_INLINE void fill_for_each(const struct team *team, struct post *post, int64_t first, int64_t stride,
                                 const struct blocks *blocks, int64_t done) {
    for (int distance = 1; distance < team->size; distance++)
        parcel_fill(team->node, parcel_at(post, first + (distance - 1) * stride),
                    blocks_at(blocks, team_shift(team, distance)), done,
                    stride - (int64_t)sizeof(struct parcel));
}

static bool give_to_all(struct schedule *schedule, struct team *team, const struct blocks *all, int64_t done,
                        int64_t stride) {
    struct post *post = node_begin_writing(schedule, team->node);
    if (!post)
        return false;
    fill_for_each(team, post, 0, stride, all, done);
    node_publish(team->node, post);
    node_end_round(team->node);
    return true;
}

static bool fan_round(struct schedule *schedule, struct team *team, const struct fan *fan, int64_t done,
                      int64_t piece) {
    int64_t stride = piece + (int64_t)sizeof(struct parcel);
    if (fan->at_root == STEP_RECEIVE)
        return team->rank == fan->root ? take_from_all(schedule, team, &fan->all, done, piece)
                                       : give_piece(schedule, team->node, fan->mine, done, piece);
    return team->rank == fan->root
               ? give_to_all(schedule, team, &fan->all, done, stride)
               : take_piece(schedule, team, fan->root, parcel_from(team, fan->root), fan->mine, done, piece);
}

void fan_shared(struct schedule *schedule, struct team *team, const struct fan *fan) {
    int64_t largest = blocks_largest(&fan->all, team->size);
    int64_t piece = fan->at_root == STEP_RECEIVE
                        ? node_piece_for_overlap(team->node, largest)
                        : parcel_stride(team->node, largest) - (int64_t)sizeof(struct parcel);
    bool copies_first = fan->at_root == STEP_RECEIVE;
    if (team->rank == fan->root && copies_first)
        copy_own(schedule, blocks_at(&fan->all, team->rank), fan->mine);
    for (int64_t done = 0; done < largest; done += piece)
        if (!fan_round(schedule, team, fan, done, piece))
            return;
    if (team->rank == fan->root && !copies_first)
        copy_own(schedule, fan->mine, blocks_at(&fan->all, team->rank));
}

int64_t scatter_first_round(struct schedule *schedule, struct team *team, const struct fan *fan) {
    enum { LONGEST_BLOCK = 8 * KIB - sizeof(struct parcel) };
    struct node *node = team->node;
    int64_t each = fan->all.each;
    if (team->rank == fan->root) {
        if (each <= LONGEST_BLOCK)
            fan_shared(schedule, team, fan);
        return each > LONGEST_BLOCK && give_piece(schedule, node, blocks_at(&fan->all, 0), 0, 0) ? each : 0;
    }
    node_begin_round(node);
    node_look_ahead(node, fan->root, each);
    const struct post *post = node_await(schedule, node, fan->root);
    if (!post)
        return 0;
    if (team->size == 2)
        node_has_heard_all(node);
    each = parcel_at(post, 0)->left;
    if (each <= LONGEST_BLOCK)
        parcel_empty(schedule, team, fan->root,
                     parcel_at(post, parcel_from(team, fan->root) * parcel_stride(node, each)), fan->mine, 0,
                     each);
    else
        schedule_check_length(schedule, team_member(team, fan->root), each, fan->all.each);
    node_end_round(node);
    return each > LONGEST_BLOCK && !schedule->error ? each : 0;
}

/* The rest of a meeting whose post is written: copies this rank's own piece while the others arrive, then
 * takes a parcel from each of their posts. With a `stride` of 0 a post has one for all. */
ALWAYS_INLINE bool meet_and_take(struct schedule *schedule, struct team *team, struct cursor own,
                                 const struct blocks *receive, int64_t first, int64_t stride, int64_t done,
                                 int64_t piece) {
    struct node *node = team->node;
    node_announce(node);
    copy_own(schedule, slice_of(blocks_at(receive, team->rank), done, done + piece),
             slice_of(own, done, done + piece));
    node_look_ahead(node, team_shift(team, 1), cursor_left(&own));
    if (!node_await_all(schedule, node))
        return false;
    for (int distance = 1; distance < team->size; distance++) {
        int source = team_shift(team, distance);
        parcel_empty(schedule, team, source,
                     parcel_at(node_post_of(node, source), first + parcel_from(team, source) * stride),
                     blocks_at(receive, source), done, piece);
    }
    return true;
}

void allgather_shared(struct schedule *schedule, struct team *team, struct cursor mine,
                      const struct blocks *all) {
    struct node *node = team->node;
    int64_t largest = blocks_largest(all, team->size);
    for (int64_t done = 0; done < largest; done += node->capacity) {
        struct post *post = node_begin_writing(schedule, node);
        if (!post)
            return;
        parcel_fill(node, parcel_at(post, 0), mine, done, node->capacity);
        if (!meet_and_take(schedule, team, mine, all, 0, 0, done, node->capacity))
            return;
        node_end_meeting(node);
    }
}

/* Where only each pair knows its sizes, a post's note is the largest block that its rank has, and the parcels
 * come after it. So after one round all know how many more there will be. */
int64_t alltoall_round(struct schedule *schedule, struct team *team, const struct blocks *send,
                       const struct blocks *receive, int64_t *largest, int64_t done) {
    struct node *node = team->node;
    bool known = blocks_are_even(send);
    int64_t first = known ? 0 : sizeof(int64_t);
    int64_t stride = parcel_stride(node, known ? send->each : node->capacity);
    int64_t piece = stride - (int64_t)sizeof(struct parcel);
    struct post *post = node_begin_writing(schedule, node);
    if (!post)
        return -1;
    if (!known)
        post->note = *largest;
    fill_for_each(team, post, first, stride, send, done);
    if (!meet_and_take(schedule, team, blocks_at(send, team->rank), receive, first, stride, done, piece))
        return -1;
    for (int rank = 0; !known && rank < team->size; rank++)
        *largest = max64(*largest, node_post_of(node, rank)->note);
    node_end_meeting(node);
    return done + piece;
}

/* Large blocks on a device go better as messages. A rank that has some says so by an impossible size, and the
 * first pieces then travel twice, which rules out a call in place. */
int64_t alltoall_first_round(struct schedule *schedule, struct team *team, const struct blocks *send,
                             const struct blocks *receive, int64_t *largest) {
    if (*largest >= settings.cma_threshold && !blocks_are_even(send) && send != receive &&
        blocks_have_twin(send, team->size))
        *largest = INT64_MAX;
    int64_t done = alltoall_round(schedule, team, send, receive, largest, 0);
    if (likely(*largest != INT64_MAX) || done < 0)
        return done;
    alltoall_windowed(schedule, team, send, receive);
    return -1;
}

void alltoall_shared(struct schedule *schedule, struct team *team, const struct blocks *send,
                     const struct blocks *receive) {
    int64_t largest = blocks_largest(send, team->size);
    int64_t done = alltoall_first_round(schedule, team, send, receive, &largest);
    while (done >= 0 && done < largest)
        done = alltoall_round(schedule, team, send, receive, &largest, done);
}
