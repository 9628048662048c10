/* Every communication call, in every kind of epoch, against the same call done by hand. */
#include "flavors.h"

#include <stddef.h>

enum { CELLS = 160000, TRIALS = 32 };

enum mode { BY_FENCE, BY_POST, BY_LOCK, BY_SHARED_LOCK, BY_LOCK_ALL, MODE_COUNT };
enum call { PUT, GET, ACCUMULATE, GET_ACCUMULATE, CALL_COUNT };

static void begin(const struct window *window, enum mode mode) {
    MPI_Barrier(window->comm);
    if (mode == BY_FENCE) {
        MPI_Win_fence(MPI_MODE_NOPRECEDE, window->win);
    } else if (mode == BY_POST) {
        MPI_Group origin = window_group_of(window, (window->rank + window->size - 1) % window->size);
        MPI_Group target = window_group_of(window, window->next);
        MPI_Win_start(target, 0, window->win);
        MPI_Win_post(origin, 0, window->win);
        MPI_Group_free(&origin);
        MPI_Group_free(&target);
    } else if (mode == BY_LOCK_ALL) {
        MPI_Win_lock_all(0, window->win);
    } else {
        MPI_Win_lock(mode == BY_LOCK ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED, window->next, 0, window->win);
    }
}

static void end(const struct window *window, enum mode mode) {
    if (mode == BY_FENCE) {
        MPI_Win_fence(MPI_MODE_NOSUCCEED, window->win);
    } else if (mode == BY_POST) {
        MPI_Win_complete(window->win);
        for (int is_done = 0; !is_done;)
            MPI_Win_test(window->win, &is_done);
    } else {
        if (mode == BY_LOCK_ALL)
            MPI_Win_unlock_all(window->win);
        else
            MPI_Win_unlock(window->next, window->win);
        window_refresh(window);
    }
}

/* A datatype of ints, and the cell of each. */
struct shape {
    MPI_Datatype type;
    int count;
    int cells[CELLS / 2];
};

static void choose_shape(struct shape *shape, int length, struct random *random) {
    int kind = random_below(random, 4);
    for (int i = 0; i < length; i++)
        shape->cells[i] = kind == 0   ? i
                          : kind == 1 ? 2 * i
                          : kind == 2 ? 2 * i + random_below(random, 2)
                                      : length - 1 - i;
    shape->count = kind < 2 ? length : 1;
    if (kind < 2)
        MPI_Type_create_resized(MPI_INT, 0, (MPI_Aint)sizeof(int) << kind, &shape->type);
    else
        MPI_Type_create_indexed_block(length, 1, shape->cells, MPI_INT, &shape->type);
    MPI_Type_commit(&shape->type);
}

struct trial {
    enum call call;
    bool has_request;
    MPI_Op op;
    int length, skipped;
    struct shape origin, result, target;
    int given[CELLS], fetched[CELLS], window[CELLS];
};

