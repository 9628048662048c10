/* One-sided calls from rank 0 to rank 1, each with its flush, while rank 1 waits inside MPI or, if BUSY,
 * computes. The window is allocated unless it is CREATED, and with STRIDED the target is every other double.
 */
#include "point.h"

enum call { PUT, GET, ACCUMULATE, FETCH_AND_OP, COMPARE_AND_SWAP, LOCK_AND_PUT };

static struct {
    bool is_open;
    MPI_Win win;
    double *cells;
    void *own; /* the memory of a created window */
    MPI_Datatype type;
    MPI_Group other;
} window;

void windows_finish(void) {
    if (!window.is_open)
        return;
    MPI_Win_free(&window.win);
    MPI_Group_free(&window.other);
    if (window.type != MPI_DOUBLE)
        MPI_Type_free(&window.type);
    free(window.own);
    window.is_open = false;
}

static void prepare(struct point *point) {
    MPI_Aint bytes = 2 * (MPI_Aint)point->bytes + 4096;
    MPI_Group world;
    if (point->bytes % 8)
        point_fail(point, "one-sided sizes are multiples of 8");
    windows_finish();
    window.cells = window.own = point->variants & CREATED ? timing_buffer((size_t)bytes) : NULL;
    if (window.own)
        MPI_Win_create(window.own, bytes, sizeof(double), MPI_INFO_NULL, MPI_COMM_WORLD, &window.win);
    else
        MPI_Win_allocate(bytes, sizeof(double), MPI_INFO_NULL, MPI_COMM_WORLD, &window.cells, &window.win);
    memset(window.cells, 0, (size_t)bytes);
    window.type = MPI_DOUBLE;
    if (point->variants & STRIDED) {
        MPI_Type_create_resized(MPI_DOUBLE, 0, 2 * sizeof(double), &window.type);
        MPI_Type_commit(&window.type);
    }
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 1, &(int){!point->rank}, &window.other);
    MPI_Group_free(&world);
    window.is_open = true;
    point_reserve(point, (size_t)point->bytes);
}

static inline void call_once(const struct point *point, enum call call, long round, long *old) {
    int count = point->bytes / 8;
    double *out = (double *)(void *)point->out;
    static long one = 1, next, expected;
    *out = call == ACCUMULATE ? 1 : (double)round;
    if (call == GET) {
        MPI_Get(point->in, count, MPI_DOUBLE, 1, 0, count, window.type, window.win);
    } else if (call == ACCUMULATE) {
        MPI_Accumulate(out, count, MPI_DOUBLE, 1, 0, count, window.type, MPI_SUM, window.win);
    } else if (call == FETCH_AND_OP) {
        MPI_Fetch_and_op(&one, old, MPI_LONG, 1, 0, MPI_SUM, window.win);
    } else if (call == COMPARE_AND_SWAP) {
        next = (expected = round) + 1;
        MPI_Compare_and_swap(&next, &expected, old, MPI_LONG, 1, 0, window.win);
    } else {
        MPI_Put(out, count, MPI_DOUBLE, 1, 0, count, window.type, window.win);
    }
}

/* Reads the target's first cell, and clears it for the next batch. */
static double take_first_cell(void) {
    double cell, zero = 0;
    MPI_Get(&cell, 1, MPI_DOUBLE, 1, 0, 1, MPI_DOUBLE, window.win);
    MPI_Win_flush(1, window.win);
    MPI_Put(&zero, 1, MPI_DOUBLE, 1, 0, 1, MPI_DOUBLE, window.win);
    MPI_Win_unlock(1, window.win);
    return cell;
}

/* It enters MPI now and then, or a library that needs the target would never finish. */
static void compute_until_told(const struct point *point) {
    if (!(point->variants & BUSY))
        return;
    for (int is_told = false; !is_told; MPI_Iprobe(0, 0, MPI_COMM_WORLD, &is_told, MPI_STATUS_IGNORE))
        point_compute(1e-4);
    MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void passive_calls(void *state, long rounds) {
    const struct point *point = state;
    enum call call = (enum call)point->operation->detail;
    long old = -1;
    if (point->rank != 0) {
        compute_until_told(point);
        return;
    }
    MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, window.win);
    for (long round = 0; round < rounds; round++) {
        call_once(point, call, round, &old);
        if (call == LOCK_AND_PUT) {
            MPI_Win_unlock(1, window.win);
            MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, window.win);
        } else {
            MPI_Win_flush(1, window.win);
        }
    }
    double cell = take_first_cell();
    if (point->variants & BUSY)
        MPI_Send(NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    if (call == GET)
        point_expect(point, point->in[point->bytes - 1] == 0);
    else if (call == FETCH_AND_OP || call == COMPARE_AND_SWAP)
        point_expect(point, old == rounds - 1);
    else
        point_expect(point, cell == (double)(call == ACCUMULATE ? rounds : rounds - 1));
}

/* Here both ranks put. */
static void active_epochs(void *state, long rounds) {
    for (long round = 0; round < rounds; round++) {
        const struct point *point = state;
        double value = (double)round;
        MPI_Win_post(window.other, 0, window.win);
        MPI_Win_start(window.other, 0, window.win);
        MPI_Put(&value, 1, MPI_DOUBLE, !point->rank, 0, 1, MPI_DOUBLE, window.win);
        MPI_Win_complete(window.win);
        MPI_Win_wait(window.win);
        point_expect(point, window.cells[0] == value);
    }
}

const struct operation window_operations[] = {
    {"put", passive_calls, prepare, BUSY | CREATED | STRIDED, true, true, PUT},
    {"get", passive_calls, prepare, BUSY | CREATED | STRIDED, true, true, GET},
    {"accumulate", passive_calls, prepare, BUSY | CREATED | STRIDED, true, true, ACCUMULATE},
    {"fetch_and_op", passive_calls, prepare, BUSY | CREATED, false, true, FETCH_AND_OP},
    {"compare_and_swap", passive_calls, prepare, BUSY | CREATED, false, true, COMPARE_AND_SWAP},
    {"lock_and_put", passive_calls, prepare, BUSY | CREATED | STRIDED, true, true, LOCK_AND_PUT},
    {"pscw", active_epochs, prepare, CREATED, false, true, 0},
    {0}};
