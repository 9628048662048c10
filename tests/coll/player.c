#include "player.h"

#include "base/memory.h"

struct move {
    char *data;
    int32_t bytes;
    int32_t peer : 24;
    uint32_t kind : 7, matched : 1;
};

struct tally {
    int64_t moved[STEP_WAIT], waits, in_flight;
};

static void check_bound(const char *what, int64_t got, struct bound bound, int size, int64_t unit) {
    int levels = 32 - __builtin_clz((unsigned)size - 1);
    double most = (double)unit * (bound.constant + bound.per_level * levels +
                                  (bound.per_rank + bound.per_rank_and_level * levels) * size);
    if ((double)got > most)
        FAIL("%lld %s, where the bound is %.0f", (long long)got, what, most);
}

static void begin(const struct job *job, int rank, struct schedule *schedule) {
    schedule_init(schedule, NULL, 0, true);
    job->record(job, rank, schedule);
    CHECK_EQUAL(schedule->error, 0);
    schedule_rewind(schedule);
}

static void finish(const struct job *job, struct schedule *schedule, const struct tally *tally) {
    CHECK_EQUAL(schedule->error, 0);
    CHECK_EQUAL(tally->in_flight, 0);
    check_bound("waits", tally->waits, job->waits, job->size, 1);
    check_bound("bytes", max64(tally->moved[STEP_SEND], tally->moved[STEP_RECEIVE]), job->moved, job->size,
                job->unit);
    schedule_free_scratch(schedule, NULL);
}

/* The next transfer or wait. Returns false at the end. */
static inline bool next_move(const struct job *job, int rank, struct schedule *schedule, struct tally *tally,
                             struct move *move) {
    const struct schedule_step *step;
    while ((step = schedule_next(schedule)) && step->kind > STEP_WAIT)
        if (job->carries_data)
            schedule_run_step(schedule, step);
    if (!step)
        return false;
    if (step->kind == STEP_WAIT) {
        *move = (struct move){.kind = STEP_WAIT};
        tally->waits++;
        tally->in_flight = 0;
        return true;
    }
    bool in_second = (rank >= job->first_group) != step->transfer.remote;
    int peer = step->transfer.rank + (in_second ? job->first_group : 0);
    CHECK(step->transfer.rank >= 0 && peer < (in_second ? job->size : job->first_group) && peer != rank);
    CHECK(++tally->in_flight <= 4 * (int64_t)TRANSFER_WINDOW);
    *move = (struct move){step->transfer.data.base, (int32_t)cursor_left(&step->transfer.data),
                          peer & 0x7fffff, step->kind == STEP_SEND ? STEP_SEND : STEP_RECEIVE, false};
    tally->moved[step->kind] += move->bytes;
    return true;
}

/* A rank has posted the moves from `first` up to the wait at `end`. */
struct player {
    struct schedule *schedule; /* NULL once all its moves are here */
    struct tally tally;
    struct move *moves;
    int first, end, count, capacity, unmatched;
};

/* Takes the moves up to the next wait, or all that are left where no data decides them. */
static void take_moves(const struct job *job, int rank, struct player *player) {
    player->first = player->end = player->count = 0;
    for (struct move move; next_move(job, rank, player->schedule, &player->tally, &move);) {
        if (player->count == player->capacity) {
            player->capacity = 2 * player->capacity + 4;
            player->moves = memory_resize(player->moves, (size_t)player->capacity, sizeof move);
        }
        player->moves[player->count++] = move;
        if (job->carries_data && move.kind == STEP_WAIT)
            return;
    }
    finish(job, player->schedule, &player->tally);
    free(player->schedule);
    player->schedule = NULL;
}

/* Pairs a move with the oldest one that its peer has posted for it. Returns whether that frees the peer. */
static bool match(const struct job *job, struct player *players, int rank, struct move *move) {
    struct player *peer = &players[move->peer];
    for (int i = peer->first; i < peer->end; i++) {
        struct move *other = &peer->moves[i];
        if (!other->matched && other->peer == rank && other->kind != move->kind) {
            CHECK_EQUAL(other->bytes, move->bytes);
            if (job->carries_data)
                memcpy((move->kind == STEP_SEND ? other : move)->data,
                       (move->kind == STEP_SEND ? move : other)->data, (size_t)move->bytes);
            other->matched = move->matched = true;
            players[rank].unmatched--;
            return --peer->unmatched == 0;
        }
    }
    return false;
}

