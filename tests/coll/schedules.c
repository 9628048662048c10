/* Records every rank's schedule of a large team in one process, and plays them against each other. No send
 * may complete before its receive is posted, so a schedule that finishes here cannot deadlock. */
#include "base/memory.h"
#include "base/settings.h"
#include "check.h"
#include "coll/select.h"

/* Buffers are never touched, so any address will do. */
static char *const send_buffer = (char *)0x100000000000, *const receive_buffer = (char *)0x200000000000;

/* Nor is scratch memory, of which all ranks together ask for many gigabytes: too much to poison and track. */
const char *__asan_default_options(void); // NOLINT(*-reserved-identifier,cert-dcl*,*-identifier-naming)
__attribute__((visibility("default"))) const char *__asan_default_options(void) {
    return "poison_heap=0:quarantine_size_mb=0:malloc_context_size=0:max_malloc_fill_size=0";
}

enum kind { BARRIER, BCAST, GATHER, SCATTER, ALLGATHER, ALLTOALL, REDUCE, ALLREDUCE, REDUCE_SCATTER, SCAN };

/* In terms of the ranks p, their logarithm L rounded up, and the bytes n of one block or of the vector. */
struct bound {
    double constant, per_level, per_rank, per_rank_and_level;
};

static const struct algorithm {
    enum kind kind;
    const char *name;
    int largest_team;
    int64_t bytes;
    struct bound waits; /* of one rank */
    struct bound moved; /* by one rank in either direction, in units of n */
} algorithms[] = {
    {BARRIER, "dissemination", 65536, 0, {.per_level = 1}, {.constant = 0}},
    {BARRIER, "tree", 65536, 0, {.constant = 4}, {.constant = 0}},
    {BARRIER, "two_level", 65536, 1, {.constant = 6, .per_level = 1}, {.per_level = 2}},
    {BCAST, "binomial", 65536, 1000, {.constant = 2}, {.per_level = 1}},
    {BCAST, "knomial", 65536, 1000, {.constant = 2}, {.per_level = 7.0 / 3}},
    {BCAST, "flat", 1000, 1000, {.constant = 2}, {.per_level = 31.0 / 5}},
    {BCAST, "scatter_allgather", 65536, 1 << 16, {.constant = 2, .per_level = 1}, {.constant = 2.01}},
    {BCAST, "pipeline", 65536, 1 << 20, {.constant = 5}, {.constant = 1}},
    {BCAST, "two_level", 65536, 2000, {.constant = 4}, {.constant = 1, .per_level = 1}},
    {GATHER, "binomial", 65536, 4, {.constant = 2}, {.per_rank = 1}},
    {GATHER, "linear", 65536, 4, {.constant = 1, .per_rank = 1.0 / 32}, {.per_rank = 1}},
    {GATHER, "two_level", 1000, 4, {.constant = 4}, {.per_rank = 1}},
    {SCATTER, "binomial", 65536, 4, {.constant = 2}, {.per_rank = 1}},
    {SCATTER, "two_level", 1000, 4, {.constant = 4}, {.per_rank = 1}},
    {ALLGATHER, "bruck", 65536, 4, {.per_level = 1}, {.per_rank = 1}},
    {ALLGATHER, "recursive_doubling", 65536, 4, {.per_level = 1}, {.per_rank = 1}},
    {ALLGATHER, "ring", 1000, 4, {.per_rank = 1}, {.per_rank = 1}},
    {ALLGATHER, "two_level", 1000, 4, {.constant = 4, .per_level = 1}, {.per_rank_and_level = 1}},
    {ALLTOALL, "bruck", 1000, 4, {.per_level = 1}, {.per_rank_and_level = 0.5}},
    {ALLTOALL, "windowed", 1000, 4, {.constant = 1, .per_rank = 1.0 / 32}, {.per_rank = 1}},
    {ALLTOALL, "two_level", 1000, 4, {.constant = 2, .per_level = 1}, {.per_rank = 48 * 7}},
    {REDUCE, "binomial", 65536, 1000, {.per_level = 1}, {.per_level = 1}},
    {REDUCE, "halving", 65536, 1 << 16, {.per_level = 2}, {.constant = 3}},
    {REDUCE, "two_level", 65536, 1000, {.constant = 1, .per_level = 1}, {.constant = 1, .per_level = 1}},
    {ALLREDUCE, "recursive_doubling", 65536, 1000, {.constant = 1, .per_level = 1}, {.per_level = 1}},
    {ALLREDUCE, "halving", 65536, 1 << 16, {.per_level = 2}, {.constant = 3}},
    {ALLREDUCE, "ring", 1000, 1000, {.per_rank = 2}, {.constant = 2}},
    {ALLREDUCE, "two_level", 65536, 2000, {.constant = 4, .per_level = 1}, {.constant = 2, .per_level = 1}},
    {REDUCE_SCATTER, "halving", 65536, 1, {.constant = 1, .per_level = 1}, {.per_rank = 3}},
    {REDUCE_SCATTER, "two_level", 1000, 1, {.constant = 4, .per_level = 1}, {.per_rank_and_level = 1}},
    {SCAN, "auto", 65536, 1000, {.constant = 1, .per_level = 1}, {.per_level = 1}},
};

