/* Point-to-point operations. */
#include "point.h"

enum { WINDOW = 64, MOST_BYTES_IN_FLIGHT = 64 << 20, QUEUE_DEPTH = 4096, CUBE_SIDE = 128 };
enum { OWN_BUFFER, SAME_BUFFER };
enum { ONE_WAY, BOTH_WAYS };
enum { EVERY_OTHER, CUBE_FACE };

static MPI_Request requests[QUEUE_DEPTH];
static MPI_Datatype shapes[2];
static bool has_shapes;

static void prepare_round_trips(struct point *point) {
    point->repeats = 2;
    point_reserve(point, (size_t)point->bytes);
}

/* An echo sends back the buffer that it has just received, which is therefore never in the other rank's
 * cache. */
static inline void bounce(const struct point *point, long rounds, int count, MPI_Datatype type, bool echoes) {
    int other = !point->rank;
    unsigned char *out = echoes && point->rank == 1 ? point->in : point->out;
    for (long round = 0; round < rounds; round++) {
        if (point->rank == 1) {
            MPI_Recv(point->in, count, type, other, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            point_read(point, point->in);
        }
        if (out == point->out)
            point_write(point, out, round);
        MPI_Send(out, count, type, other, 0, MPI_COMM_WORLD);
        if (point->rank == 0) {
            MPI_Recv(point->in, count, type, other, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            point_check(point, point->in, round);
        }
    }
}

static void round_trips(void *state, long rounds) {
    const struct point *point = state;
    bounce(point, rounds, point->bytes, MPI_BYTE, point->operation->detail == SAME_BUFFER);
}

/* Both shapes begin with a double, which carries the stamp. */
static void prepare_shapes(struct point *point) {
    const int cube[] = {CUBE_SIDE, CUBE_SIDE, CUBE_SIDE}, face[] = {CUBE_SIDE, CUBE_SIDE, 2}, corner[3] = {0};
    if (!has_shapes) {
        MPI_Type_vector(65536, 1, 2, MPI_DOUBLE, &shapes[EVERY_OTHER]);
        MPI_Type_create_subarray(3, cube, face, corner, MPI_ORDER_C, MPI_DOUBLE, &shapes[CUBE_FACE]);
        MPI_Type_commit(&shapes[EVERY_OTHER]);
        MPI_Type_commit(&shapes[CUBE_FACE]);
    }
    has_shapes = true;
    point->repeats = 2;
    point_reserve(point, sizeof(double[CUBE_SIDE][CUBE_SIDE][CUBE_SIDE]));
}

static void shaped_round_trips(void *state, long rounds) {
    const struct point *point = state;
    bounce(point, rounds, 1, shapes[point->operation->detail], true);
}

void messages_finish(void) {
    for (int i = 0; has_shapes && i < 2; i++)
        MPI_Type_free(&shapes[i]);
}

static void prepare_window(struct point *point) {
    int fitting = MOST_BYTES_IN_FLIGHT / point->bytes;
    point->repeats = fitting > WINDOW ? WINDOW : fitting ? fitting : 1;
    point_reserve(point, (size_t)point->repeats * (size_t)point->bytes);
}

/* Each message of a window has its own buffers. One way, an empty answer ends the window. */
static void windows_of_messages(void *state, long rounds) {
    const struct point *point = state;
    bool both_ways = point->operation->detail == BOTH_WAYS;
    size_t bytes = (size_t)point->bytes;
    size_t sent = both_ways || point->rank == 0 ? (size_t)point->repeats : 0;
    size_t received = both_ways || point->rank == 1 ? (size_t)point->repeats : 0;
    for (long round = 0; round < rounds; round++) {
        for (size_t i = 0; i < received; i++)
            MPI_Irecv(point->in + i * bytes, point->bytes, MPI_BYTE, !point->rank, 0, MPI_COMM_WORLD,
                      &requests[i]);
        for (size_t i = 0; i < sent; i++) {
            point_write(point, point->out + i * bytes, round);
            MPI_Isend(point->out + i * bytes, point->bytes, MPI_BYTE, !point->rank, 0, MPI_COMM_WORLD,
                      &requests[received + i]);
        }
        MPI_Waitall((int)(sent + received), requests, MPI_STATUSES_IGNORE);
        for (size_t i = point->variants & REWRITE ? 0 : received - 1; i < received; i++)
            point_check(point, point->in + i * bytes, round);
        if (!sent)
            MPI_Send(NULL, 0, MPI_BYTE, 0, 1, MPI_COMM_WORLD);
        if (!received)
            MPI_Recv(NULL, 0, MPI_BYTE, 1, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
}

static void prepare_queue(struct point *point) {
    point->repeats = QUEUE_DEPTH;
    point_reserve(point, QUEUE_DEPTH * sizeof(int));
}

/* Each message is for the receive that was posted last of those that are left. */
static void deep_queues(void *state, long rounds) {
    const struct point *point = state;
    int *arrived = (int *)(void *)point->in;
    for (long round = 0; round < rounds; round++) {
        for (int tag = 0; point->rank == 1 && tag < QUEUE_DEPTH; tag++)
            MPI_Irecv(&arrived[tag], 1, MPI_INT, 0, tag, MPI_COMM_WORLD, &requests[tag]);
        MPI_Barrier(MPI_COMM_WORLD);
        for (int tag = QUEUE_DEPTH; point->rank == 0 && tag-- > 0;)
            MPI_Send(&(int){tag + stamp_of(round)}, 1, MPI_INT, 1, tag, MPI_COMM_WORLD);
        if (point->rank == 1) {
            MPI_Waitall(QUEUE_DEPTH, requests, MPI_STATUSES_IGNORE);
            point_expect(point, arrived[round % QUEUE_DEPTH] == round % QUEUE_DEPTH + stamp_of(round));
        }
    }
}

static void prepare_ring(struct point *point) {
    point_reserve(point, (size_t)point->bytes);
}

static void shifts(void *state, long rounds) {
    const struct point *point = state;
    int next = (point->rank + 1) % point->size, previous = (point->rank + point->size - 1) % point->size;
    for (long round = 0; round < rounds; round++) {
        point_write(point, point->out, round);
        MPI_Sendrecv(point->out, point->bytes, MPI_BYTE, next, 0, point->in, point->bytes, MPI_BYTE, previous,
                     0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        point_check(point, point->in, round);
    }
}

/* Rank 0 computes while an allreduce is pending, and rank 1 computes once it has the result. A round takes
 * about one period if the two overlap, and two if rank 1 has to wait for rank 0. */
static void overlaps(void *state, long rounds) {
    const double period = 2e-3;
    const struct point *point = state;
    double *given = (double *)(void *)point->out, *sums = (double *)(void *)point->in;
    int count = (int)(point->bytes / 8);
    for (long round = 0; round < rounds; round++) {
        given[0] = stamp_of(round);
        MPI_Iallreduce(given, sums, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD, requests);
        if (point->rank == 0)
            point_compute(period);
        MPI_Wait(requests, MPI_STATUS_IGNORE);
        if (point->rank == 1)
            point_compute(period);
        point_expect(point, count == 0 || sums[0] == 2.0 * stamp_of(round));
        MPI_Barrier(MPI_COMM_WORLD);
    }
}

static void prepare_overlap(struct point *point) {
    point_reserve(point, (size_t)point->bytes + sizeof(double));
}

const struct operation message_operations[] = {
    {"latency", round_trips, prepare_round_trips, REWRITE, true, true, OWN_BUFFER},
    {"echo", round_trips, prepare_round_trips, REWRITE, true, true, SAME_BUFFER},
    {"stream", windows_of_messages, prepare_window, REWRITE, true, true, ONE_WAY},
    {"two_way", windows_of_messages, prepare_window, REWRITE, true, true, BOTH_WAYS},
    {"ring", shifts, prepare_ring, REWRITE, true, false, 0},
    {"overlap", overlaps, prepare_overlap, 0, true, true, 0},
    {"deep_queue", deep_queues, prepare_queue, 0, false, true, 0},
    {"vector", shaped_round_trips, prepare_shapes, 0, false, true, EVERY_OTHER},
    {"subarray", shaped_round_trips, prepare_shapes, 0, false, true, CUBE_FACE},
    {0}};
