#include "coll/bundle.h"

#include "object/error.h"

#include <inttypes.h>

/* Labels are not aligned. */
struct label {
    int source, target;
    int64_t bytes;
};

struct pile {
    char *labels;
    int64_t bytes, capacity;
};

struct kept_ends {
    struct cursor *blocks, *straight; /* the second has only those that are not bundled */
    int first, count;
};

struct bundle {
    struct team team;
    int64_t limit;
    bool in_place;
    struct kept_ends send, receive;
    struct cursor packed;
    struct pile held, leaving;
    int64_t arriving; /* bytes, in this hop */
};

static int64_t size_with_label(const struct bundle *bundle, int64_t bytes) {
    return (int64_t)sizeof(struct label) + (bytes <= bundle->limit ? bytes : 0);
}

static struct label label_at(const struct pile *pile, int64_t offset) {
    struct label label;
    memcpy(&label, pile->labels + offset, sizeof label);
    return label;
}

/* Returns false if memory is short. */
static bool pile_make_room(struct schedule *schedule, struct pile *pile, int64_t more) {
    if (pile->bytes + more <= pile->capacity)
        return true;
    int64_t capacity = max64(pile->bytes + more, 2 * pile->capacity);
    char *labels = schedule_bytes(schedule, capacity).base;
    if (labels && pile->bytes)
        memcpy(labels, pile->labels, (size_t)pile->bytes);
    if (labels)
        *pile = (struct pile){labels, pile->bytes, capacity};
    return labels;
}

static struct kept_ends keep_ends(struct schedule *schedule, const struct team *team, struct ends ends) {
    struct cursor *blocks = schedule_state(schedule, 2 * ends.count * (int64_t)sizeof *blocks);
    const struct datatype *kept = NULL;
    for (int i = 0; i < ends.count; i++) {
        blocks[i] = ends.first + i == team->rank ? cursor_of_bytes(NULL, 0) : blocks_at(ends.blocks, i);
        if (blocks[i].type && blocks[i].type != kept)
            schedule_keep(schedule, blocks[i].type);
        kept = blocks[i].type;
    }
    return (struct kept_ends){blocks, blocks + ends.count, ends.first, ends.count};
}

static void pick_long_blocks(const struct bundle *bundle, const struct kept_ends *ends) {
    for (int i = 0; i < ends->count; i++)
        ends->straight[i] =
            cursor_left(&ends->blocks[i]) > bundle->limit ? ends->blocks[i] : cursor_of_bytes(NULL, 0);
}

static void pack(struct schedule *schedule, struct bundle *bundle, int rank) {
    const struct kept_ends *send = &bundle->send;
    int64_t total = 0;
    for (int i = 0; i < send->count; i++)
        if (cursor_left(&send->blocks[i]) > 0)
            total += size_with_label(bundle, cursor_left(&send->blocks[i]));
    bundle->packed = schedule_bytes(schedule, total);
    char *next = bundle->packed.base;
    for (int i = 0; i < send->count && next; i++) {
        struct label label = {rank, send->first + i, cursor_left(&send->blocks[i])};
        if (label.bytes == 0)
            continue;
        memcpy(next, &label, sizeof label);
        if (label.bytes <= bundle->limit)
            schedule_copy(schedule, cursor_of_bytes(next + sizeof label, label.bytes), send->blocks[i]);
        next += size_with_label(bundle, label.bytes);
    }
}

/* Routing works on a copy, since a persistent call needs the labels again. */
static void take_up(struct schedule *schedule, void *argument) {
    struct bundle *bundle = argument;
    bundle->held = bundle->leaving = (struct pile){0};
    if (!pile_make_room(schedule, &bundle->held, bundle->packed.bytes))
        return;
    bundle->held.bytes = bundle->packed.bytes;
    schedule_copy(schedule, cursor_of_bytes(bundle->held.labels, bundle->held.bytes), bundle->packed);
}