static int *const setting_of[] = {
    &settings.barrier_algorithm,    &settings.bcast_algorithm,     &settings.gather_algorithm,
    &settings.scatter_algorithm,    &settings.allgather_algorithm, &settings.alltoall_algorithm,
    &settings.reduce_algorithm,     &settings.allreduce_algorithm, &settings.reduce_scatter_algorithm,
    &settings.allgatherv_algorithm, &settings.alltoallv_algorithm};

static const struct rule *const rules_of[] = {barrier_rules,   bcast_rules,     fan_rules,
                                              fan_rules,       allgather_rules, alltoall_rules,
                                              reduce_rules,    allreduce_rules, reduce_scatter_rules,
                                              allgather_rules, alltoallv_rules};

static const struct setting *setting_for(const int *value) {
    const struct setting *setting = setting_table;
    while (setting->value != value)
        setting++;
    return setting;
}

static void emit(struct schedule *schedule, struct team *team, enum kind kind, int64_t bytes) {
    int root = team->size / 3;
    struct cursor one = cursor_of_bytes(send_buffer, bytes);
    struct blocks send = blocks_even(cursor_of_bytes(send_buffer, team->size * bytes), bytes);
    struct blocks receive = blocks_even(cursor_of_bytes(receive_buffer, team->size * bytes), bytes);
    struct vector vector = {send_buffer, receive_buffer, bytes};
    schedule->type = datatype_byte;
    schedule->op = op_predefined(OP_BOR);
    if (kind == BARRIER)
        barrier_run(schedule, team);
    else if (kind == BCAST)
        bcast_run(schedule, team, one, root);
    else if (kind == GATHER || kind == SCATTER)
        fan_run(schedule, team, &(struct fan){kind == GATHER ? STEP_RECEIVE : STEP_SEND, root, one, receive});
    else if (kind == ALLGATHER)
        allgather_run(schedule, team, one, &receive);
    else if (kind == ALLTOALL)
        alltoall_run(schedule, team, &send, &receive);
    else if (kind == REDUCE)
        reduce_run(schedule, team, vector, root);
    else if (kind == ALLREDUCE)
        allreduce_run(schedule, team, vector);
    else if (kind == REDUCE_SCATTER)
        reduce_scatter_run(schedule, team, (struct vector){send_buffer, receive_buffer, send.whole.bytes},
                           &send);
    else
        scan_exclusive(schedule, team, vector);
}

struct move {
    int32_t bytes, peer;
    uint8_t kind;
    bool matched;
};

/* A rank has posted the moves from `first` up to the wait at `end`. */
struct player {
    int first, end, last, unmatched;
};

static struct move *moves;
static int move_count, move_capacity;

static void check_bound(const char *what, double got, struct bound bound, int size, double unit) {
    int levels = 32 - __builtin_clz((unsigned)size - 1);
    double most = unit * (bound.constant + bound.per_level * levels +
                          (bound.per_rank + bound.per_rank_and_level * levels) * size);
    if (got > most)
        FAIL("%.0f %s, where the bound is %.0f", got, what, most);
}

static void keep_moves(const struct schedule *schedule, const struct algorithm *algorithm,
                       const struct team *team) {
    int64_t moved[STEP_WAIT] = {0}, waits = 0, in_flight = 0;
    if (move_count + schedule->step_count > move_capacity) {
        move_capacity = 2 * (move_count + schedule->step_count);
        moves = memory_resize(moves, (size_t)move_capacity, sizeof *moves);
    }
    for (const struct step *step = schedule->steps; step != schedule->steps + schedule->step_count; step++) {
        if (step->kind == STEP_WAIT) {
            moves[move_count++] = (struct move){.kind = STEP_WAIT};
            waits++;
            in_flight = 0;
        } else if (step->kind < STEP_WAIT) {
            int peer = step->transfer.rank;
            CHECK(peer >= 0 && peer < team->size && peer != team->rank);
            CHECK(++in_flight <= 3 * (int64_t)TRANSFER_WINDOW);
            moves[move_count++] =
                (struct move){(int32_t)cursor_left(&step->transfer.data), peer, (uint8_t)step->kind, false};
            moved[step->kind] += cursor_left(&step->transfer.data);
        }
    }
    CHECK_EQUAL(in_flight, 0);
    check_bound("waits", (double)waits, algorithm->waits, team->size, 1);
    check_bound("bytes", (double)max64(moved[STEP_SEND], moved[STEP_RECEIVE]), algorithm->moved, team->size,
                (double)algorithm->bytes);
}

