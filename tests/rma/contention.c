/* Many origins on one target: nothing may be lost, and no lock may be held twice. */
#include "flavors.h"

#include <pthread.h>
#include <stddef.h>

enum { ROUNDS = 32, VECTOR = 300, THREADS = 2 };

struct counters {
    int64_t integer;
    double real;
    long double wide;
    double vector[VECTOR];
    char odd[1 + sizeof(int)];
};

static int64_t add_by_swapping(const struct window *window, MPI_Aint at) {
    for (int64_t guess = 0, found;; guess = found) {
        int64_t sum = guess + 1;
        MPI_Compare_and_swap(&sum, &guess, &found, MPI_INT64_T, 0, at, window->win);
        MPI_Win_flush(0, window->win);
        if (found == guess)
            return found;
    }
}

struct counting {
    struct window *window;
    int64_t ticket_sum;
};

static void *count(void *argument) {
    static const int64_t one = 1;
    static const int odd_one = 1;
    static const long double wide_one = 1;
    struct counting *counting = argument;
    MPI_Win win = counting->window->win;
    MPI_Aint at = counting->window->starts[0];
    double ones[VECTOR], old;
    for (int i = 0; i < VECTOR; i++)
        ones[i] = 1;
    for (int64_t round = 0, last = -1, ticket; round < ROUNDS; round++, last = ticket) {
        if (round % 10 == 0)
            ticket = add_by_swapping(counting->window, at);
        else if (round % 2)
            MPI_Fetch_and_op(&one, &ticket, MPI_INT64_T, 0, at, MPI_SUM, win);
        else
            MPI_Get_accumulate(&one, 1, MPI_INT64_T, &ticket, 1, MPI_INT64_T, 0, at, 1, MPI_INT64_T, MPI_SUM,
                               win);
#define AT(member) 0, at + (MPI_Aint)offsetof(struct counters, member)
        MPI_Fetch_and_op(ones, &old, MPI_DOUBLE, AT(real), MPI_SUM, win);
        MPI_Accumulate(&wide_one, 1, MPI_LONG_DOUBLE, AT(wide), 1, MPI_LONG_DOUBLE, MPI_SUM, win);
        MPI_Accumulate(ones, VECTOR, MPI_DOUBLE, AT(vector), VECTOR, MPI_DOUBLE, MPI_SUM, win);
        MPI_Accumulate(&odd_one, 1, MPI_INT, AT(odd[1]), 1, MPI_INT, MPI_SUM, win);
        MPI_Win_flush(0, win);
        CHECK(ticket > last);
        counting->ticket_sum += ticket;
    }
    return NULL;
}

static void count_from_everywhere(struct window *window) {
    struct counting countings[THREADS] = {{window, 0}, {window, 0}};
    pthread_t other;
    MPI_Win_lock_all(0, window->win);
    pthread_create(&other, NULL, count, &countings[1]);
    count(&countings[0]);
    pthread_join(other, NULL);
    MPI_Win_unlock_all(window->win);
    window_refresh(window);
    int64_t total = THREADS * ROUNDS * window->size, sum = countings[0].ticket_sum + countings[1].ticket_sum;
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT64_T, MPI_SUM, window->comm);
    CHECK_EQUAL(sum, total * (total - 1) / 2);
    if (window->rank)
        return;
    struct counters counters;
    int odd;
    memcpy(&counters, window->memory, sizeof counters);
    memcpy(&odd, &counters.odd[1], sizeof odd);
    CHECK(counters.integer == total && counters.real == (double)total && counters.wide == total &&
          odd == total);
    for (int i = 0; i < VECTOR; i++)
        CHECK_EQUAL(counters.vector[i], total);
}

static void counters_stay_exact(void) {
    on_every_flavor(sizeof(struct counters), count_from_everywhere);
}

/* Two accounts, the first on rank 0. Writers move a unit from one to the other; readers see the same sum. */
static void visit_accounts(const struct window *window, int second_rank, bool writes) {
    int accounts[2], ranks[] = {0, second_rank};
    MPI_Aint places[] = {window->starts[0], window->starts[second_rank] + (MPI_Aint)sizeof(int)};
    for (int i = 0; i < 2; i++)
        MPI_Get(&accounts[i], 1, MPI_INT, ranks[i], places[i], 1, MPI_INT, window->win);
    MPI_Win_flush_all(window->win);
    CHECK_EQUAL(accounts[0] + accounts[1], 0);
    for (int i = 0; writes && i < 2; i++) {
        accounts[i] += i ? -1 : 1;
        MPI_Put(&accounts[i], 1, MPI_INT, ranks[i], places[i], 1, MPI_INT, window->win);
        MPI_Win_flush_local(ranks[i], window->win);
    }
}

static void check_moves(const struct window *window) {
    window_refresh(window);
    CHECK(window->rank || *(int *)(void *)window->memory == window->size * ROUNDS / 4);
}

/* Everybody locks in the same order, so nobody may deadlock. */
static void move_under_two_locks(struct window *window) {
    int last = window->size - 1;
    for (int round = 0; round < ROUNDS / 2; round++) {
        bool writes = (round + window->rank) % 2;
        MPI_Win_lock(writes ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED, 0, 0, window->win);
        MPI_Win_lock(writes ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED, last, 0, window->win);
        visit_accounts(window, last, writes);
        MPI_Win_unlock(0, window->win);
        MPI_Win_unlock(last, window->win);
    }
    check_moves(window);
}

static void move_beside_lock_all(struct window *window) {
    for (int round = 0; round < ROUNDS / 2; round++) {
        if ((round + window->rank) % 2) {
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window->win);
            visit_accounts(window, 0, true);
            MPI_Win_unlock(0, window->win);
        } else {
            MPI_Win_lock_all(0, window->win);
            visit_accounts(window, 0, false);
            MPI_Win_unlock_all(window->win);
        }
    }
    check_moves(window);
}

static void locks_protect_a_structure(void) {
    on_every_flavor(2 * sizeof(int), move_under_two_locks);
    on_every_flavor(2 * sizeof(int), move_beside_lock_all);
}

/* All but one rank poll under shared locks, which overlap. The writer must still get its turn. */
static void write_among_readers(struct window *window) {
    bool writes = window->rank == window->size - 1;
    int flag = writes;
    MPI_Barrier(window->comm);
    do {
        MPI_Win_lock(writes ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED, 0, 0, window->win);
        if (writes)
            MPI_Put(&flag, 1, MPI_INT, 0, window->starts[0], 1, MPI_INT, window->win);
        else
            MPI_Get(&flag, 1, MPI_INT, 0, window->starts[0], 1, MPI_INT, window->win);
        MPI_Win_unlock(0, window->win);
    } while (!flag);
    CHECK_EQUAL(flag, 1);
}

static void readers_do_not_starve_a_writer(void) {
    on_every_flavor(sizeof(int), write_among_readers);
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {CASE(counters_stay_exact), CASE(locks_protect_a_structure),
                                             CASE(readers_do_not_starve_a_writer)};
    int level;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    RUN_CASES(cases, argc, argv);
    return MPI_Finalize();
}