struct bundle *bundle_new(struct schedule *schedule, const struct team *team, int rank, int64_t limit,
                          struct ends send, struct ends receive) {
    struct bundle *bundle = schedule_state(schedule, sizeof *bundle);
    *bundle = (struct bundle){*team, limit, .in_place = send.blocks == receive.blocks};
    bundle->send = keep_ends(schedule, team, send);
    bundle->receive = keep_ends(schedule, team, receive);
    pick_long_blocks(bundle, &bundle->send);
    pack(schedule, bundle, rank);
    schedule_later(schedule, take_up, bundle);
    return bundle;
}

struct bundle *bundle_of_fan(struct schedule *schedule, const struct team *team, int rank, bool is_root,
                             const struct fan *fan) {
    struct blocks own = blocks_even(fan->mine, cursor_left(&fan->mine));
    struct ends ends = is_root ? (struct ends){&fan->all, 0, team->size} : (struct ends){&own, fan->root, 1};
    struct ends none = {0};
    bool sends = is_root == (fan->at_root == STEP_SEND);
    return bundle_new(schedule, team, rank, BUNDLE_FAN_LIMIT, sends ? ends : none, sends ? none : ends);
}

/* A route within one team. In each hop, labels cover one binary digit of their distance. */
struct leg {
    struct bundle *bundle;
    struct team team;
    enum bundle_route route;
    int root;
    const int *places; /* a target is rank places[target] - first_place of the team; without them, itself */
    int first_place;
    int hops, hops_done;
    int to, from; /* in this hop, or -1 */
};

/* Returns the digit. */
static int find_partners(struct leg *leg) {
    const struct team *team = &leg->team;
    bool inwards = leg->route == ROUTE_TO_ROOT;
    int digit = 1 << (inwards ? leg->hops_done : leg->hops - 1 - leg->hops_done);
    int inner = leg->root, outer = -1;
    if (leg->route == ROUTE_AROUND) {
        inner = team->remote ? leg->root : team_shift(team, -digit);
        outer = team->remote ? leg->root : team_shift(team, digit);
    } else if (!team->remote) {
        int distance = team_shift(team, -leg->root), lower = distance & (digit - 1 + digit);
        inner = lower == digit ? team_shift(team, -digit) : -1;
        outer = lower == 0 && digit < team->size - distance ? team_shift(team, digit) : -1;
    }
    leg->to = inwards ? inner : outer;
    leg->from = inwards ? outer : inner;
    return digit;
}

static bool leaves_in_hop(const struct leg *leg, int target, int digit) {
    if (leg->route == ROUTE_TO_ROOT || leg->team.remote)
        return true;
    int distance = (leg->places ? leg->places[target] - leg->first_place : target) - leg->team.rank;
    return (distance < 0 ? distance + leg->team.size : distance) & digit;
}

static void set_aside_leaving(struct schedule *schedule, const struct leg *leg, int digit) {
    struct pile *held = &leg->bundle->held, *leaving = &leg->bundle->leaving;
    int64_t staying = 0;
    if (!pile_make_room(schedule, leaving, held->bytes))
        return;
    for (int64_t at = 0, size; at < held->bytes; at += size) {
        struct label label = label_at(held, at);
        bool leaves = leaves_in_hop(leg, label.target, digit);
        size = size_with_label(leg->bundle, label.bytes);
        memmove(leaves ? leaving->labels + leaving->bytes : held->labels + staying, held->labels + at,
                (size_t)size);
        *(leaves ? &leaving->bytes : &staying) += size;
    }
    held->bytes = staying;
}

static later_steps swap_lengths;

static void swap_piles(struct schedule *schedule, void *argument) {
    struct leg *leg = argument;
    struct bundle *bundle = leg->bundle;
    struct pile *held = &bundle->held;
    if (!pile_make_room(schedule, held, bundle->arriving))
        return;
    schedule_send(schedule, &leg->team, leg->to,
                  cursor_of_bytes(bundle->leaving.labels, bundle->leaving.bytes));
    schedule_receive(schedule, &leg->team, leg->from,
                     cursor_of_bytes(address_add(held->labels, held->bytes), bundle->arriving));
    held->bytes += bundle->arriving;
    schedule_later(schedule, swap_lengths, leg);
}