/* Pairs a move with the oldest one that its peer has posted for it. Returns whether that frees the peer. */
static bool match(struct player *players, int rank, struct move *move) {
    struct player *peer = &players[move->peer];
    for (struct move *other = &moves[peer->first]; other != &moves[peer->end]; other++) {
        if (!other->matched && other->peer == rank && other->kind != move->kind) {
            CHECK_EQUAL(other->bytes, move->bytes);
            other->matched = move->matched = true;
            players[rank].unmatched--;
            return --peer->unmatched == 0;
        }
    }
    return false;
}

static void play(struct player *players, int size) {
    int *runnable = memory_zeroed((size_t)size, sizeof *runnable), head = 0, waiting = size;
    for (int rank = 0; rank < size; rank++)
        runnable[rank] = rank;
    for (; waiting > 0; waiting--, head = (head + 1) % size) {
        int rank = runnable[head];
        struct player *player = &players[rank];
        while (player->unmatched == 0 && player->end < player->last) {
            player->first = player->end += moves[player->end].kind == STEP_WAIT;
            for (; player->end < player->last && moves[player->end].kind != STEP_WAIT; player->end++) {
                player->unmatched++;
                if (match(players, rank, &moves[player->end]))
                    runnable[(head + waiting++) % size] = moves[player->end].peer;
            }
        }
    }
    for (int rank = 0; rank < size; rank++)
        if (players[rank].end != players[rank].last)
            FAIL("rank %d waits for ever", rank);
    free(runnable);
}

/* Nodes have 48 ranks, and the last has the rest. */
static struct team team_for(const struct algorithm *algorithm, int size) {
    struct team team = team_plain(size, 0);
    if (strcmp(algorithm->name, "two_level") == 0) {
        int64_t *nodes = memory_zeroed((size_t)size, sizeof *nodes);
        for (int rank = 0; rank < size; rank++)
            nodes[rank] = rank / 48;
        team_lay_out(&team, nodes);
        free(nodes);
    }
    return team;
}

static void check_algorithm(const struct algorithm *algorithm, int size) {
    static char label[80];
    (void)snprintf(label, sizeof label, "kind %d by %s on %d ranks", (int)algorithm->kind, algorithm->name,
                   size);
    check_current_case = label;
    struct settings saved = settings;
    if (algorithm->kind != SCAN)
        CHECK(setting_assign(setting_for(setting_of[algorithm->kind]), algorithm->name));
    struct team team = team_for(algorithm, size);
    struct player *players = memory_zeroed((size_t)size, sizeof *players);
    struct schedule schedule = {0};
    move_count = 0;
    for (int rank = 0; rank < size; rank++) {

        schedule_init(&schedule, NULL, 0, true);

        team_set_rank(&team, rank);
        emit(&schedule, &team, algorithm->kind, algorithm->bytes);
        CHECK_EQUAL(schedule.error, 0);
        players[rank].first = players[rank].end = move_count;
        keep_moves(&schedule, algorithm, &team);
        players[rank].last = move_count;
        schedule_free_scratch(&schedule);
    }
    CHECK(move_count >= size);
    play(players, size);

    free(players);
    team_clear(&team);
    settings = saved;
}

static void check_all_on(int size) {
    for (size_t i = 0; i < count_of(algorithms); i++)
        if (size <= algorithms[i].largest_team)
            check_algorithm(&algorithms[i], size);
}

static void a_thousand_ranks(void) {
    check_all_on(1000);
}

static void sixty_five_thousand_ranks(void) {
    check_all_on(65536);
}

static void settings_and_rules_have_the_same_names(void) {
    for (size_t i = 0; i < count_of(setting_of); i++) {
        unsigned named = 1;
        for (const struct rule *rule = rules_of[i]; rule->name; rule++) {
            CHECK(setting_assign(setting_for(setting_of[i]), rule->name));
            named |= 1U << *setting_of[i];
        }
        const char *word;
        for (*setting_of[i] = 0; setting_chosen_word(setting_of[i], &word); ++*setting_of[i])
            CHECK(named & 1U << *setting_of[i]);
        *setting_of[i] = 0;
    }
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {CASE(settings_and_rules_have_the_same_names),
                                             CASE(a_thousand_ranks), CASE(sixty_five_thousand_ranks)};
    RUN_CASES(cases, argc, argv);
    free(moves);
    return 0;
}
