/* Times one-sided calls from rank 0 to rank 1, each with its flush, on an allocated and on a created window.
 * Rank 1 waits inside MPI. It uses only standard MPI, so any implementation can build it. */
#include "timing.h"

#include <stdbool.h>

enum { LARGEST = 1 << 17 }; /* doubles */

enum call { PUT, GET, ACCUMULATE, FETCH_AND_OP, COMPARE_AND_SWAP, LOCK_AND_PUT };

static const struct row {
    const char *name;
    enum call call;
    int count;
    bool is_strided;
} rows[] = {
    {"put 8 B", PUT, 1, false},
    {"get 8 B", GET, 1, false},
    {"accumulate 8 B", ACCUMULATE, 1, false},
    {"fetch_and_op", FETCH_AND_OP, 1, false},
    {"compare_and_swap", COMPARE_AND_SWAP, 1, false},
    {"lock, put, unlock", LOCK_AND_PUT, 1, false},
    {"put 1 MiB", PUT, LARGEST, false},
    {"get 1 MiB", GET, LARGEST, false},
    {"accumulate 1 MiB", ACCUMULATE, LARGEST, false},
    {"put 4096 strided", PUT, 4096, true},
    {"get 4096 strided", GET, 4096, true},
    {"accumulate 4096 strided", ACCUMULATE, 4096, true},
};

struct trial {
    const struct row *row;
    int rank;
    MPI_Win win;
    MPI_Datatype every_other;
    double *buffer;
};

static void call_once(const struct trial *trial) {
    int count = trial->row->count;
    MPI_Datatype type = trial->row->is_strided ? trial->every_other : MPI_DOUBLE;
    static long one = 1, two = 2, old;
    if (trial->row->call == GET)
        MPI_Get(trial->buffer, count, MPI_DOUBLE, 1, 1, count, type, trial->win);
    else if (trial->row->call == ACCUMULATE)
        MPI_Accumulate(trial->buffer, count, MPI_DOUBLE, 1, 1, count, type, MPI_SUM, trial->win);
    else if (trial->row->call == FETCH_AND_OP)
        MPI_Fetch_and_op(&one, &old, MPI_LONG, 1, 0, MPI_SUM, trial->win);
    else if (trial->row->call == COMPARE_AND_SWAP)
        MPI_Compare_and_swap(&one, &two, &old, MPI_LONG, 1, 0, trial->win);
    else
        MPI_Put(trial->buffer, count, MPI_DOUBLE, 1, 1, count, type, trial->win);
    if (trial->row->call == LOCK_AND_PUT)
        MPI_Win_unlock(1, trial->win);
    else
        MPI_Win_flush(1, trial->win);
}

static void loop(void *state, long rounds) {
    const struct trial *trial = state;
    bool locks_each_time = trial->row->call == LOCK_AND_PUT;
    for (long round = 0; trial->rank == 0 && round < rounds; round++) {
        if (locks_each_time || round == 0)
            MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, trial->win);
        call_once(trial);
    }
    if (trial->rank == 0 && !locks_each_time)
        MPI_Win_unlock(1, trial->win);
}

static void time_rows(struct trial *trial) {
    const MPI_Aint bytes = (LARGEST + 1) * sizeof(double);
    void *allocated, *own = timing_buffer(bytes);
    MPI_Win wins[2];
    MPI_Win_allocate(bytes, sizeof(double), MPI_INFO_NULL, MPI_COMM_WORLD, &allocated, &wins[0]);
    MPI_Win_create(own, bytes, sizeof(double), MPI_INFO_NULL, MPI_COMM_WORLD, &wins[1]);
    memset(allocated, 0, bytes);
    memset(own, 0, bytes);
    if (trial->rank == 0)
        printf("%-24s %12s %12s\n", "nanoseconds", "allocated", "created");
    for (trial->row = rows; trial->row < rows + sizeof rows / sizeof rows[0]; trial->row++) {
        double seconds[2];
        for (int i = 0; i < 2; i++) {
            trial->win = wins[i];
            seconds[i] = timing_median(loop, trial);
        }
        if (trial->rank == 0)
            printf("%-24s %12.0f %12.0f\n", trial->row->name, seconds[0] * 1e9, seconds[1] * 1e9);
    }
    MPI_Win_free(&wins[0]);
    MPI_Win_free(&wins[1]);
    free(own);
}

int main(int argc, char **argv) {
    static double buffer[LARGEST];
    struct trial trial = {.buffer = buffer};
    int size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &trial.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Type_create_resized(MPI_DOUBLE, 0, 2 * sizeof(double), &trial.every_other);
    MPI_Type_commit(&trial.every_other);
    for (int i = 0; i < LARGEST; i++)
        buffer[i] = i;
    if (size == 2)
        time_rows(&trial);
    else if (trial.rank == 0)
        fputs("usage: mpiexec -n 2 rma\n", stderr);
    MPI_Type_free(&trial.every_other);
    MPI_Finalize();
    return size == 2 ? 0 : 2;
}