/* Begins the next hop that this rank has a part in. */
static void swap_lengths(struct schedule *schedule, void *argument) {
    struct leg *leg = argument;
    struct bundle *bundle = leg->bundle;
    int digit = 0;
    for (leg->to = leg->from = -1; leg->to < 0 && leg->from < 0; leg->hops_done++) {
        if (leg->hops_done == leg->hops)
            return;
        digit = find_partners(leg);
    }
    bundle->leaving.bytes = bundle->arriving = 0;
    if (leg->to >= 0) {
        set_aside_leaving(schedule, leg, digit);
        schedule_send(schedule, &leg->team, leg->to,
                      cursor_of_bytes(&bundle->leaving.bytes, sizeof(int64_t)));
    }
    if (leg->from >= 0)
        schedule_receive(schedule, &leg->team, leg->from,
                         cursor_of_bytes(&bundle->arriving, sizeof(int64_t)));
    schedule_later(schedule, swap_piles, leg);
}

static void begin_leg(struct schedule *schedule, void *argument) {
    ((struct leg *)argument)->hops_done = 0;
    swap_lengths(schedule, argument);
}

static void add_leg(struct schedule *schedule, struct leg leg) {
    if (leg.team.size == 1 && !leg.team.remote)
        return;
    leg.hops = leg.team.remote ? 1 : 32 - __builtin_clz((unsigned)leg.team.size - 1);
    schedule_later(schedule, begin_leg, memcpy(schedule_state(schedule, sizeof leg), &leg, sizeof leg));
}

void bundle_route(struct schedule *schedule, struct bundle *bundle, const struct team *team,
                  enum bundle_route route, int root, bool by_node) {
    const struct placement *placement = team->placement;
    if (!by_node || !placement) {
        add_leg(schedule, (struct leg){bundle, *team, route, .root = root});
        return;
    }
    struct levels levels = team_levels(team, root);
    struct leg within = {bundle,
                         *levels.local,
                         ROUTE_TO_ROOT,
                         levels.local_head,
                         placement->position,
                         .first_place = placement->starts[levels.leaders.rank]};
    if (route != ROUTE_FROM_ROOT)
        add_leg(schedule, within);
    if (levels.leading)
        add_leg(schedule,
                (struct leg){bundle, levels.leaders, route, levels.root_node, .places = placement->node_of});
    within.route = ROUTE_FROM_ROOT;
    if (route != ROUTE_TO_ROOT)
        add_leg(schedule, within);
}

/* A label says which way its block comes, even if that is longer or shorter than its place. A block
 * without one is empty. */
static void unpack(struct schedule *schedule, struct bundle *bundle) {
    const struct kept_ends *receive = &bundle->receive;
    for (int i = 0; i < receive->count; i++)
        receive->straight[i] = cursor_of_bytes(NULL, 0);
    for (int64_t at = 0; at < bundle->held.bytes;) {
        struct label label = label_at(&bundle->held, at);
        int index = label.source - receive->first;
        char *data = bundle->held.labels + at + sizeof label;
        at += size_with_label(bundle, label.bytes);
        if (index < 0 || index >= receive->count) {
            schedule_report_length(schedule, label.source, label.bytes, 0);
            schedule_fail(schedule, schedule->error);
            continue;
        }
        bool is_long = label.bytes > bundle->limit;
        schedule_check_length(schedule, label.source, label.bytes, cursor_left(&receive->blocks[index]));
        /* No receive would take that block, so its sender has to be told. */
        if (is_long && cursor_left(&receive->blocks[index]) == 0)
            schedule_fail(schedule, schedule->error);
        if (is_long)
            receive->straight[index] = receive->blocks[index];
        else
            schedule_copy(schedule, receive->blocks[index], cursor_of_bytes(data, label.bytes));
    }
}