static void make_call(struct trial *trial, const struct window *window) {
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Aint at = window->starts[window->next] + trial->skipped * (MPI_Aint)sizeof(int);
#define ORIGIN trial->given, trial->origin.count, trial->origin.type
#define RESULT trial->fetched, trial->result.count, trial->result.type
#define TARGET window->next, at, trial->target.count, trial->target.type
#define EITHER(plain, with_request, ...) \
    (trial->has_request ? with_request(__VA_ARGS__, window->win, &request) : plain(__VA_ARGS__, window->win))
    if (trial->call == PUT)
        EITHER(MPI_Put, MPI_Rput, ORIGIN, TARGET);
    else if (trial->call == GET)
        EITHER(MPI_Get, MPI_Rget, RESULT, TARGET);
    else if (trial->call == ACCUMULATE)
        EITHER(MPI_Accumulate, MPI_Raccumulate, ORIGIN, TARGET, trial->op);
    else
        EITHER(MPI_Get_accumulate, MPI_Rget_accumulate, ORIGIN, RESULT, TARGET, trial->op);
    MPI_Type_free(&trial->origin.type);
    MPI_Type_free(&trial->result.type);
    MPI_Type_free(&trial->target.type);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* Every rank draws the same numbers, so each is the target of the call that it makes itself. */
static void check_outcome(struct trial *trial, const struct window *window, size_t used) {
    bool fetches = trial->call == GET || trial->call == GET_ACCUMULATE;
    for (int i = 0; i < trial->length; i++) {
        int *cell = &trial->window[trial->skipped + trial->target.cells[i]];
        int given = trial->given[trial->origin.cells[i]], *fetched = &trial->fetched[trial->result.cells[i]];
        CHECK_EQUAL(*fetched, fetches ? *cell : 0);
        *fetched = 0;
        if (trial->call == PUT || (trial->call != GET && trial->op == MPI_REPLACE))
            *cell = given;
        else if (trial->call != GET && trial->op != MPI_NO_OP)
            *cell = trial->op == MPI_SUM ? *cell + given : *cell > given ? *cell : given;
    }
    for (size_t i = 0; i < used; i++) {
        CHECK_EQUAL(trial->fetched[i], 0);
        CHECK_EQUAL(((int *)(void *)window->memory)[i], trial->window[i]);
    }
}

static void run_trials(struct window *window) {
    static struct trial trial;
    static const int lengths[] = {1, 2, 7, 100, 750, 753, 5000, 70001};
    const MPI_Op ops[] = {MPI_SUM, MPI_MAX, MPI_REPLACE, MPI_NO_OP};
    struct random random = {window->flavor};
    for (int round = 0; round < TRIALS; round++) {
        trial.call = (enum call)(round % CALL_COUNT);
        trial.length = lengths[round / CALL_COUNT];
        trial.has_request = random_below(&random, 2);
        trial.op = ops[random_below(&random, trial.call == GET_ACCUMULATE ? 4 : 3)];
        trial.skipped = random_below(&random, 9);
        choose_shape(&trial.origin, trial.length, &random);
        choose_shape(&trial.result, trial.length, &random);
        choose_shape(&trial.target, trial.length, &random);
        size_t used = 2 * (size_t)trial.length + 16;
        for (size_t i = 0; i < used; i++) {
            trial.given[i] = 1 + random_below(&random, 1000);
            trial.window[i] = 1 + random_below(&random, 1000);
        }
        memcpy(window->memory, trial.window, used * sizeof(int));
        enum mode mode = (enum mode)random_below(&random, MODE_COUNT);
        begin(window, mode);
        make_call(&trial, window);
        end(window, mode);
        check_outcome(&trial, window, used);
    }
}

static void random_calls_match_the_model(void) {
    on_every_flavor(CELLS * sizeof(int), run_trials);
}

static void update_single_elements(struct window *window) {
    const MPI_Datatype types[] = {MPI_UINT8_T, MPI_INT16_T, MPI_UNSIGNED, MPI_INT64_T};
    MPI_Win win = window->win;
    MPI_Win_lock_all(0, win);
    for (int i = 0; i < 8; i++) {
        /* The second four are not aligned. */
        MPI_Aint at = window->starts[window->next] + 16 * i + i / 4;
        uint64_t five = 5, nine = 9, old[6] = {0};
        MPI_Fetch_and_op(&five, &old[0], types[i % 4], window->next, at, MPI_SUM, win);
        MPI_Compare_and_swap(&nine, &nine, &old[1], types[i % 4], window->next, at, win);
        MPI_Compare_and_swap(&nine, &five, &old[2], types[i % 4], window->next, at, win);
        MPI_Fetch_and_op(&five, &old[3], types[i % 4], window->next, at, MPI_BXOR, win);
        MPI_Fetch_and_op(&five, &old[4], types[i % 4], window->next, at, MPI_REPLACE, win);
        MPI_Fetch_and_op(NULL, &old[5], types[i % 4], window->next, at, MPI_NO_OP, win);
        MPI_Win_flush_local(window->next, win);
        CHECK(!memcmp(old, (uint64_t[]){0, 5, 5, 9, 12, 5}, sizeof old));
    }
    MPI_Win_unlock_all(win);
}

static void single_elements_update_in_order(void) {
    on_every_flavor(256, update_single_elements);
}

/* Runs of small elements that start and end inside a word, beside bytes that must not change. */
static void add_to_short_runs(struct window *window) {
    const uint8_t given[21] = {255, 1, 2, 3, 4, 200, 200, 7, [19] = 128, 255};
    uint8_t old[21];
    MPI_Aint at = window->starts[window->next] + 3;
    MPI_Win_fence(0, window->win);
    MPI_Accumulate(given, 21, MPI_UINT8_T, window->next, at, 21, MPI_UINT8_T, MPI_SUM, window->win);
    MPI_Get_accumulate(given, 21, MPI_UINT8_T, old, 21, MPI_UINT8_T, window->next, at, 21, MPI_UINT8_T,
                       MPI_SUM, window->win);
    MPI_Win_fence(0, window->win);
    CHECK(!memcmp(old, given, sizeof old));
    for (int i = 0; i < window->bytes; i++)
        CHECK_EQUAL((uint8_t)window->memory[i], i >= 3 && i < 24 ? (uint8_t)(2 * given[i - 3]) : 0);
}

static void small_elements_carry_nothing_over(void) {
    on_every_flavor(32, add_to_short_runs);
}

static void locate_in_pairs(struct window *window) {
    struct stamp {
        uint64_t time;
        int rank, padding;
    } *stamps = (void *)window->memory,
      own[2] = {{UINT64_MAX - (uint64_t)window->rank, window->rank, 1}, {7, window->rank, 1}};
    struct small {
        short value, padding;
        int index;
    } *small = (void *)(stamps + 2), own_small = {(short)window->rank, 1, 10 + window->rank};
    MPI_Datatype pair;
    MPI_Type_get_value_index(MPI_UINT64_T, MPI_INT, &pair);
    stamps[0] = stamps[1] = (struct stamp){UINT64_MAX, 99, 55};
    *small = (struct small){-1, 55, 99};
    MPI_Win_fence(0, window->win);
    MPI_Accumulate(own, 2, pair, 0, window->starts[0], 2, pair, MPI_MINLOC, window->win);
    MPI_Accumulate(&own_small, 1, MPI_SHORT_INT, 0, window->starts[0] + (MPI_Aint)sizeof own, 1,
                   MPI_SHORT_INT, MPI_MAXLOC, window->win);
    MPI_Win_fence(0, window->win);
    int last = window->size - 1;
    struct stamp earliest[] = {{UINT64_MAX - (uint64_t)last, last, 55}, {7, 0, 55}};
    CHECK(window->rank || !memcmp(stamps, earliest, sizeof earliest));
    CHECK(window->rank || !memcmp(small, &(struct small){(short)last, 55, 10 + last}, sizeof *small));
}

static void pairs_keep_their_padding(void) {
    on_every_flavor(64, locate_in_pairs);
}

static void thousands_of_regions(void) {
    enum { REGIONS = 3000 };
    static int memory[2 * REGIONS], values[REGIONS];
    struct window window = window_open(DYNAMIC, 8);
    MPI_Win_set_errhandler(window.win, MPI_ERRORS_RETURN);
    for (int i = 0; i < REGIONS; i++) {
        CHECK_SUCCESS(MPI_Win_attach(window.win, &memory[2 * (i * 7 % REGIONS)], sizeof(int)));
        values[i] = i + 1;
    }
    MPI_Aint own, there;
    MPI_Get_address(memory, &own);
    MPI_Sendrecv(&own, 1, MPI_AINT, (window.rank + window.size - 1) % window.size, 0, &there, 1, MPI_AINT,
                 window.next, 0, window.comm, MPI_STATUS_IGNORE);
    MPI_Datatype every_region;
    MPI_Type_vector(REGIONS, 1, 2, MPI_INT, &every_region);
    MPI_Type_commit(&every_region);
    for (int round = 0; round < 2; round++) {
        MPI_Win_fence(0, window.win);
        int error = MPI_Accumulate(values, REGIONS, MPI_INT, window.next, there, 1, every_region, MPI_SUM,
                                   window.win);
        int closing_error = MPI_Win_fence(0, window.win);
        CHECK_CLASS(error ? error : closing_error, round ? MPI_ERR_RMA_RANGE : MPI_SUCCESS);
        for (int i = 0; i < 2 * REGIONS; i++)
            CHECK_EQUAL(memory[i], i % 2 ? 0 : i / 2 + 1);
        CHECK_SUCCESS(MPI_Win_detach(window.win, &memory[REGIONS + 2 * round]));
    }
    MPI_Type_free(&every_region);
    window_close(&window);
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {
        CASE(random_calls_match_the_model), CASE(single_elements_update_in_order),
        CASE(small_elements_carry_nothing_over), CASE(pairs_keep_their_padding), CASE(thousands_of_regions)};
    MPI_Init(&argc, &argv);
    RUN_CASES(cases, argc, argv);
    return MPI_Finalize();
}