/* Steps past the wait that has ended. Returns false if the rank has no more to do. */
static bool open_round(const struct job *job, int rank, struct player *player) {
    if (player->end < player->count)
        player->first = ++player->end;
    if (player->end == player->count && player->schedule)
        take_moves(job, rank, player);
    return player->end < player->count;
}

void job_play(const struct job *job) {
    int size = job->size, *runnable = memory_zeroed((size_t)size, sizeof *runnable), finished = 0;
    struct player *players = memory_zeroed((size_t)size, sizeof *players);
    /* The rank that was freed last goes first, since its moves are still in the cache. */
    for (int begun = 0, waiting = 0; waiting > 0 || begun < size;) {
        bool is_new = waiting == 0;
        int rank = is_new ? begun++ : runnable[--waiting];
        struct player *player = &players[rank];
        if (is_new)
            begin(job, rank, player->schedule = memory_alloc(sizeof *player->schedule));
        while (player->unmatched == 0 && open_round(job, rank, player)) {
            for (; player->moves[player->end].kind != STEP_WAIT; player->end++) {
                player->unmatched++;
                if (match(job, players, rank, &player->moves[player->end]))
                    runnable[waiting++] = player->moves[player->end].peer;
            }
        }
        finished += player->unmatched == 0;
    }
    CHECK_EQUAL(finished, size);
    for (int rank = 0; rank < size; rank++) {
        CHECK(players[rank].tally.waits > 0);
        free(players[rank].moves);
    }
    free(players);
    free(runnable);
}

/* What the rank last hashed has with one peer. */
struct account {
    int owner; /* that rank + 1 */
    uint32_t messages[STEP_WAIT];
    uint64_t sums[STEP_WAIT];
};

/* Returns the sum of its sends less that of its receives. */
static uint64_t hash_rank(const struct job *job, int rank, struct account *accounts) {
    struct schedule schedule;
    struct tally tally = {0};
    uint64_t balance = 0;
    begin(job, rank, &schedule);
    for (struct move move; next_move(job, rank, &schedule, &tally, &move);) {
        if (move.kind == STEP_WAIT)
            continue;
        struct account *account = &accounts[move.peer];
        if (account->owner != rank + 1)
            *account = (struct account){.owner = rank + 1};
        bool sends = move.kind == STEP_SEND;
        struct random mixer = {(uint64_t)(sends ? rank : move.peer) << 32 |
                               (uint64_t)(sends ? move.peer : rank)};
        mixer.state =
            random_next(&mixer) ^ ((uint64_t)account->messages[move.kind]++ << 32 | (uint64_t)move.bytes);
        uint64_t hash = random_next(&mixer);
        account->sums[move.kind] += hash;
        balance += sends ? hash : -hash;
    }
    CHECK(tally.waits > 0);
    finish(job, &schedule, &tally);
    return balance;
}

void job_balance(const struct job *job) {
    struct account *accounts = memory_zeroed((size_t)job->size, sizeof *accounts);
    uint64_t balance = 0;
    for (int rank = 0; rank < job->size; rank++)
        balance += hash_rank(job, rank, accounts);
    CHECK(balance == 0);
    free(accounts);
}

static void check_against_partners(const struct job *job, int rank, struct random *random) {
    enum { PARTNERS = 2 };
    struct account *mine = memory_zeroed((size_t)job->size, sizeof *mine);
    hash_rank(job, rank, mine);
    for (int i = 0, peer = random_below(random, job->size); i < PARTNERS; i++) {
        do
            peer = (peer + 1) % job->size;
        while (!mine[peer].owner);
        struct account *theirs = memory_zeroed((size_t)job->size, sizeof *theirs);
        hash_rank(job, peer, theirs);
        CHECK(mine[peer].sums[STEP_SEND] == theirs[rank].sums[STEP_RECEIVE]);
        CHECK(mine[peer].sums[STEP_RECEIVE] == theirs[rank].sums[STEP_SEND]);
        free(theirs);
    }
    free(mine);
}

void job_sample(const struct job *job, int root) {
    const char *seed = getenv("TEST_SEED");
    struct random random = {seed ? strtoull(seed, NULL, 10) : 0};
    const int ranks[] = {0, root, job->size - 1, random_below(&random, job->size)};
    for (size_t i = 0; i < count_of(ranks); i++)
        check_against_partners(job, ranks[i], &random);
}