static void move_long_blocks(struct schedule *schedule, enum step_kind kind, const struct team *team,
                             const struct kept_ends *ends) {
    for (int i = 0, moved = 0; i < ends->count; i++) {
        schedule_move(schedule, kind, team, ends->first + i, ends->straight[i]);
        if (cursor_left(&ends->straight[i]) > 0 && ++moved % TRANSFER_WINDOW == 0)
            schedule_wait(schedule);
    }
}

/* In place, a long block is swapped with one of its own length, or else one end would wait in vain. */
static void check_swapped_blocks(struct schedule *schedule, const struct bundle *bundle) {
    for (int rank = 0; rank < bundle->send.count; rank++) {
        int64_t bytes = cursor_left(&bundle->send.straight[rank]);
        if (bytes > 0 && cursor_left(&bundle->receive.straight[rank]) == 0)
            schedule_fail(schedule, error_new(MPI_ERR_COUNT,
                                              "rank %d has a shorter block than the %" PRId64
                                              " bytes of this rank; in place the two must be equal",
                                              rank, bytes));
    }
}

static void deliver(struct schedule *schedule, void *argument) {
    struct bundle *bundle = argument;
    unpack(schedule, bundle);
    if (bundle->send.count > 1 && bundle->receive.count > 1) {
        struct scattered out = {.list = bundle->send.straight}, in = {.list = bundle->receive.straight};
        struct blocks send = blocks_scattered(&out), receive = blocks_scattered(&in);
        if (bundle->in_place)
            check_swapped_blocks(schedule, bundle);
        alltoall_windowed(schedule, &bundle->team, bundle->in_place ? &receive : &send, &receive);
        return;
    }
    move_long_blocks(schedule, STEP_SEND, &bundle->team, &bundle->send);
    move_long_blocks(schedule, STEP_RECEIVE, &bundle->team, &bundle->receive);
    schedule_wait(schedule);
}

void bundle_deliver(struct schedule *schedule, struct bundle *bundle) {
    schedule_later(schedule, deliver, bundle);
}

static void fan_bundled(struct schedule *schedule, const struct team *team, const struct fan *fan,
                        bool by_node) {
    bool is_root = team->rank == fan->root;
    struct bundle *bundle = bundle_of_fan(schedule, team, team->rank, is_root, fan);
    bundle_route(schedule, bundle, team, fan->at_root == STEP_RECEIVE ? ROUTE_TO_ROOT : ROUTE_FROM_ROOT,
                 fan->root, by_node);
    bundle_deliver(schedule, bundle);
    if (is_root)
        fan_copy(schedule, fan, blocks_at(&fan->all, team->rank), fan->mine);
}

void fanv_binomial(struct schedule *schedule, struct team *team, const struct fan *fan) {
    fan_bundled(schedule, team, fan, false);
}

void fanv_two_level(struct schedule *schedule, struct team *team, const struct fan *fan) {
    fan_bundled(schedule, team, fan, true);
}

/* The limits are as in alltoall's table. A leader carries its whole node's blocks. */
static void alltoall_bundled(struct schedule *schedule, const struct team *team, const struct blocks *send,
                             const struct blocks *receive, bool by_node) {
    struct bundle *bundle =
        bundle_new(schedule, team, team->rank, by_node ? 64 : 256, (struct ends){send, 0, team->size},
                   (struct ends){receive, 0, team->size});
    bundle_route(schedule, bundle, team, ROUTE_AROUND, 0, by_node);
    bundle_deliver(schedule, bundle);
    schedule_copy(schedule, blocks_at(receive, team->rank), blocks_at(send, team->rank));
}

void alltoallv_bruck(struct schedule *schedule, struct team *team, const struct blocks *send,
                     const struct blocks *receive) {
    alltoall_bundled(schedule, team, send, receive, false);
}

void alltoallv_two_level(struct schedule *schedule, struct team *team, const struct blocks *send,
                         const struct blocks *receive) {
    alltoall_bundled(schedule, team, send, receive, true);
}
